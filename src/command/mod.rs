//! The subcommands. Under a launcher every rank comes through here, and one of them speaks.

mod arguments;
mod calibration;
mod checkpoints;
mod devices;
mod doc;
mod ending;
mod examples;
mod execution;
mod launching;
mod opening;
mod profiles;
mod progress;
mod ranking;
mod reasons;
mod record;
mod remembering;
mod reporting;
mod rewriting;
mod run;
mod sampling;
mod saving;
mod sbatch;
mod sharing;
mod solve;
mod steps;
mod subcommands;
mod sweep_values;
mod sweeping;
mod terminal;
mod timing;
mod tracing;
mod validation;

use std::ffi::OsString;
use std::time::Instant;

use clap::Parser;
use spp_perfmodel::Predictor;

use crate::{Error, Placement, Plan, Runner, Script};
use arguments::{Code, Explain};
use opening::{open, warned};
use subcommands::{Arguments, Command};

pub use launching::{EXECUTABLE, run_on_ranks};
pub use solve::{failure, program as solve_program};

/// Gives the exit status.
pub fn main(words: Vec<OsString>) -> u8 {
    let started = Instant::now();
    let status = crate::on_large_stack(|| {
        spp_executors::adopt_oclgrind().map_err(Error::machine)?;
        let arguments = Arguments::try_parse_from(words);
        if let Ok(Arguments { command: Command::Rank { folder } }) = &arguments {
            launching::serve(folder);
            return Ok(0);
        }
        let runner = ending::guarded_runner(|error| _ = report(error), true)?;
        // The message goes out while the ranks are still joined: a launcher ends them all once one has failed.
        Ok(match arguments {
            Ok(arguments) => dispatch(&runner, arguments.command, started).map_or_else(report, |()| 0),
            Err(usage) => {
                if runner.leads() {
                    terminal::usage(&usage);
                }
                usage.exit_code() as u8
            }
        })
    });
    let status = status.unwrap_or_else(report);
    ending::yield_to_signal();
    status
}

fn report(error: Error) -> u8 {
    ending::yield_to_signal();
    terminal::tell(&error.render(terminal::colour()));
    error.status()
}

fn dispatch(runner: &Runner, command: Command, started: Instant) -> Result<(), Error> {
    match command {
        Command::Run(options) => run::run(runner, &options, started),
        Command::Solve(options) => solve::solve(runner, &options, started),
        Command::Rank { .. } => unreachable!("a rank has its own runner"),
        _ if !runner.leads() => Ok(()),
        Command::Predict(options) => run::predict(runner, &options, started),
        Command::Report(options) => reporting::report(&options),
        Command::Doc { source } => terminal::show(&doc::listing(source.as_deref())?),
        Command::Calibrate(options) => calibration::calibrate(runner, &options),
        Command::Validate(options) => validation::validate(runner, &options, started),
        Command::Machine { name } => terminal::show(&profiles::shipped(name.as_deref())?),
        Command::Rewrite(options) => rewriting::rewrite(runner, &options),
        Command::Check(program) => rewriting::check(runner, &program),
        Command::Explain(options) => explain(runner, &options),
        Command::Completions { shell } => terminal::show(&subcommands::completions(shell)),
        Command::Lsp { .. } => crate::lsp::serve(),
        Command::Devices => terminal::show(&devices::listing()),
        Command::Example { name: None } => terminal::show(&examples::listing()),
        Command::Example { name: Some(name) } => terminal::show(examples::source(&name)?),
    }
}

/// Who does which task depends on sizes and speeds, so this needs the inputs and a profile.
fn teamwork(runner: &Runner, script: &Script, plan: &Plan, placement: &Placement) -> Result<String, Error> {
    let profile = if crate::explain::has_tasks(plan) { profiles::find(runner, None, &[])? } else { None };
    let Some(profile) = profile else { return Ok(String::new()) };
    let found = Predictor::new(plan, &script.load()?, &profile).teamwork(placement);
    Ok(found.map_or_else(|_| String::new(), |found| crate::explain::teamwork(plan, &found)))
}

fn explain(runner: &Runner, options: &Explain) -> Result<(), Error> {
    let script = open(runner, &options.program)?.reproducible(options.reproducible);
    let plan = script.plan()?;
    terminal::show(&match options.emit {
        None => crate::explain(&plan, &options.place) + &*teamwork(runner, &script, &plan, &options.place)?,
        Some(Code::Ir) => plan.program.to_string(),
        Some(Code::Kernel) => crate::explain::kernels(&plan, &options.place),
        Some(Code::C) => spp_executors::c_text(&plan),
        Some(Code::Opencl) => spp_executors::opencl_text(&plan),
    })
}
