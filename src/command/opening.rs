//! Opens the program that the command line names.

use super::arguments::Program;
use super::terminal;
use crate::{Error, Runner, Script};

pub(super) fn open(runner: &Runner, program: &Program) -> Result<Script, Error> {
    Ok(warned(runner, Script::open(&program.file, program.inputs())?))
}

pub(super) fn warned(runner: &Runner, script: Script) -> Script {
    if runner.leads() {
        terminal::tell(&script.warnings(terminal::colour()));
    }
    script
}
