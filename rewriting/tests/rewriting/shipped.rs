//! Each rule of the `rules` module: where it fires, where it must not, and against the reference on random data.

use scl_lang::check::Request;
use scl_lang::data::{Data, Leaf};
use scl_lang::documentation::Documentation;
use scl_lang::scalar::Scalar;
use scl_lang::types::Type;
use spp_rewriting::{Layout, examine};

use crate::{outputs, rehearsal, request, rewrites, rewrites_of};

const SCENE: &str = "
input n: int = 5;
law distributes(mul, add);
law distributes(extend, better);
skeleton extend(a: (f64, f64), b: (f64, f64)) -> (f64, f64) { (max(a.0 + b.1, b.0), a.1 + b.1) }
skeleton better(a: (f64, f64), b: (f64, f64)) -> (f64, f64) { (max(a.0, b.0), max(a.1, b.1)) }
skeleton affine(a: (int, int), b: (int, int)) -> (int, int) { (a.0 * b.0, a.1 * b.0 + b.1) }
skeleton slow(x: int) -> int { sum(iota(abs(x) % 7)) - x }
skeleton loud(x: int) -> int { print(\"x\", x); x }
let xs = tabulate(n, |i| to_int(19.0 * random(n, i)) - 9);
let ys = tabulate(n, |i| to_int(19.0 * random(n + 99, i)) - 9);
let ps = tabulate(n, |i| (to_float(xs[i]), to_float(xs[i])));
let picks = tabulate(n, |i| to_int(n * random(7, i)));
let f = |x| 3 * x + 1;
let g = |x| x * x;
let h = |i, x| 2 * i - x;
";

/// A rule, an expression in which it fires, and one like it in which it must not.
const CASES: [(&str, &str, &str); 28] = [
    ("map_fusion", "map(map(xs, f), g)", "map(map(xs, loud), loud)"),
    ("map_fission", "map(xs, |x| g(f(x)))", "map(xs, |x| (|y| x + y)(f(x)))"),
    ("imap_then_map", "map(imap(xs, h), g)", "map(imap(reshape(xs, (1, n)), |i, j, x| j * x), g)"),
    ("map_then_imap", "imap(map(xs, f), h)", "imap(map(xs, loud), h)"),
    (
        "imap_then_zip",
        "map(zip(xs, imap(ys, h)), |(a, b)| a - b)",
        "map(zip(imap(ys, h), xs), |(a, b)| a - b)",
    ),
    ("imap_then_map2", "map(xs, imap(ys, h), h)", "map(imap(ys, h), xs, h)"),
    ("farm_introduction", "map(xs, slow)", "map(xs, f)"),
    ("farm_elimination", "farm(xs, slow)", "pipe(xs, farm(slow))"),
    ("stage_farm_introduction", "pipe(xs, farm(f), g, farm(f))", "pipe(xs, farm(f))"),
    ("stage_farm_elimination", "pipe(xs, f, farm(g), f)", "pipe(xs, f, g)"),
    ("stage_fusion", "pipe(xs, farm(g), f, g)", "pipe(xs, f, farm(g))"),
    ("stage_fission", "pipe(xs, f, |x| g(f(x)))", "pipe(xs, |x| g(x))"),
    ("pipe_to_composition", "pipe(xs, f, farm(g), slow)", "pipe(xs, f, loud)"),
    ("composition_to_pipe", "map(xs, |x| slow(slow(x)))", "map(xs, |x| slow(f(x)))"),
    ("normal_form", "pipe(xs, farm(f), g, farm(slow), f)", "pipe(xs, |x| x + team().size)"),
    ("rotation_fusion", "rotate(rotate(xs, INT_MAX), INT_MAX - 5)", "rotate(sort(rotate(xs, 1)), 2)"),
    ("null_rotation", "rotate(xs, 0)", "rotate(xs, 1)"),
    ("map_before_rotation", "map(rotate(xs, -7), f)", "imap(rotate(xs, 2), h)"),
    ("rotation_before_map", "rotate(map(xs, f), 3)", "rotate(imap(xs, h), 3)"),
    ("gather_fusion", "gather(gather(xs, picks), rotate(picks, 1))", "gather(xs, gather(picks, picks))"),
    ("null_gather", "gather(xs, iota(len(xs)))", "gather(concat(xs, ys), iota(len(xs)))"),
    ("rotation_before_gather", "rotate(gather(xs, picks), 2)", "gather(rotate(xs, 2), picks)"),
    ("gather_before_map", "gather(map(xs, f), picks)", "gather(imap(xs, h), picks)"),
    ("map_before_gather", "map(gather(xs, picks), g)", "map(gather([0, 1], [1]), |x| 1 / x)"),
    ("scan_reduce", "sum(scan(xs, 1, mul))", "sum(scan(xs, 0, add))"),
    (
        "reduce_before_projection",
        "reduce(map(zip(xs, ys), |p| p.0), 0, |a, b| if b == 0 { a } else { b })",
        "reduce(map(zip(xs, ps), |p| p.0), 0, add)",
    ),
    (
        "scan_project_reduce",
        "maximum(map(scan(ps, (-INF, 0.0), extend), |p| p.0))",
        "minimum(map(scan(ps, (-INF, 0.0), extend), |p| p.0))",
    ),
    ("scan_of_copies", "scan(fill(n, (3, 5)), (1, 0), affine)", "scan(iota(n), 0, add)"),
];

fn program(expression: &str) -> String {
    format!("{SCENE}output result = {expression};")
}

fn at_awkward_sizes(text: &str) -> [Vec<Data>; 5] {
    let rehearsal = rehearsal(&Request { loaded: vec!["n".into()], ..request(text) });
    let size = |n| Data { ty: Type::INT, leaves: vec![Leaf::Scalar(Scalar::Int(n))] };
    [0, 1, 2, 8, 23].map(|n| rehearsal.run(vec![size(n)]).ok().unwrap())
}

fn module() -> &'static str {
    app_skeletons::module("rules").unwrap()
}

#[test]
fn every_rule_has_a_case() {
    let entries = Documentation::of(module()).unwrap().entries;
    let names: Vec<_> = entries.iter().map(|entry| crate::first_rule(entry.signature)).collect();
    assert_eq!(names, CASES.map(|(name, ..)| name));
}

#[test]
fn each_fires_and_keeps_the_result_at_awkward_sizes() {
    for (rule, fires, _) in CASES {
        let original = program(fires);
        let rewritten = rewrites(&original, rule);
        assert_eq!(rewritten.len(), 1, "{rule}: {rewritten:?}");
        assert_eq!(at_awkward_sizes(&rewritten[0]), at_awkward_sizes(&original), "{rule}");
    }
}

#[test]
fn none_fires_where_it_must_not() {
    for (rule, _, must_not) in CASES {
        assert!(outputs(&request(&program(must_not))).is_some(), "{rule}");
        assert_eq!(rewrites(&program(must_not), rule), [""; 0], "{rule}");
    }
}

#[test]
fn each_stands_its_trial_as_a_users_rule() {
    let examination = examine(request(module()));
    assert_eq!((examination.warnings, examination.untried), (Vec::new(), Vec::new()));
}

#[test]
fn they_serve_a_program_only_if_it_imports_them_or_has_no_rules() {
    let matches = |rules: &str| {
        let text = format!("{rules} output y = rotate([1, 2], 0);");
        rewrites_of(request(&text), "null_rotation", Layout::Readable).len()
    };
    assert_eq!(
        [matches(""), matches(crate::FUSE), matches(&format!("use rules; {}", crate::FUSE))],
        [1, 0, 1]
    );
}
