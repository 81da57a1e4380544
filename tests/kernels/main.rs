//! The plan, IR, C and OpenCL of one small program for each way in which loops are optimised. A change to any of them
//! shows here as a difference, to be read and then accepted with `INSTA_UPDATE=always`.

#[allow(dead_code, reason = "nothing is run here")]
#[path = "../support/mod.rs"]
mod support;

use std::fs;

use support::{Ended, spp};

const INPUTS: &str = "input xs: [f64]; input ns: [int]; input g: grid2<f64>; input n: int;
input rows: [[{ col: int, val: f64 }]];";

const PROGRAMS: [(&str, &str); 12] = [
    ("multiply_add", "output y = map(xs, |x| 2.0 * x + 1.0);"),
    ("accumulators", "output y = sum(xs);"),
    ("peeled_edges", "output y = tabulate(len(xs), |i| if i == 0 { 0.0 } else { xs[i] - xs[i - 1] });"),
    ("unrolled", "output y = tabulate(n, |i| sum(tabulate(4, |k| xs[4 * i + k])));"),
    ("remainder", "output y = tabulate(len(xs), |i| xs[(i + 1) % len(xs)]);"),
    ("append", "output y = filter(xs, |x| x > 0.0);"),
    ("scan", "output y = scan(ns, 0, add);"),
    ("scatter", "output y = scatter(fill(n, 0.0), ns, xs, add);"),
    ("forwarded_store", "let y = xs; for i in 1..len(y) { y[i] = 0.5 * y[i - 1] + y[i]; } output y;"),
    ("tiles", "output y = tabulate((n, n), |i, j| sum(tabulate(n, |k| g[i, k] * g[k, j])));"),
    ("sparse_rows", "output y = map(rows, |row| sum(map(row, |e| e.val * xs[e.col])));"),
    ("persistent_loop", "let y = xs; for _ in 0..n { y = y / maximum(y); } output y;"),
];

#[test]
fn generated_code_is_as_it_was_last_accepted() {
    let folder = tempfile::tempdir().unwrap();
    let explain = |options: &[&str]| {
        let mut command = spp(&["explain", "main.scl"]);
        command.args(["xs", "ns", "g", "n", "rows"].map(|input| format!("--load={input}=unread.npy")));
        let ended = Ended::of(command.args(options).env("SPP_VECTORS", "avx512").current_dir(folder.path()));
        assert_eq!(ended.status, Some(0), "{ended:?}");
        ended.out
    };
    // What comes before the first step is the same for all programs.
    let code = |language| {
        let text = explain(&["--emit", language]);
        text[text.find("// main.scl:").unwrap_or(text.len())..].to_owned()
    };
    for (name, text) in PROGRAMS {
        fs::write(folder.path().join("main.scl"), format!("{INPUTS}\n{text}\n")).unwrap();
        let parts = [explain(&["--place", "cpu:2"]), explain(&["--emit", "ir"]), code("c"), code("opencl")];
        insta::assert_snapshot!(name, parts.join("\n--------\n"), text);
    }
}
