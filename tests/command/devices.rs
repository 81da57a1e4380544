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
    project.write("single.scl", "input xs: [f32] = [2.0, 1.0];\noutput total = sum(xs);");
    for (file, total, on_device) in [("main.scl", 16777217.0, false), ("single.scl", 3.0, true)] {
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
    for (flaw, said) in [("no build", "cannot compile"), ("no memory", "failed to allocate a buffer")] {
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
fn a_driver_that_no_icd_file_names_is_pointed_out() {
    let project = Project::new("");
    fs::create_dir(project.path("vendors")).unwrap();
    project.write("libnvidia-opencl.so.1", "");
    let mut command = project.command("devices");
    let listing = Ended::of(command.envs([("OCL_ICD_VENDORS", "vendors"), ("LD_LIBRARY_PATH", ".")])).out;
    assert!(listing.contains("no .icd file names it; write its path into vendors/nvidia.icd"), "{listing}");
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
