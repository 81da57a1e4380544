//! Runs the generated kernels on Oclgrind, a simulated device that reports what PoCL lets pass: data races,
//! accesses outside a buffer, and misuse of the API. Any report fails the test, as does a wrong answer.

#[path = "support/compare.rs"]
mod compare;
mod support;

use compare::same;
use serde_json::{Deserializer, Value};
use support::{Ended, chosen, limited, spp};

/// Files of `tests/programs/`, with smaller inputs where simulating them would take long. Between them they reduce,
/// scan, filter, scatter, nest, and read neighbours.
const PROGRAMS: [&str; 8] = [
    "fusion",
    "ordered_operators",
    "rearranging",
    "scatter values=3000",
    "ragged_rows",
    "power_iteration",
    "stencils",
    "many_work_items",
];

/// Oclgrind's report about a kernel names the kernel, and one about a call names Oclgrind.
const REPORTS: [&str; 3] = ["Kernel:", "Oclgrind", "OCLGRIND"];

struct Simulation {
    place: &'static str,
    /// 1 deals points out as for a CPU, and more as for a GPU.
    lanes: usize,
    group_limit: usize,
}

#[test]
fn with_the_mapping_of_a_gpu() {
    Simulation { place: "opencl", lanes: 64, group_limit: 1024 }.check();
}

#[test]
fn with_the_mapping_of_a_cpu() {
    Simulation { place: "opencl", lanes: 1, group_limit: 1024 }.check();
}

#[test]
fn with_small_and_odd_work_groups() {
    for (program, group_limit) in PROGRAMS.into_iter().zip([12, 1, 224].into_iter().cycle()) {
        Simulation { place: "opencl", lanes: 64, group_limit }.check_each(&[program]);
    }
}

/// Small groups, since simulating the barriers of many trips is slow.
#[test]
fn with_queued_trips_and_rows_in_slices() {
    Simulation { place: "opencl", lanes: 64, group_limit: 12 }.check_each(&["queued_trips", "long_rows"]);
    Simulation { place: "cpu:1=0.3+opencl=0.7", lanes: 64, group_limit: 4 }.check_each(&["long_rows"]);
}

#[test]
fn with_loops_in_place_and_a_frontier() {
    Simulation { place: "opencl", lanes: 64, group_limit: 12 }.check_each(&[
        "updates_in_loops",
        "sub_histograms n=3701",
        "propagation",
    ]);
}

#[test]
fn with_work_groups_that_share_points() {
    Simulation { place: "opencl", lanes: 64, group_limit: 1024 }.check_each(&["../devices/work_groups"]);
}

#[test]
fn with_a_work_group_for_each_point() {
    let simulation = Simulation { place: "opencl", lanes: 64, group_limit: 1024 };
    let result = simulation.result_on("../devices/few_points", 4);
    let steps = chosen(&result).and_then(|candidate| candidate["steps"].as_array()).unwrap();
    assert_eq!(steps.iter().filter(|step| step["variants"][0] == "share_loops").count(), 3, "{steps:?}");
    let ended = simulation.run("../devices/few_points limit=533", 4);
    assert!(ended.status == Some(1) && ended.err.contains("is out of range for length 531"), "{ended:?}");
}

#[test]
fn beside_threads() {
    Simulation { place: "cpu:2=0.4+opencl=0.6", lanes: 4, group_limit: 1024 }.check();
}

#[cfg(feature = "mpi")]
#[test]
fn on_ranks() {
    Simulation { place: "2xcpu:1+opencl", lanes: 4, group_limit: 1024 }.check();
}

impl Simulation {
    fn check(&self) {
        self.check_each(&PROGRAMS);
        let ended = self.run("fault_in_one_part", 1);
        assert!(ended.status == Some(1) && ended.err.contains("index 62 is out of range"), "{ended:?}");
    }

    fn check_each(&self, programs: &[&str]) {
        programs.iter().for_each(|program| _ = self.result_on(program, 1));
    }

    /// It is held to that of the reference.
    fn result_on(&self, program: &str, compute_units: usize) -> Value {
        let ended = self.run(program, compute_units);
        assert_eq!(ended.status, Some(0), "{program}: {}", ended.err);
        // Oclgrind's counts stand around the JSON, and have no braces.
        let json = &ended.out[ended.out.find('{').unwrap()..];
        let result: Value = Deserializer::from_str(json).into_iter().next().unwrap().unwrap();
        let steps = chosen(&result).and_then(|candidate| candidate["steps"].as_array()).unwrap();
        assert!(steps.iter().any(|step| step["unit"] == "opencl"), "{program} left the device idle");
        let wanted = Ended::of(spp(&[]).args(arguments(program, "reference"))).json().unwrap();
        let (got, wanted) = (&result["outputs"], &wanted["outputs"]);
        assert!(same(got, wanted), "{program} gave {got}, not {wanted}");
        result
    }

    fn run(&self, program: &str, compute_units: usize) -> Ended {
        let mut command = limited("oclgrind");
        command.args(["--data-races", "--uniform-writes", "--check-api", "--inst-counts"]);
        command.args([
            "--max-wgsize",
            &self.group_limit.to_string(),
            "--compute-units",
            &compute_units.to_string(),
        ]);
        command.arg(env!("CARGO_BIN_EXE_spp")).args(arguments(program, self.place));
        let ended = Ended::of(command.env("SPP_LANES", self.lanes.to_string()));
        assert!(!REPORTS.iter().any(|report| ended.err.contains(report)), "{program}: {}", ended.err);
        // A launch that only warms a kernel up stores nothing.
        assert!(ended.out.contains("store global"), "no kernel of {program} ran on Oclgrind: {ended:?}");
        ended
    }
}

fn arguments(program: &str, place: &str) -> Vec<String> {
    let mut words = program.split(' ');
    let path = format!("tests/programs/{}.scl", words.next().unwrap());
    let inputs = words.flat_map(|input| ["--set", input]);
    ["run", "--json", "--place", place, &path].into_iter().chain(inputs).map(String::from).collect()
}

/// The words that instructions of one `kind` move in the kernels of `work`, by Oclgrind's count.
fn counted(inputs: &str, work: &str, kind: &str) -> f64 {
    let count = |text: String| -> f64 {
        let file = tempfile::Builder::new().suffix(".scl").tempfile().unwrap();
        std::fs::write(&file, text).unwrap();
        let mut command = limited("oclgrind");
        command
            .args(["--inst-counts", env!("CARGO_BIN_EXE_spp"), "run", "--place", "opencl"])
            .arg(file.path());
        let ended = Ended::of(command.env("SPP_LANES", "64"));
        assert!(ended.status == Some(0) && !ended.err.contains("Kernel:"), "{}", ended.err);
        let bytes = |line: &str| {
            line.split_once(kind)?.1.trim_matches(|c: char| !c.is_ascii_digit()).parse::<f64>().ok()
        };
        ended.out.lines().filter_map(bytes).sum::<f64>() / 8.0
    };
    count(format!("use linalg; {inputs} output result = {work};"))
        - count(format!("use linalg; {inputs} output none = 0;"))
}

#[test]
fn work_groups_read_little_from_global_memory() {
    let square = "input g: grid2<f64> = tabulate((70, 70), |i, j| to_float(i + j));";
    let line = |n: usize| format!("input xs: [f64] = tabulate({n}, |i| to_float(i % 7));");
    let within = |words: f64, least: usize, most: f64| {
        assert!((least as f64..=most).contains(&words), "{words} > {most}")
    };
    within(counted(square, "gemm(g, g)", "load global"), 70 * 70, 2.0 * 70f64.powi(3) / 32.0);
    let pull = "map(xs, |p| sum(map(xs, |q| (q - p) / (0.01 + (q - p) * (q - p)))))";
    within(counted(&line(300), pull, "load global"), 300, 300.0 * 300.0 / 16.0);
    let moved =
        ["load global", "store global"].map(|kind| counted(&line(5003), "scan(xs, 0.0, add)[5002]", kind));
    within(moved[0] + moved[1], 2 * 5003, 3.2 * 5003.0);
}

#[test]
fn neighbouring_items_read_neighbouring_words() {
    let folder = tempfile::tempdir().unwrap();
    let [plugin, program] = ["coalescing.so", "main.scl"].map(|name| folder.path().join(name));
    let flags =
        ["-std=c++17", "-shared", "-fPIC", "-fno-rtti", "tests/devices/coalescing.cpp", "-loclgrind", "-o"];
    let built = Ended::of(limited("clang++").args(flags).arg(&plugin));
    assert_eq!(built.status, Some(0), "{}", built.err);
    let share = |work: &str, lanes: &str| {
        let inputs = "input g: grid2<f64> = tabulate((45, 301), |i, j| to_float(i + j));
            input v: [f64] = tabulate(301, |i| 0.5 * i); input xs: [f64] = tabulate(9001, |i| to_float(i % 7));";
        std::fs::write(&program, format!("use linalg; {inputs} output result = {work};")).unwrap();
        let mut command = limited("oclgrind");
        command.arg("--plugins").arg(&plugin).args([env!("CARGO_BIN_EXE_spp"), "run", "--place", "opencl"]);
        let ended = Ended::of(command.arg(&program).env("SPP_LANES", lanes));
        let counts = ended.out.lines().filter_map(|line| line.strip_prefix("loads ")?.split_once(' '));
        let [all, together] = counts.fold([0.0; 2], |[all, together], (more, beside)| {
            [all + more.parse::<f64>().unwrap(), together + beside.parse::<f64>().unwrap()]
        });
        assert!(ended.status == Some(0) && all > 1000.0, "{ended:?}");
        together / all
    };
    for work in ["gemv(g, v)", "scan(xs, 0.0, add)", "filter(xs, |x| x > 2.0)"] {
        // The mapping for a CPU shows that the count can tell.
        let [gpu, cpu] = ["64", "1"].map(|lanes| share(work, lanes));
        assert!(gpu > 0.95 && cpu < 0.05, "{work}: {gpu}, and with one lane {cpu}");
    }
}
