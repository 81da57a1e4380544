//! No file that a command writes takes the place of another.

use std::os::unix::fs::symlink;

use super::{Ended, Project, assert_fails, fs};

const TWO: &str = "output y = [1.0];\noutput z = [2.0];";

#[test]
fn two_names_of_one_file_are_refused_before_the_run() {
    let project = Project::new(TWO);
    symlink("o.npy", project.path("link.npy")).unwrap();
    symlink("o.npy", project.path("link.json")).unwrap();
    symlink("link.npy", project.path("link.html")).unwrap();
    symlink(".", project.path("here")).unwrap();
    for other in [
        "--save z=./o.npy",
        "--save z=link.npy",
        "--save z=here/o.npy",
        "--trace link.json",
        "--report link.html",
    ] {
        let ended = project.spp(&format!("run main.scl --place cpu:1 --save y=o.npy {other}"));
        assert_fails(&ended, 2, "would be saved twice, as it is the same file as o.npy");
    }
    assert!(!project.path("o.npy").exists());
    assert_fails(&project.spp("calibrate --out p --record ./p"), 2, "saved twice");
}

#[test]
fn the_file_that_standard_output_goes_to_is_not_replaced() {
    let project = Project::new(TWO);
    let mut command = project.command("run main.scl --place cpu:1 --json --trace out.json");
    let ended = Ended::of(command.stdout(fs::File::create(project.path("out.json")).unwrap()));
    assert_fails(&ended, 2, "the same file as standard output");
}

#[test]
fn a_link_to_a_file_that_is_not_there_yet_is_followed() {
    let project = Project::new(TWO);
    symlink("y.mtx", project.path("link.mtx")).unwrap();
    project.json("run main.scl --place cpu:1 --save y=link.mtx");
    assert!(project.path("link.mtx").is_symlink() && project.path("y.mtx").is_file());
}
