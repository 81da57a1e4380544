//! Ranks under the user's launcher and under that of `spp`, and what each is told by its environment.

use std::fs;
use std::process::Command;

use super::faults::assert_no_process_is_left;
use super::{Ended, Project, SQUARES, assert_fails, support};

/// In `line`, the word `spp` stands for the built command.
fn mpirun(project: &Project, line: &str) -> Command {
    let mut command = support::limited("mpirun");
    command.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
    command.envs([("OMPI_MCA_rmaps_base_oversubscribe", "1"), ("OMPI_MCA_plm", "isolated")]);
    command.args(line.split(' ').map(|word| if word == "spp" { env!("CARGO_BIN_EXE_spp") } else { word }));
    command.current_dir(project.0.path());
    command
}

fn under_mpirun(project: &Project, line: &str) -> Ended {
    Ended::of(&mut mpirun(project, &format!("-np 3 spp {line}")))
}

#[test]
fn under_a_users_launcher_one_rank_speaks() {
    let project = Project::new(SQUARES);
    for line in ["run main.scl --json --save xs=xs.mtx", "run main.scl --json --place 3xcpu:1"] {
        let ended = under_mpirun(&project, line);
        let result = ended.json().unwrap();
        assert_eq!(result["outputs"]["total"], 30);
        assert!(result["chosen"].as_str().unwrap().starts_with("3x"));
        assert_eq!(ended.err.matches("length 5").count(), 1);
    }
    assert!(fs::read_to_string(project.0.path().join("xs.mtx")).unwrap().ends_with("9\n16\n"));
}

#[test]
fn under_a_users_launcher_an_error_appears_once() {
    let project = Project::new(SQUARES);
    assert_fails(&under_mpirun(&project, "run absent.scl"), 1, "absent.scl");
    assert_fails(&under_mpirun(&project, "run main.scl --load n=absent.npy"), 1, "absent.npy");
    assert_fails(&under_mpirun(&project, "run main.scl --save xs=absent/xs.npy"), 1, "absent/xs.npy");
    assert_fails(&under_mpirun(&project, "run main.scl --place 2xcpu:1"), 2, "started 3");
}

#[test]
fn more_ranks_than_rows_solve_a_loaded_system() {
    let project = Project::cg();
    project.write("A.mtx", "%%MatrixMarket matrix array real symmetric\n2 2\n2\n-1\n2\n");
    let ended = project.spp("run main.scl --place 5xcpu:1 --load A=A.mtx --save x=x.mtx");
    assert_eq!(ended.out, "x = [1.0, 1.0]\niterations = 1\nresidual = 0.0\n", "{ended:?}");
    assert!(fs::read_to_string(project.0.path().join("x.mtx")).unwrap().ends_with("2 1\n1.0\n1.0\n"));
}

#[test]
fn a_file_that_one_rank_lacks_or_has_another_version_of_ends_all() {
    let project = Project::new(SQUARES);
    fs::create_dir(project.path("other")).unwrap();
    let line = "-np 1 spp run main.scl --place cpu:1 : -np 1 -wdir other spp run main.scl --place cpu:1";
    assert_fails(&Ended::of(&mut mpirun(&project, line)), 1, "cannot read main.scl");
    project.write("other/main.scl", "output total = sum(iota(5)) + sum(scan(iota(9), 0, add));");
    assert_fails(&Ended::of(&mut mpirun(&project, line)), 1, "rank 1 has read another program");
    assert_no_process_is_left(&project);
}

#[test]
fn tasks_that_mpi_does_not_join_are_refused_once_and_write_nothing() {
    let project = Project::new(SQUARES);
    for (count, number) in [("PMI_SIZE", "PMI_RANK"), ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID")] {
        let task = |task: &str| {
            let mut command = project.command("run main.scl --place cpu:1 --save xs=xs.npy");
            Ended::of(command.envs([(count, "4"), (number, task), ("OMPI_MCA_ess_singleton_isolated", "1")]))
        };
        assert_fails(&task("0"), 1, &format!("started 4 tasks ({count}), but the MPI library counts 1"));
        let other = task("3");
        assert_eq!((other.status, other.err.as_str()), (Some(1), ""));
    }
    assert!(!project.path("xs.npy").exists());
}

#[test]
fn tasks_that_only_pmix_numbers_make_one_run() {
    let line = "-np 2 env -u OMPI_COMM_WORLD_SIZE -u OMPI_COMM_WORLD_RANK spp run main.scl --place cpu:1";
    let ended = Ended::of(&mut mpirun(&Project::new(SQUARES), line));
    assert_eq!(ended.out.matches("total = 30").count(), 1, "{ended:?}");
}

#[test]
fn a_command_in_the_shell_of_a_step_of_several_tasks_runs_by_itself() {
    let project = Project::new(SQUARES);
    for place in ["cpu:1", "2xcpu:1"] {
        let mut command = project.command(&format!("run main.scl --place {place}"));
        let ended = Ended::of(command.envs([
            ("SLURM_STEP_NUM_TASKS", "4"),
            ("SLURM_PROCID", "0"),
            ("SLURM_PTY_PORT", "1"),
        ]));
        assert!(ended.out.contains("total = 30"), "{ended:?}");
    }
}

#[test]
fn a_farm_runs_and_a_fault_is_told_once_where_mpi_offers_no_shared_window() {
    let project =
        Project::new("input n: int = 0;\noutput total = sum(farm(iota(100), |i| i / (1 - n * i)));");
    let run = |line| Ended::of(project.command(line).env("OMPI_MCA_osc", "^sm"));
    let ended = run("run main.scl --place 3xcpu:1");
    assert_eq!(ended.out, "total = 4950\n", "{ended:?}");
    assert_fails(&run("run main.scl --place 3xcpu:1 --set n=1"), 1, "divided by zero");
}

#[test]
fn an_error_of_mpi_is_told_in_its_words_and_no_status_is_taken_for_a_signal() {
    let project = Project::new(SQUARES);
    let mut command = project.command("run main.scl --place 2xcpu:1");
    let ended = Ended::of(command.env("SPP_MPIRUN", project.script("launcher", "exit 17")));
    assert_fails(&ended, 1, "ended with exit status: 17");

    let broken = "#include <mpi.h>
        int MPI_Isend(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm all, MPI_Request *sent) {
            return PMPI_Isend(data, count, type, 99, tag, all, sent);
        }";
    project.write("broken.c", broken);
    let words = "-shared -fPIC broken.c -o broken.so".split(' ');
    assert!(Command::new("mpicc").args(words).current_dir(project.0.path()).status().unwrap().success());
    let mut command = project.command("run main.scl --place 2xcpu:1");
    let ended = Ended::of(command.env("SPP_MPIRUN", "mpirun -x LD_PRELOAD=./broken.so"));
    assert_fails(&ended, 1, "the MPI library failed: MPI_ERR_RANK");
}

#[test]
fn in_an_allocation_ranks_are_spread_evenly_and_told_the_cache_folder() {
    let project = Project::new(SQUARES);
    let launcher = project.script("launcher", "echo \"$@\" > arguments; exit 1");
    let mut command = project.command("run main.scl --place 6xcpu:1");
    command.env("SLURM_JOB_NUM_NODES", "2").env("SPP_MPIRUN", &launcher);
    assert_fails(&Ended::of(&mut command), 1, "launcher` ended with exit status: 1");
    let arguments = fs::read_to_string(project.path("arguments")).unwrap();
    assert!(
        ["-x SPP_HOME", "ppr:3:node", "-n 6"].iter().all(|words| arguments.contains(words)),
        "{arguments}"
    );
}

#[test]
fn the_ranks_of_a_node_take_its_devices_in_turn() {
    let project = Project::new(SQUARES);
    for (place, expected) in [("3xopencl", [2, 1]), ("2xopencl:1", [0, 2])] {
        let mut command = project.command(&format!("run main.scl --place {place} --trace trace.json"));
        let ended = Ended::of(command.env("POCL_DEVICES", "pthread pthread"));
        assert!(ended.out.contains("total = 30"), "{ended:?}");
        let trace = fs::read_to_string(project.path("trace.json")).unwrap();
        assert_eq!(["\"opencl:0\"", "\"opencl:1\""].map(|track| trace.matches(track).count()), expected);
    }
}

#[test]
fn ranks_that_share_a_cache_compile_each_kernel_once() {
    let project = Project::new(SQUARES);
    let compiler = project
        .script("counted", r#"case "$*" in *steps.c*) cksum steps.c >> "$0.log";; esac; exec cc "$@""#);
    let mut command = project.command("run main.scl --place 4xcpu:1");
    assert!(Ended::of(command.env("CC", compiler)).out.contains("total = 30"));
    let log = fs::read_to_string(project.path("counted.log")).unwrap();
    assert!(log.lines().all(|line| log.matches(line).count() == 1), "{log}");
}

/// `line` goes to a shell on the first of two simulated hosts, with the built command as `$0`.
fn on_two_hosts(project: &Project, line: &str) -> Ended {
    let mut command = support::limited(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/two-hosts"));
    command.args(["sh", "-c", line, env!("CARGO_BIN_EXE_spp")]).current_dir(project.0.path());
    Ended::of(command.env("RATE", "2gbit"))
}

#[test]
fn ranks_on_two_hosts_compute_and_fail_together() {
    let project = Project::new(SQUARES);
    let ended = on_two_hosts(&project, "$0 run main.scl --place 4xcpu:1");
    assert!(ended.out.contains("total = 30") && ended.err.matches("length 5").count() == 1, "{ended:?}");
    project.write("fault.scl", "output xs = tabulate(100, |i| 1 / (i - 99));");
    assert_fails(&on_two_hosts(&project, "$0 run fault.scl --place 2xcpu:1"), 1, "divided by zero");
    assert_no_process_is_left(&project);
}

#[test]
fn a_calibration_sends_its_messages_between_two_hosts() {
    let project = Project::new("");
    let ended =
        on_two_hosts(&project, "$0 calibrate --quick --budget 0.1 --out two.toml && grep wire /proc/net/dev");
    assert_eq!(ended.status, Some(0), "{ended:?}");
    let ranks = spp_perfmodel::Profile::load(&project.path("two.toml")).unwrap().ranks.unwrap();
    assert!(ranks.nodes == 2 && ranks.network.is_some(), "{ranks:?}");
    let received = ended.out.split_once("wire:").and_then(|(_, counts)| counts.split_whitespace().next());
    // The longest message has 16 MiB.
    assert!(received.unwrap().parse::<u64>().unwrap() > 16 << 20, "{ended:?}");
}
