//! `--sweep`, `--report`, `--trace` and `spp report`.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use super::{Project, SQUARES, assert_fails};

impl Project {
    /// It also gets `gpu.toml`, the profile of a machine on which a device wins large problems.
    fn with_gpu(self) -> Project {
        self.write("gpu.toml", include_str!("../../perfmodel/tests/profiles/format-3.toml"));
        self
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// The events of the trace that `options` make.
    fn trace(&self, options: &str) -> (Vec<Value>, String) {
        let ended = self.spp(&format!("run main.scl --trace trace.json {options}"));
        assert_eq!(ended.status, Some(0), "{ended:?}");
        let trace: Value = serde_json::from_slice(&self.read("trace.json")).unwrap();
        (trace["traceEvents"].as_array().unwrap().clone(), ended.err)
    }
}

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

/// The names of the slices on every track that is called `track`.
fn slices<'a>(events: &'a [Value], track: &str) -> BTreeSet<&'a str> {
    let tracks: Vec<_> =
        events.iter().filter(|event| event["args"]["name"] == track).map(|e| &e["tid"]).collect();
    let on_track = events.iter().filter(|event| event["ph"] == "X" && tracks.contains(&&event["tid"]));
    on_track.map(|event| event["name"].as_str().unwrap()).collect()
}

#[test]
fn a_predicted_crossover_is_where_the_choice_changes() {
    let project = Project::cg().with_gpu();
    let predict = "predict main.scl --machine gpu.toml --place cpu:8 --place opencl";
    let sweep = &project.json(&format!("{predict} --sweep A=poisson3d(16),poisson3d(256)"))["sweep"];
    assert_eq!((&sweep["axis"], &sweep["series"]), (&json!("len(A.rows)"), &json!(["cpu:8", "opencl"])));
    assert_eq!(column(&sweep["points"], "size"), json!([4096.0, 16777216.0]));

    let crossover = &sweep["crossovers"][0];
    assert_eq!([&crossover["from"], &crossover["to"]], ["cpu:8", "opencl"]);
    let [before, after] = [0, 1].map(|side| crossover["between"][side].as_str().unwrap());
    let chosen =
        [before, after].map(|value| project.json(&format!("{predict} --set A={value}"))["chosen"].clone());
    assert_eq!(chosen, ["cpu:8", "opencl"]);
    let [low, high] = [before, after].map(|value| value[10..value.len() - 1].parse::<f64>().unwrap());
    assert!(
        high <= 1.02 * low + 1.0
            && (low.powi(3)..=high.powi(3)).contains(&crossover["size"].as_f64().unwrap())
    );
}

#[test]
fn a_sweep_finds_an_axis_for_any_values() {
    let project = Project::new("input xs: [int]; output total = sum(xs);").with_gpu();
    for (values, axis, sizes) in [
        ("[1,2],iota(1<<10)", json!("len(xs)"), [2.0, 1024.0]),
        ("fill(9,20),fill(9,5)", json!("N in fill(9,N)"), [20.0, 5.0]),
        ("[1,2],[3,4]", Value::Null, [1.0, 2.0]),
    ] {
        let sweep =
            &project.json(&format!("predict main.scl --machine gpu.toml --sweep xs={values}"))["sweep"];
        assert_eq!((&sweep["axis"], column(&sweep["points"], "size")), (&axis, json!(sizes)));
        assert_eq!(sweep["series"][0], "cpu");
    }
}

#[test]
fn a_saved_sweep_redraws_the_same_page_and_exports_it() {
    let project = Project::new(SQUARES).with_gpu();
    let options = "--machine gpu.toml --place cpu:1 --place cpu:2 --measure --report live.html";
    let result = project.json(&format!("run main.scl --sweep n=3,4 {options}"));
    let outputs = column(&result["sweep"]["points"], "outputs");
    assert_eq!((column(&outputs, "total"), &result["outputs"]["total"]), (json!([5, 14]), &json!(14)));

    project.write("saved.json", &result.to_string());
    assert_eq!(project.spp("report saved.json").status, Some(0));
    let page = project.text("saved.html");
    assert_eq!(page, project.text("live.html"));
    assert_eq!(page.matches("<svg").count(), 4);
    assert!(
        page.contains("let xs = tabulate(n, |i| i * i);")
            && !page.contains("src=")
            && !page.contains("href=")
    );

    assert_eq!(project.spp("report saved.json --chart scatter -o a.svg -o a.png -o a.csv").status, Some(0));
    assert!(page.contains(&project.text("a.svg")) && project.read("a.png").starts_with(b"\x89PNG"));
    assert_eq!(project.text("a.csv").lines().count(), 5);
}

#[test]
fn a_wrong_call_is_refused_before_anything_runs() {
    let project = Project::new(SQUARES);
    project.write("old.json", include_str!("../../reports/tests/format-1.json"));
    for (line, status, said) in [
        ("run main.scl --sweep m=1,2", 2, "no input `m`"),
        ("run main.scl --sweep n=1,2 --set n=3", 2, "given twice"),
        ("run main.scl --sweep n=1,,2", 2, "a value is empty"),
        ("run main.scl --sweep n=1,2 --save xs=xs.npy", 2, "cannot be used with"),
        ("run main.scl --sweep n=1,true", 1, "Error"),
        ("run main.scl --sweep n=1,2 --report absent/page.html", 1, "cannot write in the folder absent"),
        ("run main.scl --trace absent/trace.json", 1, "cannot write in the folder absent"),
        ("run main.scl --report main.scl", 2, "must end in .html"),
        ("run main.scl --place reference --trace trace.json", 2, "`reference` is not timed"),
        ("run main.scl --place reference --sweep n=1,2", 2, "`reference` is not timed"),
        ("report main.scl -o page.html", 1, "main.scl: it is not whole JSON"),
        ("report old.json -o page.html -o chart.svg --chart total", 2, "needs a sweep"),
    ] {
        let ended = project.spp(line);
        assert_fails(&ended, status, said);
        assert!(!ended.err.contains("length"), "{line}: {ended:?}");
    }
    assert_eq!(fs::read_dir(project.0.path()).unwrap().count(), 2);
}

#[test]
fn a_trace_has_a_track_for_each_unit_and_thread() {
    let project = Project::new(SQUARES);
    // On a busy machine the first thread may take both batches before the second wakes.
    let mut traces = (0..10).map(|_| project.trace("--place cpu:2+opencl --set n=100").0);
    let has_second = |events: &Vec<Value>| events.iter().any(|event| event["args"]["name"] == "thread 1");
    let events = traces.find(has_second).expect("a trace with the second thread");
    assert_eq!(slices(&events, "phases"), ["startup", "prepare", "run"].into());
    for (track, slice) in
        [("cpu", "kernel"), ("opencl:0", "kernel"), ("thread 1", "batch"), ("transfers", "transfer")]
    {
        assert!(
            slices(&events, track).contains(format!("main.scl:2 {slice}").as_str()),
            "{track}: {events:?}"
        );
    }
}

#[cfg(feature = "mpi")]
#[test]
fn a_trace_has_every_rank_and_their_messages() {
    let (events, _) = Project::new(SQUARES).trace("--place 2xcpu:1");
    let processes = events.iter().filter(|event| event["name"] == "process_name");
    let names: Vec<_> = processes.map(|event| &event["args"]["name"]).collect();
    assert_eq!(names, ["2xcpu:1 (rank 0)", "2xcpu:1 (rank 1)"]);
    assert_eq!(slices(&events, "messages"), ["main.scl:2 collective", "main.scl:2 exchange"].into());
}

#[test]
fn the_trace_of_a_long_loop_is_cut_and_says_so() {
    let program = "input n: int = 9000;\nlet xs = iota(n);\nfor t in 0..2500 { xs = rotate(xs, t); }\noutput s = sum(xs);";
    let (events, said) = Project::new(program).trace("--place cpu:1");
    assert!(said.contains("the trace is cut"), "{said}");
    assert_eq!(slices(&events, "left out of cpu"), ["500 more of main.scl:3 kernel"].into());
    assert!(slices(&events, "cpu").contains("main.scl:4 kernel"));
}
