//! `--sweep`: predicts or runs a program for each value of one input, and joins the results. Every value is checked
//! before any is run.

use std::time::Instant;

use crate::{Error, Runner, Script};
use scl_lang::data::Data;
use spp_perfmodel::{Profile, cost};
use spp_reports::SavedResult;
use spp_reports::sweep::{self, Basis, Point, Sweep};

use super::arguments::{Choice, Program, Running};
use super::record::Record;
use super::run::Problem;
use super::sweep_values::{Pattern, Values};
use super::{profiles, terminal};

/// The predictions that narrowing down the crossovers may add.
const MOST_PROBES: usize = 24;

pub fn predict(
    runner: &Runner,
    (program, values): (&Program, &Values),
    choice: &Choice,
    started: Instant,
) -> Result<(), Error> {
    let (study, problems) = Study::open(runner, program, values, choice)?;
    let profile = profiles::find(runner, choice.machine.as_deref(), &choice.place)?;
    let records = problems
        .iter()
        .map(|problem| problem.predict(profile.as_ref(), choice.sample.or(Some(0.0)), started));
    let mut record = study
        .join(records.collect::<Result<_, _>>()?, |points| study.probes(points, profile.as_ref(), started));
    if let Some(sweep) = record.result.sweep.as_ref().filter(|_| !choice.json) {
        let assumptions = sweep.assumptions().into_iter().map(|sentence| format!("{sentence}\n"));
        terminal::show(&[sweep.text(), assumptions.collect()].concat())?;
        profile.iter().filter(|_| choice.place.is_empty()).for_each(profiles::tell_flaws);
    }
    record.deliver(choice, None, started)
}

pub fn run(
    runner: &Runner,
    (program, values): (&Program, &Values),
    options: &Running,
    started: Instant,
) -> Result<(), Error> {
    let choice = &options.choice;
    runner.on_leader(|| Record::check_destinations(choice, options.logs(), &[]))?;
    let (study, problems) = runner.together(Study::open(runner, program, values, choice))?;
    let profile =
        runner.on_leader(|| profiles::find(runner, choice.machine.as_deref(), &choice.place))?.flatten();
    // With `--json` the values are progress; otherwise they are the headings of what each run prints.
    let say = |text: &str| {
        if !choice.json {
            return terminal::show(text);
        }
        terminal::tell(text);
        Ok(())
    };
    let mut records = Vec::new();
    for (problem, value) in problems.into_iter().zip(&values.expressions) {
        runner.on_leader(|| say(&format!("── {} = {value}\n", values.input)))?;
        records.extend(problem.isolated(profile.as_ref())?.run(profile.as_ref(), options, &[], started)?);
        runner.on_leader(|| terminal::show(if choice.json { "" } else { "\n" }))?;
    }
    let finish = || {
        // Predictions between the values would lack the timings that those at the values have.
        let mut record = study.join(records, |_| Vec::new());
        if let Some(sweep) = record.result.sweep.as_ref().filter(|_| !choice.json) {
            terminal::show(&sweep.text())?;
        }
        record.deliver(choice, options.trace.as_deref(), started)
    };
    runner.on_leader(finish).map(drop)
}

/// What the problems of one sweep share.
struct Study<'a> {
    runner: &'a Runner,
    choice: &'a Choice,
    values: &'a Values,
    /// With the first value.
    script: Script,
    loaded: Vec<Data>,
    axis: Axis<'a>,
    sizes: Vec<f64>,
}

/// How a value gets its size. The first way that tells all values apart is taken.
enum Axis<'a> {
    /// The number itself, or the length of an array; with what that is called.
    Evaluated(String),
    Literal(Pattern<'a>),
    Position,
}

impl<'a> Study<'a> {
    fn open(
        runner: &'a Runner,
        program: &Program,
        values: &'a Values,
        choice: &'a Choice,
    ) -> Result<(Study<'a>, Vec<Problem<'a>>), Error> {
        if choice.place.iter().any(|place| place.placement.is_none()) {
            return Err(Error::Usage("`reference` is not timed, so it cannot be swept".into()));
        }
        let mut inputs = crate::Inputs { memory: choice.memory, ..program.inputs() };
        inputs.set.push((values.input.clone(), values.expressions[0].clone()));
        let script = super::warned(runner, Script::open(&program.file, inputs)?);
        let scripts = values.expressions.iter().map(|value| script.with(&values.input, value));
        let scripts: Vec<Script> = scripts.collect::<Result<_, _>>()?;
        let (axis, sizes) = Axis::choose(values, &scripts);
        runner.limit(&script)?;
        let loaded = script.load()?;
        let problems = scripts.into_iter().map(|script| Problem::new(runner, script, loaded.clone(), choice));
        let problems = problems.collect::<Result<_, _>>()?;
        Ok((Study { runner, choice, values, script, loaded, axis, sizes }, problems))
    }

    /// The record of the last value, with the sweep and every value's timelines.
    fn join(&self, records: Vec<Record>, probes: impl FnOnce(&[Point]) -> Vec<Point>) -> Record {
        let (mut series, mut points, mut timelines) = (Vec::new(), Vec::new(), Vec::new());
        let last = records.last().expect("bug in spp: a sweep has no value").result.clone();
        for ((mut record, value), &size) in records.into_iter().zip(&self.values.expressions).zip(&self.sizes)
        {
            series.extend(record.series.iter().map(|series| (series.order, series.name.clone())));
            let named = |(place, ranks)| (format!("{} = {value} on {place}", self.values.input), ranks);
            timelines.extend(record.timelines.drain(..).map(named));
            points.push(point(record, value.clone(), size));
        }
        series.sort();
        series.dedup();
        let (series, probes) = (series.into_iter().map(|(_, name)| name).collect(), probes(&points));
        let sweep = Sweep::new(self.values.input.clone(), self.axis.name(), series, points, &probes);
        Record { result: SavedResult { sweep: Some(sweep), ..last }, series: Vec::new(), timelines }
    }

    /// Bisects wherever the winner changes between values that differ in one whole number.
    fn probes(&self, points: &[Point], profile: Option<&Profile>, started: Instant) -> Vec<Point> {
        let probe = |[before, after]: [&Point; 2]| {
            let value = Pattern::middle([&before.value, &after.value])?;
            // A value that the user did not ask for may be one that the program refuses.
            let script = self.script.with(&self.values.input, &value).ok()?;
            let size = self.axis.size(&self.values.input, &script, &value)?;
            let problem = Problem::new(self.runner, script, self.loaded.clone(), self.choice).ok()?;
            let probe = point(problem.predict(profile, Some(0.0), started).ok()?, value, size);
            (before.size < size && size < after.size && probe.places.values().any(Option::is_some))
                .then_some(probe)
        };
        let mut probes = Vec::new();
        while probes.len() < MOST_PROBES {
            let changes = sweep::changes(points.iter().chain(&probes), Basis::Predicted);
            let more: Vec<Point> = changes.into_iter().filter_map(probe).collect();
            if more.is_empty() {
                break;
            }
            probes.extend(more);
        }
        probes
    }
}

impl<'a> Axis<'a> {
    fn choose(values: &'a Values, scripts: &[Script]) -> (Axis<'a>, Vec<f64>) {
        let texts: Vec<&str> = values.expressions.iter().map(String::as_str).collect();
        let evaluated = cost::input_size(&scripts[0].program, &scripts[0].sources, &values.input)
            .map(|(name, _)| Axis::Evaluated(name));
        let measure = |axis: Axis<'a>| {
            let sizes =
                scripts.iter().zip(&texts).map(|(script, text)| axis.size(&values.input, script, text));
            let sizes: Vec<f64> = sizes.collect::<Option<_>>()?;
            (1..sizes.len()).all(|k| !sizes[..k].contains(&sizes[k])).then_some((axis, sizes))
        };
        let mut axes = evaluated.into_iter().chain(Pattern::of(&texts).map(Axis::Literal));
        axes.find_map(measure)
            .unwrap_or_else(|| (Axis::Position, (1..=texts.len()).map(|k| k as f64).collect()))
    }

    fn size(&self, input: &str, script: &Script, value: &str) -> Option<f64> {
        match self {
            Axis::Evaluated(_) => {
                cost::input_size(&script.program, &script.sources, input).map(|(_, size)| size)
            }
            Axis::Literal(pattern) => pattern.number(value),
            Axis::Position => None,
        }
    }

    fn name(&self) -> Option<String> {
        match self {
            Axis::Evaluated(name) => Some(name.clone()),
            Axis::Literal(pattern) => Some(pattern.name()),
            Axis::Position => None,
        }
    }
}

fn point(record: Record, value: String, size: f64) -> Point {
    let places = record.series.into_iter().map(|series| (series.name, series.place)).collect();
    Point { value, size, places, result: SavedResult { source: None, ..record.result } }
}
