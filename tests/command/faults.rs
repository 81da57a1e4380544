//! Signals, dying ranks, full disks, and broken caches and compilers. Each gives one message and leaves nothing
//! behind, or `spp` goes on by another way and says so.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::{Ended, Project, SQUARES, assert_fails, support};

const ENDLESS: &str = "\
let xs = fill(100, 1.0);
print(\"started\");
while sum(xs) > 0.0 { xs = rotate(xs, 1); }
output xs;
";

const PLACES: &[&str] = if cfg!(feature = "mpi") { &["cpu:2", "2xcpu:1"] } else { &["cpu:2"] };

/// A command with the project's own cache folder and temporary files.
fn apart(project: &Project, mut command: Command) -> Command {
    fs::create_dir_all(project.path("tmp")).unwrap();
    command.env("SPP_HOME", project.path("home")).env("TMPDIR", project.path("tmp"));
    command.current_dir(project.0.path());
    command
}

/// Runs a shell's `line` where the folder `disk` is a file system with these options. `$0` is the built command.
fn with_disk(project: &Project, options: &str, line: &str) -> Ended {
    let mut command = apart(project, support::limited("unshare"));
    let script = format!("mkdir -p disk && mount -t tmpfs -o {options} disk disk && {line}");
    Ended::of(command.args(["--map-root-user", "--mount", "sh", "-c", &script, env!("CARGO_BIN_EXE_spp")]))
}

/// Those that work in the project's folder, each with the words of its command line.
fn processes(project: &Project) -> Vec<(Pid, Vec<String>)> {
    let folder = project.0.path().canonicalize().unwrap();
    let describe = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        fs::read_link(entry.path().join("cwd")).ok().filter(|own| own.starts_with(&folder))?;
        Some((
            pid,
            fs::read_to_string(entry.path().join("cmdline")).ok()?.split('\0').map(Into::into).collect(),
        ))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(describe).collect()
}

/// The last of those whose first argument is `word`.
fn process(project: &Project, word: &str) -> Option<Pid> {
    processes(project)
        .into_iter()
        .rfind(|(_, words)| words.get(1).is_some_and(|own| own == word))
        .map(|found| found.0)
}

/// The limit only turns a hang into a failure.
fn eventually(mut holds: impl FnMut() -> bool) -> bool {
    let since = Instant::now();
    while since.elapsed() < Duration::from_secs(60) {
        if holds() {
            return true;
        }
        thread::sleep(Duration::from_millis(5));
    }
    false
}

#[track_caller]
pub fn assert_no_process_is_left(project: &Project) {
    if !eventually(|| processes(project).is_empty()) {
        let left = processes(project);
        left.iter().for_each(|&(pid, _)| _ = kill_process(pid, Signal::KILL));
        panic!("still running: {left:?}");
    }
}

fn has_scratch(folder: &Path) -> bool {
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.any(|entry| entry.file_name().to_string_lossy().starts_with(".spp") || has_scratch(&entry.path()))
}

struct Started<'a>(&'a Project, Child);

impl<'a> Started<'a> {
    fn new(project: &'a Project, command: Command) -> Started<'a> {
        Started(
            project,
            apart(project, command).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap(),
        )
    }

    fn looping(project: &'a Project, place: &str) -> Started<'a> {
        Started::new(project, project.command(&format!("run main.scl --place {place}"))).in_loop()
    }

    /// Once [`ENDLESS`] is in its loop.
    fn in_loop(mut self) -> Started<'a> {
        let mut line = String::new();
        BufReader::with_capacity(1, self.1.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "started\n");
        self
    }

    fn signal(&self, signal: Signal) {
        kill_process(process(self.0, "run").unwrap(), signal).unwrap();
    }

    /// The status, and the rest of standard error.
    fn ended(mut self) -> (Option<i32>, String) {
        assert_no_process_is_left(self.0);
        assert!(!has_scratch(self.0.0.path()));
        let mut said = String::new();
        self.1.stderr.take().unwrap().read_to_string(&mut said).unwrap();
        (self.1.wait().unwrap().code(), said)
    }
}

#[test]
fn ctrl_c_and_sigterm_end_every_process_with_one_message() {
    let project = Project::new(ENDLESS);
    for place in PLACES {
        let started = Started::looping(&project, place);
        // A terminal signals the whole group, which `timeout` leads.
        kill_process_group(Pid::from_child(&started.1), Signal::INT).unwrap();
        assert_eq!(started.ended(), (None, "Error: stopped by SIGINT\n".into()), "{place}");

        let started = Started::looping(&project, place);
        started.signal(Signal::TERM);
        assert_eq!(started.ended(), (None, "Error: stopped by SIGTERM\n".into()), "{place}");
    }
}

#[cfg(feature = "mpi")]
#[test]
fn ctrl_c_leaves_none_of_the_memory_that_ranks_share() {
    let project = Project::new(ENDLESS);
    let segments = project.path("segments");
    fs::create_dir(&segments).unwrap();
    // A test in the background inherits that Ctrl-C is ignored.
    let mut command = Command::new("env");
    command.args(["--default-signal", env!("CARGO_BIN_EXE_spp"), "run", "main.scl", "--place", "2xcpu:1"]);
    command.env("OMPI_MCA_btl_vader_backing_directory", &segments);
    // `timeout` would pass the signal on, which a terminal does not.
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    let started = Started::new(&project, command).in_loop();
    assert!(fs::read_dir(&segments).unwrap().count() > 0);
    kill_process_group(Pid::from_child(&started.1), Signal::INT).unwrap();
    assert_eq!(started.ended().1, "Error: stopped by SIGINT\n");
    assert_eq!(fs::read_dir(&segments).unwrap().count(), 0);
}

#[test]
fn a_signal_ends_a_compiler_and_what_that_started() {
    let project = Project::new(SQUARES);
    let mut command = project.command("run main.scl --place cpu:1");
    command.env("CC", project.script("slow", "trap '' TERM; sleep 987"));
    let started = Started::new(&project, command);
    assert!(eventually(|| process(&project, "987").is_some()));
    started.signal(Signal::TERM);
    assert_eq!(started.ended().1, "Error: stopped by SIGTERM\n");
}

#[test]
fn a_signal_during_a_save_leaves_the_old_file() {
    let project = Project::new("output xs = tabulate(20_000_000, |i| random(1, i));");
    project.write("xs.mtx.gz", "old");
    let started = Started::new(&project, project.command("run main.scl --place cpu:1 --save xs=xs.mtx.gz"));
    let is_draft =
        |entry: fs::DirEntry| fs::metadata(entry.path().join("draft")).is_ok_and(|file| file.len() > 0);
    assert!(eventually(|| fs::read_dir(project.0.path()).unwrap().flatten().any(is_draft)));
    started.signal(Signal::TERM);
    started.ended();
    assert_eq!(fs::read_to_string(project.path("xs.mtx.gz")).unwrap(), "old");
}

#[cfg(feature = "mpi")]
#[test]
fn ranks_do_not_outlive_a_killed_spp() {
    let project = Project::new(ENDLESS);
    let started = Started::looping(&project, "2xcpu:1");
    started.signal(Signal::KILL);
    started.ended();
}

#[cfg(feature = "mpi")]
#[test]
fn a_rank_that_is_killed_or_crashes_ends_the_others_with_one_message() {
    let project = Project::new(ENDLESS);
    for (signal, name) in [(Signal::KILL, "SIGKILL"), (Signal::ABORT, "SIGABRT")] {
        let started = Started::looping(&project, "3xcpu:1");
        kill_process(process(&project, "rank").unwrap(), signal).unwrap();
        let (status, said) = started.ended();
        assert!(status == Some(1) && said.lines().count() == 1 && said.contains(name), "{said}");
    }
}

#[test]
fn a_full_disk_leaves_the_old_file_and_no_part_of_the_new() {
    let project = Project::new("output xs = iota(100_000);");
    for place in PLACES {
        let run = format!("\"$0\" run main.scl --place {place} --save xs=disk/xs.npy");
        let ended = with_disk(
            &project,
            "size=64k",
            &format!("echo old > disk/xs.npy; {run} || ls -A disk; cat disk/*"),
        );
        assert_eq!(ended.out, "xs.npy\nold\n", "{ended:?}");
        assert!(
            ended.err.lines().count() == 1 && ended.err.contains("disk/xs.npy: No space left"),
            "{ended:?}"
        );
    }
    let limited =
        with_disk(&project, "size=9m", "ulimit -f 200; \"$0\" run main.scl --place cpu:2 --save xs=xs.npy");
    assert_fails(&limited, 1, "xs.npy: File too large");
    assert_fails(&with_disk(&project, "size=4k", "\"$0\" example cg > /dev/full"), 1, "No space left");
}

#[test]
fn a_full_or_read_only_cache_gives_way_to_a_private_folder() {
    let project = Project::new(SQUARES);
    for (options, place) in [("size=8k", PLACES[0]), ("ro", PLACES[PLACES.len() - 1])] {
        let ended =
            with_disk(&project, options, &format!("SPP_HOME=disk \"$0\" run main.scl --place {place}"));
        assert!(
            ended.out.contains("total = 30") && ended.err.matches("in its place").count() == 1,
            "{ended:?}"
        );
    }
    let shared =
        with_disk(&project, "ro", "chmod 777 tmp/spp-0; SPP_HOME=disk \"$0\" run main.scl --place cpu:1");
    assert_fails(&shared, 1, "not yours alone; set SPP_HOME");
}

#[test]
fn a_prediction_keeps_to_the_memory_of_its_control_group() {
    let project = Project::new("input n: int = 50_000_000;\noutput xs = iota(n);");
    let line = "predict main.scl --place cpu:1";
    assert!(!project.spp(line).out.contains("does not fit"));
    let limit = "mount -t tmpfs none /sys/fs/cgroup && mkdir /sys/fs/cgroup/memory && \
        echo 200000000 | tee /sys/fs/cgroup/memory.max > /sys/fs/cgroup/memory/memory.limit_in_bytes";
    let mut command = support::limited("unshare");
    let script = format!("{limit} && \"$0\" {line}");
    command.args(["--map-root-user", "--mount", "sh", "-c", &script, env!("CARGO_BIN_EXE_spp")]);
    let ended = Ended::of(command.current_dir(project.0.path()));
    assert!(ended.out.contains("does not fit"), "{ended:?}");
}

#[test]
fn a_cache_survives_damage_and_concurrent_writers() {
    let project = Project::new(SQUARES);
    let compiler =
        project.script("counted", r#"case "$*" in *steps.c*) echo >> "$0.log";; esac; exec cc "$@""#);
    let run = || {
        let ended =
            Ended::of(apart(&project, project.command("run main.scl --place cpu:2")).env("CC", &compiler));
        assert!(ended.out.contains("total = 30"), "{ended:?}");
    };
    let builds = || fs::read_to_string(project.path("counted.log")).unwrap().lines().count();
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(run)));
    let entries: Vec<_> = fs::read_dir(project.path("home/native")).unwrap().flatten().collect();
    assert_eq!(builds(), entries.len());
    entries.iter().for_each(|entry| fs::write(entry.path(), "\x7fELF").unwrap());
    run();
    assert_eq!(builds(), 2 * entries.len());
}

#[test]
fn a_missing_compiler_is_named_once_and_the_interpreter_needs_none() {
    let project = Project::new(SQUARES);
    let run = |line: &str| Ended::of(apart(&project, project.command(line)).env("CC", "no-such-cc"));
    for place in PLACES {
        assert_fails(&run(&format!("run main.scl --place {place}")), 1, "`no-such-cc` was not found");
    }
    assert!(run("run main.scl --place reference").out.contains("total = 30"));

    let first = run("run main.scl");
    assert_fails(&first, 1, "`no-such-cc` was not found");
    assert_eq!(first.err.matches("Error").count(), 1, "{first:?}");
}

#[test]
fn a_damaged_profile_is_set_aside_and_the_machine_measured_again() {
    let project = Project::new(SQUARES);
    let run = |line: &str| Ended::of(apart(&project, project.command(line)).env("CC", "no-such-cc"));
    let missing = run("calibrate --check").err;
    let profile = Path::new(missing.split([' ', ':']).find(|word| word.ends_with(".toml")).unwrap());
    fs::write(profile, "format = ").unwrap();
    let ended = run("predict main.scl");
    assert!(ended.err.contains("not a usable profile") && ended.err.contains("Measuring"), "{ended:?}");
    assert_eq!(fs::read_to_string(profile.with_extension("damaged")).unwrap(), "format = ");
}
