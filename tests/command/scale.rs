//! Data that are large beside memory, and the scripts of jobs.

use std::fs;
use std::process::Command;

use super::support::Ended;
use super::{Project, assert_fails};

const GRAPH: &str = "use linalg; let n = 100000;
    output G = #{ cols: n, rows: tabulate(n, |v| tabulate(80, |k| #{ col: (v * 7 + k * 1249) % n, val: 1.0 + (v + k) % 9 })) };";
const SEARCHES: &str = "use linalg; use graphs; input G: sparse;
    output found = (sum(bfs(G, 0)), sum(sssp(G, 0)), sum(components(G)), round(1e9 * pagerank(G, 0.85, 3)[7]));";

#[test]
fn a_graph_is_searched_within_less_memory_than_it_takes() {
    let project = Project::new(SEARCHES);
    project.write("make.scl", GRAPH);
    let spp = |line: &str| Ended::of(project.command(line).env_remove("SPP_GRAIN").env_remove("SPP_POISON"));
    assert_eq!(spp("run make.scl --place cpu:2 --save G=G.npz").status, Some(0));
    let whole = spp("run main.scl --load G=G.npz --place cpu:2");
    assert!(whole.out.starts_with("found"), "{whole:?}");

    let line = "run main.scl --load G=G.npz --place cpu:2 --memory 64M";
    assert_eq!(spp(line).out, whole.out);
    // `ulimit -d` counts all memory that lies in no file, stacks included. The run above has compiled the kernels.
    let limited = |line: &str| {
        let mut command = super::support::limited("sh");
        command.args(["-c", &format!("ulimit -d 120000; exec \"$0\" {line}"), env!("CARGO_BIN_EXE_spp")]);
        Ended::of(command.current_dir(project.0.path()).env_remove("SPP_GRAIN").env_remove("SPP_POISON"))
    };
    let within = limited(line);
    assert_eq!(within.out, whole.out, "{within:?}");
    assert_ne!(limited("run main.scl --load G=G.npz --place cpu:2").status, Some(0));
    #[cfg(feature = "mpi")]
    assert_eq!(spp("run main.scl --load G=G.npz --place 2xcpu:1").out, whole.out);
    assert_fails(&spp("run main.scl --load G=G.npz --memory 1k"), 2, "needs 64M");
}

#[test]
fn a_job_script_asks_for_what_is_predicted_and_passes_its_words_unchanged() {
    let project = Project::cg();
    let expression = "A=poisson3d(600)/*$(touch${IFS}x)'\"*/";
    let ended = project.spp(&format!("predict main.scl --machine cluster --sbatch --set {expression}"));
    let option = |name: &str| {
        ended.out.lines().find_map(|line| line.strip_prefix(&format!("#SBATCH --{name}="))).expect(&ended.err)
    };
    let [nodes, tasks] = ["nodes", "ntasks"].map(|name| option(name).parse::<f64>().unwrap());
    let mib: f64 = option("mem").trim_end_matches('M').parse().unwrap();
    assert!(
        nodes > 1.0 && tasks >= nodes && nodes * mib > 600f64.powi(3) * 7.0 * 12.0 / 1e6,
        "{}",
        ended.out
    );

    project.script("srun", "printf '%s\\n' \"$@\"");
    fs::write(project.path("job"), &ended.out).unwrap();
    let words = Ended::of(
        Command::new("/bin/sh").arg("job").current_dir(project.0.path()).env("PATH", project.0.path()),
    )
    .out;
    assert!(words.lines().any(|word| word == expression), "{words}");
    assert!(
        project.spp("predict main.scl --machine cluster --set A=poisson3d(600)").out.contains("node-hours")
    );
}

#[test]
fn a_graph_beyond_the_memory_of_a_node_is_priced_by_its_disk() {
    let project = Project::cg();
    let predict = |more: &str| {
        let line = format!(
            "predict main.scl --machine workstation --place cpu --json --set A=poisson3d(1000){more}"
        );
        project.spp(&line).json().unwrap()["candidates"][0].take()
    };
    let [whole, within] = ["", " --memory 4G"].map(predict);
    assert_eq!(within["bound"], "disk", "{whole}");
    assert!(within["predicted"]["run"].as_f64() > whole["predicted"]["run"].as_f64().map(|run| 10.0 * run));
}

#[cfg(feature = "mpi")]
mod on_ranks {
    use serde_json::Value;

    use super::*;

    const MESH: &str = "use linalg; input trips: int; input is_shuffled: bool; input n: int = 128 * 128;
        input order: [int] = sort_by(iota(n), |i| if is_shuffled { random(1, i) } else { i });
        input places: [int] = scatter(fill(n, 0), order, iota(n), max);
        input A: sparse = poisson2d(128);
        input rows: [[{ col: int, val: f64 }]] = map(order, |i| map(A.rows[i], |e| #{ col: places[e.col], val: e.val }));
        let u = map(order, |i| to_float(i % 17));
        for _ in 0..trips { u -= 0.001 * map(rows, |row| sum(map(row, |e| e.val * u[e.col]))); }
        output total = round(sum(map(u, order, |x, i| x * (i % 5))));";

    fn exchanged(result: &Value) -> f64 {
        let steps = result["candidates"][0]["steps"].as_array().unwrap().iter();
        steps.filter(|step| step["kind"] == "exchange").map(|step| step["bytes"].as_f64().unwrap()).sum()
    }

    #[test]
    fn a_mesh_in_any_numbering_exchanges_little_and_a_long_loop_gets_compact_parts() {
        let project = Project::new(MESH);
        // Eight strips have 14 edges of 128 points, and the best parts have 8.
        for (trips, most) in [(200, 1.5), (20_000, 0.85)] {
            let [natural, shuffled] = [false, true].map(|is_shuffled| {
                let line = format!(
                    "run main.scl --place 8xcpu:1 --json --set trips={trips} --set is_shuffled={is_shuffled}"
                );
                Ended::of(project.command(&line).env_remove("SPP_GRAIN")).json().unwrap()
            });
            assert_eq!(natural["outputs"], shuffled["outputs"]);
            let ratio = exchanged(&shuffled) / exchanged(&natural);
            assert!(ratio < most, "{trips} trips: {ratio}");
        }
    }

    #[test]
    fn a_link_to_no_point_is_reported_as_it_was_given() {
        let project = Project::new(
            &MESH.replace("col: places[e.col]", "col: if e.col == 77 { 20000 } else { places[e.col] }"),
        );
        let ended = project.spp("run main.scl --place 3xcpu:1 --set trips=30 --set is_shuffled=true");
        assert_fails(&ended, 1, "index 20000 is out of range");
    }

    #[test]
    fn long_outputs_are_shown_and_saved_as_one_rank_does_it() {
        let project = Project::new(
            "let long = tabulate(5_000_003, |i| 0.5 * i); save(\"frame.npy\", long + 1.0); output long;
            output parts = (7, #{ grid: tabulate((50, 3, 41), |i, j, k| (i, j * k)), flags: tabulate(3000, |i| i % 3 == 0) });
            output nested = tabulate(2000, |i| iota(i % 4));",
        );
        let [alone, on_ranks] = ["cpu:1", "3xcpu:1"].map(|place| {
            let shown = project.spp(&format!("run main.scl --place {place} --save long=long.npy")).out;
            assert!(shown.contains("more"), "{shown}");
            (
                shown,
                ["long.npy", "frame.npy"].map(|name| blake3::hash(&fs::read(project.path(name)).unwrap())),
            )
        });
        assert_eq!(alone, on_ranks);
    }
}
