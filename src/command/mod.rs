//! The subcommands. Exit status is 0, 1 for a fault in the program, its data or the machine, or 2 for a wrong call.

mod arguments;
mod examples;
mod run;
mod saving;
mod terminal;

use std::process::ExitCode;

use clap::Parser;
use spp::{Error, Script};

use arguments::{Arguments, Command, Program};

pub fn main() -> ExitCode {
    let command = Arguments::parse().command;
    match spp::on_large_stack(|| dispatch(command)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::tell(&error.render(terminal::colour()));
            ExitCode::from(if matches!(error, Error::Usage(_)) { 2 } else { 1 })
        }
    }
}

fn dispatch(command: Command) -> Result<(), Error> {
    match command {
        Command::Run(options) => run::run(&options),
        Command::Check(program) => open(&program).map(drop),
        Command::Example { name: None } => terminal::show(&examples::listing()),
        Command::Example { name: Some(name) } => terminal::show(examples::source(&name)?),
    }
}

fn open(program: &Program) -> Result<Script, Error> {
    let script = Script::open(&program.file, program.inputs())?;
    terminal::tell(&script.warnings(terminal::colour()));
    Ok(script)
}
