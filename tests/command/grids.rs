//! Grids: who holds what, and pictures.

use super::*;

const SWEEPS: &str = "\
input n: int = 45;
input trips: int = 3;
skeleton sweep(n: int, trips: int) -> int {
    let u = tabulate((n, n), |i, j| i * j % 7);
    for t in 0..trips { u = stencil(u, 1, |i, j| (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]) % 101); }
    sum(u)
}
ATTRIBUTES let total = sweep(n, trips);
output total;
";

/// The model chooses the depth of the tiles, so it gets a profile that no timing changes.
const TILED: &str = "--set n=200 --set trips=33 --machine workstation";

/// The calls and the bytes of the exchanges.
#[cfg(feature = "mpi")]
fn exchanges(attributes: &str, options: &str) -> (u64, u64) {
    let result =
        Project::new(&SWEEPS.replace("ATTRIBUTES", attributes)).json(&format!("run main.scl {options}"));
    let steps = chosen(&result).unwrap()["steps"].as_array().unwrap();
    let total =
        |field| steps.iter().filter(|s| s["kind"] == "exchange").map(|s| s[field].as_u64().unwrap()).sum();
    (total("calls"), total("bytes"))
}

#[cfg(feature = "mpi")]
#[test]
fn nine_ranks_exchange_less_as_a_mesh_than_in_a_line() {
    let [mesh, line, cyclic] = ["@topology(mesh)", "@topology(line)", "@topology(line) @layout(cyclic)"]
        .map(|attributes| exchanges(attributes, "--place 9xcpu:1").1);
    assert!(0 < mesh && mesh < line && line < cyclic, "{mesh}, {line}, {cyclic}");
}

#[test]
fn many_independent_trips_are_one_step_whatever_passes_they_hold() {
    let pencils = Project::new(
        "input n: int = 24;
        let (A, C) = (fill((n, n, 128), 1.0), tabulate((128, 128), |s, p| 1.0 * ((s + p) % 3)));
        for r in 0..n { for q in 0..n { A[r, q, ..] = tabulate(128, |p| sum(A[r, q, ..] * C[.., p])); } }
        output total = sum(A);",
    );
    for place in ["cpu:1"].into_iter().chain(cfg!(feature = "mpi").then_some("2xcpu:1")) {
        let result = pencils.json(&format!("run main.scl --place {place}"));
        let steps = chosen(&result).unwrap()["steps"].as_array().unwrap();
        assert!(steps.iter().all(|step| step["calls"].as_u64().unwrap() < 24), "{result}");
        assert_eq!(result["outputs"]["total"], 576.0 * 16384.0);
    }
}

#[cfg(feature = "mpi")]
#[test]
fn a_counted_loop_exchanges_once_for_several_sweeps() {
    let (calls, _) = exchanges("", &format!("--place 2xcpu:1 {TILED}"));
    assert!((1..8).contains(&calls), "{calls}");
}

#[test]
fn a_layout_deals_rows_to_the_cpu_and_a_device() {
    let run = |attributes: &str, lanes: &str| {
        let project = Project::new(&SWEEPS.replace("ATTRIBUTES", attributes));
        let mut command = project.command("run main.scl --json --place cpu:2+opencl");
        let result = Ended::of(command.env("SPP_LANES", lanes)).json().unwrap();
        let steps = chosen(&result).unwrap()["steps"].as_array().unwrap().iter();
        let transfers = steps.filter(|step| step["kind"] == "transfer");
        (result["outputs"].clone(), transfers.map(|step| step["bytes"].as_u64().unwrap()).sum::<u64>())
    };
    let (expected, blocks) = run("", "1");
    let [(cyclic, rows), (across, columns)] =
        [run("@layout(cyclic)", "64"), run("@topology(|parts| (1, parts))", "64")];
    assert_eq!([&cyclic, &across], [&expected; 2]);
    // Three sweeps move every row, or else only those at the edge.
    assert_eq!(rows, 3 * 8 * 45 * 45);
    assert!(blocks.max(columns) < rows / 10, "{blocks}, {columns}");
}

#[test]
fn sweeps_in_tiles_are_on_the_track_of_the_cpu() {
    let project = Project::new(&SWEEPS.replace("ATTRIBUTES", ""));
    project.json(&format!("run main.scl --place cpu:2 {TILED} --trace trace.json"));
    let trace: Value =
        serde_json::from_slice(&fs::read(project.0.path().join("trace.json")).unwrap()).unwrap();
    let named = |name: &'static str| {
        trace["traceEvents"].as_array().unwrap().iter().filter(move |e| e["name"] == name)
    };
    let bytes: u64 = named("main.scl:5 kernel").map(|event| event["args"]["bytes"].as_u64().unwrap()).sum();
    assert!(named("main.scl:5 tile 0").count() > 0);
    assert_eq!(bytes, 33 * 2 * 8 * 200 * 200);
}

#[cfg(feature = "mpi")]
#[test]
fn the_memory_of_a_rank_falls_with_their_number() {
    let project = Project::new(&SWEEPS.replace("ATTRIBUTES", ""));
    let meter = project.0.path().join("peak_memory");
    let source = format!("{}/benches/peers/peak_memory.c", support::ROOT);
    assert!(Command::new("cc").arg(source).arg("-o").arg(&meter).status().unwrap().success());
    let peak = |ranks: usize, n: usize| {
        let mut command = support::limited(meter.to_str().unwrap());
        command.arg(env!("CARGO_BIN_EXE_spp")).current_dir(project.0.path()).env_remove("SPP_POISON");
        let ended =
            Ended::of(command.args(format!("run main.scl --place {ranks}xcpu:1 --set n={n}").split(' ')));
        assert_eq!(ended.status, Some(0), "{ended:?}");
        ended.out.lines().last().unwrap().parse::<f64>().unwrap()
    };
    // The first run also counts the compiler.
    let [_, idle, two, four] = [(2, 9), (2, 9), (2, 4000), (4, 4000)].map(|(ranks, n)| peak(ranks, n));
    let grids = 2.0 * 8.0 * 4000.0 * 4000.0;
    assert!(two - idle < 0.6 * grids && four - idle < 0.6 * (two - idle), "{idle}, {two}, {four}");
}

#[test]
fn explain_says_what_a_layout_does() {
    let project = Project::new(&SWEEPS.replace("ATTRIBUTES", "@topology(mesh) @layout(cyclic(2))"));
    let explained = |place| project.spp(&format!("explain main.scl --place {place}")).out;
    assert!(explained("4xcpu:1").contains("arranged as a mesh, and indices are dealt to them cyclically"));
    assert!(explained("cpu:2").contains("no effect: there is one rank"));
}

#[test]
fn only_a_grid_is_saved_as_a_picture() {
    let project = Project::new("output u = tabulate((2, 4), |i, j| j / to_float(i)); output row = u[0, ..];");
    project.json("run main.scl --place reference --save u=u.PNG");
    let picture = fs::read(project.0.path().join("u.PNG")).unwrap();
    assert_eq!(picture[12..24], *b"IHDR\0\0\x02\0\0\0\x01\0");
    assert_fails(&project.spp("run main.scl --place reference --save row=row.png"), 1, "only a 2-D grid");
}
