//! Devices that are unlike PoCL's, or fail. `flawed_driver.c` simulates them around the real driver.

use std::process::Command;

use super::{Ended, Project, assert_fails, fs, json, support};

const SUM: &str = "input n: int = 1001;\noutput xs = tabulate(n, |i| 0.5 * i);\noutput total = sum(xs);";

fn with_flawed_driver(program: &str) -> Project {
    let project = Project::new(program);
    project.write("driver.c", include_str!("flawed_driver.c"));
    let words = "-shared -fPIC driver.c -o driver.so -Wl,--no-as-needed -l:libOpenCL.so.1".split(' ');
    assert!(Command::new("cc").args(words).current_dir(project.0.path()).status().unwrap().success());
    project
}

/// The built-in profile keeps the flawed device from being measured into the tests' cache folder.
fn run(project: &Project, flaw: &str, line: &str) -> Ended {
    let mut command = project.command(&format!("{line} --machine workstation"));
    Ended::of(command.env("OPENCL_DYLIB_PATH", project.path("driver.so")).env("FLAW", flaw))
}

#[test]
fn without_doubles_f64_stays_on_the_cpu_with_the_reason_and_f32_uses_the_device() {
    let project = with_flawed_driver("input xs: [f64] = [16777216.0, 1.0];\noutput total = sum(xs);");
    project.write("single.scl", "input xs: [f32] = [16777216.0, 1.0, 1.0];\noutput total = sum(xs);");
    for (file, total, on_device) in [("main.scl", 16777217.0, false), ("single.scl", 16777218.0, true)] {
        let ended = run(&project, "no doubles", &format!("run {file} --place opencl --json"));
        let result = ended.json().unwrap();
        assert_eq!(result["outputs"]["total"], json!(total));
        let steps = support::chosen(&result).unwrap()["steps"].as_array().unwrap();
        let ran = |step: &serde_json::Value| step["unit"] == "opencl" && step["measured"].is_f64();
        assert_eq!(
            (steps.iter().any(ran), ended.err.contains("has no f64")),
            (on_device, !on_device),
            "{ended:?}"
        );
    }
}

#[test]
fn sums_in_software_give_the_bits_of_those_in_doubles() {
    let project = with_flawed_driver(
        "input rows: [[f32]] = tabulate(900, |i| tabulate(i % 7, |k| {
             to_f32((random(i, k) - 0.5) * 2.0 ** (i / 3 - 165 + to_int(30.0 * random(k, i))))
         }));
         output totals = map(rows, sum);",
    );
    let ended = run(&project, "no doubles", "run main.scl --place opencl --json");
    assert_eq!(ended.json().unwrap()["outputs"], project.json("run main.scl --place reference")["outputs"]);
    let steps = support::chosen(&ended.json().unwrap()).unwrap()["steps"].clone();
    assert!(
        steps.as_array().unwrap().iter().any(|step| step["kind"] == "kernel" && step["unit"] == "opencl")
    );
}

#[test]
fn a_device_that_flushes_subnormals_leaves_a_reproducible_run_to_the_cpu() {
    let project = Project::new("input xs: [f32] = [1e-20, 3e-21];\noutput squares = xs * xs;");
    let mut command = project.command("run main.scl --place opencl --reproducible");
    let ended = Ended::of(command.env("POCL_EXTRA_BUILD_FLAGS", "-cl-denorms-are-zero"));
    assert_eq!(ended.out, project.spp("run main.scl --place cpu:1").out, "{ended:?}");
    assert!(ended.err.contains("does not round floats"), "{ended:?}");
    assert!(!project.spp("run main.scl --place opencl --reproducible").err.contains("Note"));
}

#[test]
fn a_step_with_more_arrays_than_a_kernel_takes_runs_on_the_cpu() {
    let inputs: String = (0..64).map(|k| format!("input x{k}: [int] = [{k}, 1];\n")).collect();
    let terms: Vec<String> = (0..64).map(|k| format!("x{k}")).collect();
    let ended = Project::new(&format!("{inputs}output y = {};", terms.join(" + ")))
        .spp("run main.scl --place opencl");
    assert!(ended.out == "y = [2016, 64]\n" && ended.err.contains("more arrays than a kernel"), "{ended:?}");
}

#[cfg(feature = "mpi")]
#[test]
fn ranks_that_share_a_device_share_its_memory() {
    let project = with_flawed_driver("input n: int;\noutput xs = tabulate(n, |i| 0.5 * i);");
    for place in ["opencl", "2xopencl"] {
        let sized = |n| run(&project, "small memory", &format!("run main.scl --place {place} --set n={n}"));
        assert_eq!(sized(100_000).status, Some(0));
        assert_fails(&sized(150_000), 1, "bytes on the OpenCL device, which has");
    }
}

#[test]
fn a_long_pass_is_launched_in_turns_that_cover_each_point_once() {
    let project = Project::new(
        "let steps = |x| { let k = 0; while x > 1 { x = if x % 2 == 0 { x / 2 } else { 3 * x + 1 }; k += 1; } k };
         let counts = tabulate(100_003, steps);
         output total = sum(imap(counts, |i, k| i * k));",
    );
    for lanes in ["1", "64"] {
        let ended =
            Ended::of(project.command("run main.scl --place opencl --trace t.json").env("SPP_LANES", lanes));
        assert_eq!(ended.out, project.spp("run main.scl --place cpu:1").out, "{ended:?}");
        let trace = fs::read_to_string(project.path("t.json")).unwrap();
        let events = serde_json::from_str::<serde_json::Value>(&trace).unwrap()["traceEvents"].take();
        let track = &events
            .as_array()
            .unwrap()
            .iter()
            .find(|event| event["args"]["name"] == "opencl:0")
            .unwrap()["tid"];
        let launches =
            events.as_array().unwrap().iter().filter(|event| event["ph"] == "X" && event["tid"] == *track);
        // Nothing ends the launches of a CPU. With lanes, one more launch combines the records.
        let launches = launches.count();
        assert!(if lanes == "64" { launches > 2 } else { launches == 1 }, "{launches} with {lanes} lanes");
    }
}

#[test]
fn an_array_just_over_the_largest_buffer_is_refused_with_both_sizes() {
    let project = with_flawed_driver(SUM);
    assert_eq!(run(&project, "small buffers", "run main.scl --place opencl --set n=1000").status, Some(0));
    let refusal = "needs 8008 bytes on the OpenCL device, whose limit for one buffer is 8000 bytes";
    assert_fails(&run(&project, "small buffers", "run main.scl --place opencl"), 1, refusal);
}

#[test]
fn a_device_that_fails_is_named_once_or_left_out() {
    let project = with_flawed_driver(SUM);
    let places = [Some("opencl"), cfg!(feature = "mpi").then_some("2xopencl")];
    for (flaw, said) in [("no build", "cannot compile"), ("no memory", "memory of the OpenCL device is full")]
    {
        for place in places.into_iter().flatten() {
            assert_fails(&run(&project, flaw, &format!("run main.scl --place {place}")), 1, said);
            let ended =
                run(&project, flaw, &format!("run main.scl --place {place} --place cpu:1 --measure --json"));
            let result = ended.json().unwrap();
            assert_eq!((&result["chosen"], &result["outputs"]["total"]), (&json!("cpu:1"), &json!(250250.0)));
            assert!(ended.err.contains("going on without OpenCL") && ended.err.contains(said), "{ended:?}");
        }
    }
}

#[test]
fn a_driver_that_no_icd_file_names_is_used_or_its_flaw_told() {
    let project = Project::new(SUM);
    let without_icd_files = |library: &str, line: &str| {
        let script = format!(
            "{library} libnvidia-opencl.so.1 && mount -t tmpfs none /etc/OpenCL/vendors && \"$0\" {line}"
        );
        let mut command = support::limited("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", &script, env!("CARGO_BIN_EXE_spp")]);
        Ended::of(command.current_dir(project.0.path()).env("LD_LIBRARY_PATH", project.0.path()))
    };
    let ended = without_icd_files("touch", "run main.scl --place opencl");
    assert_fails(&ended, 1, "libnvidia-opencl.so.1 is installed, but cannot be loaded");
    let ended = without_icd_files(
        "cc -shared -x c /dev/null -Wl,--no-as-needed -l:libpocl.so.2 -o",
        "run main.scl --place opencl",
    );
    assert!(ended.out.contains("total = 250250.0"), "{ended:?}");
}

#[test]
fn a_profile_is_of_another_machine_once_the_devices_differ() {
    let project = Project::new(SUM);
    project.json("predict main.scl");
    let home = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("spp-home");
    let profiles = fs::read_dir(home).unwrap().map(|entry| entry.unwrap().path());
    let notes = |profile: &std::path::Path, devices: Option<&str>| {
        let mut command = project.command(&format!("predict main.scl --machine {}", profile.display()));
        Ended::of(command.envs(devices.map(|devices| ("POCL_DEVICES", devices)))).err
    };
    let mut profiles = profiles.filter(|path| path.extension().is_some_and(|ending| ending == "toml"));
    let own = profiles.find(|profile| !notes(profile, None).contains("another machine")).unwrap();
    assert!(notes(&own, Some("pthread pthread")).contains("another machine: OpenCL ["));
}

#[test]
fn a_dot_product_of_257_fits_any_limit_on_work_groups() {
    let project =
        Project::new("use linalg;\ninput xs: [f64] = fill(257, 1.0);\noutput product = dot(xs, xs);");
    for limit in ["1", "12", "224"] {
        let mut command = support::limited("oclgrind");
        command.args([
            "--check-api",
            "--max-wgsize",
            limit,
            env!("CARGO_BIN_EXE_spp"),
            "run",
            "--place",
            "opencl",
        ]);
        let ended = Ended::of(command.arg(project.path("main.scl")).env("SPP_LANES", "64"));
        assert!(ended.out == "product = 257.0\n" && !ended.err.contains("Oclgrind"), "{ended:?}");
    }
}
