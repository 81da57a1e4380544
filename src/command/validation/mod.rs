//! `spp validate`: runs built-in programs, and says how far the predictions were from their times. No figure of a
//! profile is fitted to them.

mod cases;
mod figures;
mod programs;
mod shown;
mod trials;

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;
use spp_perfmodel::calibrate::Timing;
use spp_perfmodel::{Predictor, Profile};

use super::execution::Order;
use super::{profiles, terminal, timing};
use crate::formats::Draft;
use crate::{Error, Placement, Runner, Script};
use cases::{Case, Record};
use figures::{Comparison, Report};
use programs::Program;
pub use trials::first_errors;

#[derive(Args)]
pub struct Validate {
    /// A program or a group to take; by default all
    #[arg(long, value_name = "NAME")]
    program: Vec<String>,
    /// A placement to take; by default threads, a device, both together and ranks
    #[arg(long, value_name = "SPEC", conflicts_with = "from")]
    place: Vec<Placement>,
    /// Time each case N times
    #[arg(long, value_name = "N", default_value = "5", conflicts_with = "from")]
    rounds: usize,
    /// Start no run after this time
    #[arg(long, value_name = "SECONDS", value_parser = timing::seconds, conflicts_with = "from")]
    budget: Option<f64>,
    /// Keep the timings in this JSON file; if it exists, go on from it
    #[arg(long, value_name = "FILE", conflicts_with = "from")]
    record: Option<PathBuf>,
    /// Run nothing, and price the timings of this record again
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// Predict with this profile, a file or a built-in one, in place of this machine's
    #[arg(long, value_name = "FILE|NAME")]
    machine: Option<PathBuf>,
    /// Print one JSON object, and nothing else, on standard output
    #[arg(long)]
    json: bool,
}

pub fn validate(runner: &Runner, options: &Validate, started: Instant) -> Result<(), Error> {
    timing::refuse_launcher(runner, "validate")?;
    let programs = programs::select(&options.program)?;
    let earlier = options.from.as_ref().or(options.record.as_ref().filter(|path| path.exists()));
    let mut record =
        earlier.map_or_else(|| Ok(Record::new(crate::machine::fingerprint())), |path| Record::load(path))?;
    Draft::check(&options.record)?;
    let profile = profiles::find(runner, options.machine.as_deref(), &[])?;
    let profile =
        profile.ok_or_else(|| Error::Usage("there is no profile here; pass `--machine FILE`".into()))?;
    profiles::tell_if_foreign(&profile, &record.machine);
    if options.from.is_none() {
        if record.machine != crate::machine::fingerprint() {
            return Err(Error::Usage("that record is of another machine; `--from` prices it again".into()));
        }
        let usual = cases::usual_placements(&profile);
        let placements = if options.place.is_empty() { &usual } else { &options.place };
        programs.iter().try_for_each(|&program| record.add(program, placements, &profile))?;
        let measured = measure(runner, &mut record, &programs, options, started);
        options.record.iter().try_for_each(|path| crate::formats::write_json(path, &record))?;
        measured?;
    }
    let report = compare(&record, &programs, &profile)?;
    terminal::show(&if options.json {
        format!("{}\n", serde_json::json!(report))
    } else {
        shown::text(&report)
    })
}

/// Goes over all cases in each round, so that a disturbance falls on one timing of many cases. Timings that are known
/// to be disturbed are taken again, in up to as many further rounds.
fn measure(
    runner: &Runner,
    record: &mut Record,
    programs: &[Program],
    options: &Validate,
    started: Instant,
) -> Result<(), Error> {
    let bar =
        terminal::progress_bar((record.cases.len() as u64).saturating_mul(options.rounds.max(1) as u64));
    for round in 0..options.rounds.saturating_mul(2).max(1) {
        for case in &mut record.cases {
            bar.inc((round < options.rounds.max(1)).into());
            let calm = case.timings.iter().filter(|timing| !timing.is_disturbed()).count();
            let is_due = case.timings.len() <= round && calm < options.rounds.max(1);
            let program = programs.iter().find(|program| program.name == case.program);
            let Some(program) = program.filter(|_| is_due) else { continue };
            if options.budget.is_some_and(|budget| started.elapsed().as_secs_f64() > budget) {
                return Ok(());
            }
            bar.set_message(format!("{} on {}", case.program, case.placement));
            let script = program.script(case.scale, case.trips)?;
            // Some kernels are compiled only once a run of its size, on such a team, has reached them.
            if round == 0 {
                time(runner, &program.script(case.scale, 2)?, case)?;
            }
            if options.rounds > 0 {
                let timing = time(runner, &script, case)?;
                case.timings.push(timing);
            }
        }
    }
    Ok(())
}

fn time(runner: &Runner, script: &Script, case: &Case) -> Result<Timing, Error> {
    let order = Order::new(case.placement.clone(), 1);
    timing::time(runner, (script.path(), script.text()), script.inputs().clone(), order)
}

fn compare(record: &Record, programs: &[Program], profile: &Profile) -> Result<Report, Error> {
    let (mut comparisons, mut slowest_search) = (Vec::new(), 0.0f64);
    for program in programs {
        let own = record.cases.iter().filter(|case| case.program == program.name && !case.timings.is_empty());
        let mut own: Vec<&Case> = own.collect();
        own.sort_by_key(|case| (case.scale, std::cmp::Reverse(case.trips)));
        for problem in own.chunk_by(|a, b| (a.scale, a.trips) == (b.scale, b.trips)) {
            let started = Instant::now();
            let plan = program.script(problem[0].scale, problem[0].trips)?.plan()?;
            let mut predictor = Predictor::new(&plan, &[], profile);
            predictor.candidates();
            slowest_search = slowest_search.max(started.elapsed().as_secs_f64());
            for case in problem {
                let price = predictor.predict(&case.placement, None).map_err(Error::machine)?;
                comparisons.push(Comparison::new(program.group, case, &price));
            }
        }
    }
    Ok(Report::new(comparisons, slowest_search, time_what_if()?))
}

/// The seconds from the text of a problem with eight thousand million unknowns to its ranking on the cluster.
fn time_what_if() -> Result<f64, Error> {
    let started = Instant::now();
    let cluster = Profile::named("cluster").expect("bug in spp: the cluster is not built in");
    let cg = programs::select(&["cg".into()])?[0];
    Predictor::new(&*cg.with(&[("A", "poisson3d(2000)"), ("trips", "1000")])?.plan()?, &[], &cluster)
        .candidates();
    Ok(started.elapsed().as_secs_f64())
}
