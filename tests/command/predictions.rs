//! Pilots, remembered runs and progress. What is asserted holds however fast the machine is.

use super::*;

/// Its loop halves `gap` until that is below 1e-90, which takes 299 trips.
const HALVING: &str = "\
input n: int = 400_000;
input xs: [f64] = tabulate(n, |i| random(1, i));
let gap = maximum(xs);
let trips = 0;
while gap > 1e-90 {
    xs = map(xs, |x| 0.5 * x + 0.0 * sin(x));
    gap = maximum(xs);
    trips += 1;
    if trips == 3 { print(\"the third trip\"); }
}
output trips;
output xs;
";

/// A project with a cache folder of its own, which holds this machine's profile and no timings.
struct Fresh(Project);

impl Fresh {
    fn new(program: &str) -> Fresh {
        Project::new(SQUARES).json("predict main.scl");
        let (project, shared) = (Project::new(program), support::home());
        fs::create_dir(project.path("home")).unwrap();
        for file in fs::read_dir(shared).unwrap().map(Result::unwrap) {
            if file.file_name().to_string_lossy().starts_with("profile-") {
                fs::copy(file.path(), project.path("home").join(file.file_name())).unwrap();
            }
        }
        Fresh(project)
    }

    fn spp(&self, line: &str) -> Ended {
        Ended::of(self.0.command(line).env("SPP_HOME", self.0.path("home")))
    }

    fn json(&self, line: &str) -> Value {
        self.spp(&format!("{line} --place cpu:1 --json")).json().unwrap()
    }

    fn store(&self) -> PathBuf {
        let files = fs::read_dir(self.0.path("home")).unwrap().map(|file| file.unwrap().path());
        files.into_iter().find(|path| path.to_string_lossy().contains("timings-1-")).unwrap()
    }
}

/// The basis and the calls of the step with the longest predicted time.
fn main_step(result: &Value) -> (&str, u64) {
    let steps = result["candidates"][0]["steps"].as_array().unwrap();
    let seconds = |step: &&Value| step["predicted"].as_f64().unwrap_or(0.0);
    let step = steps.iter().max_by(|a, b| seconds(a).total_cmp(&seconds(b))).unwrap();
    (step["basis"].as_str().unwrap(), step["calls"].as_u64().unwrap())
}

#[test]
fn a_guess_gives_way_to_a_pilot_and_that_to_a_run() {
    let fresh = Fresh::new(HALVING);
    let guessed = fresh.json("predict main.scl --sample 0");
    assert_eq!(main_step(&guessed), ("modelled", 100));
    assert!(guessed["candidates"][0]["per_trip"].is_f64());
    let piloted = fresh.json("predict main.scl --sample 60");
    assert_eq!(main_step(&piloted), ("sampled", 299));
    assert!(piloted["candidates"][0]["per_trip"].is_null());

    let ran = fresh.json("run main.scl --sample 0");
    let [before, after] =
        ["predicted", "repriced"].map(|key| ran["candidates"][0][key]["run"].as_f64().unwrap());
    assert!(after > 2.5 * before, "{before} for 100 trips, and {after} for 299");
    assert_eq!(main_step(&fresh.json("predict main.scl --sample 0")), ("remembered", 299));
}

/// A pilot that read a gap would fail the check, and leave its steps modelled.
#[test]
fn what_a_thinned_pass_leaves_out_is_filled_in_on_every_unit() {
    let fresh = Fresh::new(
        "let n = 3_000_001;
        let totals = fill(8, 0.0);
        let u = tabulate(n, |i| 2.0 + sin(to_float(i)));
        for step in 0..400 {
            u = tabulate(n, |i| { let x = u[n - 1 - i]; assert(1.0 <= x && x <= 3.0); 2.0 + sin(x) });
            for i in 0..n { assert(1.0 <= u[i] && u[i] <= 3.0); totals[to_int(u[i])] += 1.0; }
        }
        output totals;",
    );
    for place in ["cpu:2", "opencl", "cpu:1=0.4+opencl=0.6"] {
        let mut command = fresh.0.command(&format!("predict main.scl --place {place} --sample 3 --json"));
        let ended = Ended::of(command.env("SPP_HOME", fresh.0.path("home")).env("SPP_POISON", "1"));
        assert_eq!(main_step(&ended.json().unwrap()).0, "sampled", "on {place}");
    }
}

#[test]
fn a_loop_that_a_pilot_cuts_short_adds_no_trips_to_those_around_it() {
    let nest = |expectation: &str, inner: &str| {
        let fresh = Fresh::new(&format!(
            "input xs: [f64] = fill(100_000, 1.0); let (size, rounds) = (1.0, 0);
            {expectation} while size > 1e-20 {{
                let k = 0;
                while size > 1e-20 && {inner} {{
                    for _ in 0..8 {{ xs = map(xs, |x| 0.99 * x + 0.0 * sin(x)); size = maximum(xs); }}
                    k += 1;
                }}
                rounds += 1;
            }}
            output rounds;"
        ));
        let [piloted, ran] = ["predict main.scl", "run main.scl --sample 0"].map(|line| fresh.json(line));
        main_step(&piloted).1 as f64 / main_step(&ran).1 as f64
    };
    for ratio in [nest("@expect(1)", "true"), nest("", "k < 40")] {
        assert!((0.9..1.1).contains(&ratio), "{ratio}");
    }
}

#[test]
fn another_program_finds_a_kernel_again_unless_the_store_is_damaged() {
    let fresh = Fresh::new(HALVING);
    fresh.json("run main.scl --sample 0");
    fresh.0.write("other.scl", &format!("\n\n{}", HALVING.replace("xs", "values").replace("400_", "800_")));
    assert_eq!(main_step(&fresh.json("predict other.scl --sample 0")).0, "remembered");
    fs::write(fresh.store(), "{\"format\": 1, \"runs\": [[").unwrap();
    assert_eq!(main_step(&fresh.json("predict other.scl --sample 0")).0, "modelled");
    assert_eq!(fresh.json("run main.scl --sample 0")["outputs"]["trips"], 299);
    assert_eq!(main_step(&fresh.json("predict main.scl --sample 0")).0, "remembered");
}

#[test]
fn a_pilot_prints_nothing_and_raises_nothing() {
    let fresh = Fresh::new(HALVING);
    let ran = fresh.spp("run main.scl --place cpu:1 --predict --sample 60");
    assert!(ran.out.contains("sampled") && ran.err.matches("the third trip").count() == 1, "{ran:?}");

    // A part of the points does not add up to the total, and a part of a permutation is none.
    fresh.0.write(
        "main.scl",
        "input n: int = 3_000_000;
         let places = tabulate(n, |i| (i + to_int(0.0 * (2.0 + sin(i)) ** 1.5)) * 7 % n);
         assert(sum(places) == n * (n - 1) / 2, \"a place is missing\");
         output last = sum(tabulate(n, |i| places[places[i]] / (1 + places[i])));",
    );
    let ran = fresh.spp("run main.scl --place cpu:1 --predict --sample 0.03");
    assert!(ran.status == Some(0) && !ran.err.contains("missing") && ran.out.contains("last = "), "{ran:?}");
}

#[test]
fn timings_sway_no_choice_of_a_reproducible_program() {
    let fresh = Fresh::new(HALVING);
    let order = |line: &str| -> Vec<Value> {
        let result = fresh.spp(&format!("{line} main.scl --reproducible --json")).json().unwrap();
        result["candidates"].as_array().unwrap().iter().map(|own| own["place"].clone()).collect()
    };
    order("run --sample 0");
    let modelled = order("predict --sample 0");
    // A run of a day on each placement that has been timed.
    let mut store: Value = serde_json::from_slice(&fs::read(fresh.store()).unwrap()).unwrap();
    store["runs"][0][1]["phases"]["run"] = json!(86_400.0);
    fs::write(fresh.store(), store.to_string()).unwrap();
    assert_eq!(order("predict --sample 0"), modelled);
    let result = fresh.spp("predict main.scl --reproducible --sample 0 --json").json().unwrap();
    assert!(result["candidates"][0]["predicted"]["run"].as_f64() > Some(1000.0), "{result}");
}

#[test]
fn progress_is_appended_while_a_program_runs() {
    let project = Project::new(
        "input n: int = 2_000_000; let x = tabulate(n, |i| random(1, i));
         for trip in 0..150 { x = map(x, |v| sin(v) ** 1.1 + 0.3); } output first = x[0];",
    );
    project.write("progress.jsonl", "{\"elapsed\": 0, \"remaining\": 0}\n");
    let ranks = cfg!(feature = "mpi").then_some("2xcpu:1");
    for place in ["cpu:1"].into_iter().chain(ranks) {
        let before = fs::read_to_string(project.path("progress.jsonl")).unwrap();
        project.json(&format!("run main.scl --place {place} --sample 0 --progress progress.jsonl"));
        let after = fs::read_to_string(project.path("progress.jsonl")).unwrap();
        let lines = after
            .strip_prefix(&before)
            .unwrap()
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap());
        let lines: Vec<_> =
            lines.map(|line| ["elapsed", "remaining"].map(|key| line[key].as_f64().unwrap())).collect();
        assert!(!lines.is_empty() && lines.is_sorted_by_key(|line| line[0]), "{place}: {lines:?}");
        assert!(lines.iter().all(|line| line[1] >= 0.0), "{place}: {lines:?}");
    }
    assert_fails(&project.spp("run main.scl --place cpu:1 --progress main.scl/nowhere"), 1, "nowhere");
}

#[test]
fn a_dry_run_solves_nothing_and_a_report_plots_the_convergence() {
    let project = Project::new("use linalg; output A = poisson2d(20);");
    project.json("run main.scl --place cpu:1 --save A=A.mtx");
    let result = project.json("solve A.mtx --dry-run --place cpu:1 -o x.npy");
    assert!(
        result["candidates"][0]["predicted"].is_object() && result["candidates"][0]["measured"].is_null()
    );
    assert!(!project.path("x.npy").exists());
    let result = project.json("solve A.mtx --place cpu:1 --report solve.html");
    let last = result["history"].as_array().unwrap().last().unwrap();
    assert_eq!(last[0].as_f64(), result["outputs"]["iterations"].as_f64());
    assert!(fs::read_to_string(project.path("solve.html")).unwrap().contains("The residual, relative"));
}

#[test]
fn the_lines_of_a_users_library_have_their_own_times() {
    let project =
        Project::new("use \"mine.scl\"; input n: int = 9999; output s = twice(tabulate(n, |i| 1.0 * i));");
    project.write(
        "mine.scl",
        "skeleton twice(xs) {\n    let total = sum(sort(xs));\n    sum(map(xs, |x| sin(x / total)))\n}\n",
    );
    let result = project.json("run main.scl --place cpu:1 --report page.html");
    let steps = result["candidates"][0]["steps"].as_array().unwrap();
    let mut lines: Vec<_> = steps.iter().filter_map(|step| step["within"]["line"].as_u64()).collect();
    lines.dedup();
    assert_eq!(lines, [2, 3], "{steps:?}");
    assert!(fs::read_to_string(project.path("page.html")).unwrap().contains("sin(x / total)"));
}
