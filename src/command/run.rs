//! `spp run` and `spp predict`. Under a launcher the leading rank chooses, and all ranks run what it chose.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use crate::{Error, Placement, Plan, Runner, Script, formats};
use scl_lang::data::Data;
use scl_lang::source::FileId;
use serde_json::{Map, Value};
use spp_executors::Checkpoints;
use spp_perfmodel::{Forecast, Profile};
use spp_reports::{SavedResult, Source, text};

use super::arguments::{Choice, Place, Predict, Run, Running};
use super::execution::{Execution, Order, Outputs, execute};
use super::launching::{Job, launch};
use super::opening::open_within;
use super::progress::Watch;
use super::ranking::{Contender, Ranking, phases};
use super::record::{Record, Series};
use super::remembering::remember;
use super::sampling::{Allowance, PATIENCE};
use super::saving::Destinations;
use super::sharing::{self, Shared};
use super::{checkpoints, profiles, rewriting, sbatch, sweeping, terminal};

pub fn predict(runner: &Runner, options: &Predict, started: Instant) -> Result<(), Error> {
    let choice = &options.choice;
    match &options.sweep {
        Some(values) => {
            Record::check_destinations(choice, None, &[])?;
            sweeping::predict(runner, (&options.program, values), choice, started)
        }
        None => predict_script(
            runner,
            open_within(runner, &options.program, choice)?,
            (choice, options.sbatch),
            started,
        ),
    }
}

pub fn predict_script(
    runner: &Runner,
    script: Script,
    (choice, as_job): (&Choice, bool),
    started: Instant,
) -> Result<(), Error> {
    Record::check_destinations(choice, None, &[])?;
    let problem = Problem::load(runner, script, choice, false)?;
    let profile = profiles::find(runner, choice.machine.as_deref(), &choice.place)?;
    if as_job {
        let ranking = problem.ranked(profile.as_ref(), choice.sample)?;
        let Contender { placement, prediction: Some(prediction), .. } = &ranking.contenders[0] else {
            unreachable!("bug in spp: a ranking lacks a prediction")
        };
        ranking
            .result(started, false)
            .assumptions
            .iter()
            .for_each(|line| terminal::tell(&format!("{line}\n")));
        return terminal::show(&sbatch::script(
            &problem.script,
            choice,
            (placement, prediction),
            problem.loading,
        )?);
    }
    let mut record = problem.predict(profile.as_ref(), choice.sample, started)?;
    if !choice.json {
        show_ranking(&record.result, choice, profile.as_ref())?;
    }
    record.deliver(choice, None, started)
}

pub fn run(runner: &Runner, options: &Run, started: Instant) -> Result<(), Error> {
    if let Some(values) = &options.sweep {
        return sweeping::run(runner, (&options.program, values), &options.running, started);
    }
    let script = runner.together(open_within(runner, &options.program, &options.running.choice))?;
    let script = if options.rewrite { rewriting::fastest(runner, script, options)? } else { script };
    run_script(runner, script, &options.running, &options.save, started).map(drop)
}

/// Runs, saves and shows. The leading rank also gets the outputs.
pub fn run_script(
    runner: &Runner,
    script: Script,
    options: &Running,
    save: &[(String, PathBuf)],
    started: Instant,
) -> Result<Option<Map<String, Value>>, Error> {
    let (choice, trace) = (&options.choice, options.trace.as_deref());
    runner.on_leader(|| {
        Destinations::check(&script, save).and(Record::check_destinations(choice, options.logs(), save))
    })?;
    if let [Place { placement: None, typed }] = &choice.place[..] {
        let script = script.reproducible(choice.reproducible);
        return runner.on_leader(|| interpret(runner, &script, (options, typed), save, started));
    }
    let has_ranks = |place: &Place| place.placement.as_ref().is_some_and(|own| own.ranks > 1);
    let on_ranks = runner.launched_ranks().map_or(choice.place.iter().any(has_ranks), |ranks| ranks > 1);
    runner.together(runner.limit(&script))?;
    let script = script.resumable(options.checkpoint.is_some());
    let mut problem = runner.together(Problem::load(runner, script, choice, on_ranks))?;
    if let Some(folder) = &options.checkpoint {
        let own = || checkpoints::of(&problem.script, &problem.plan, &problem.loaded, folder, options.every);
        problem.checkpoints = runner.share(runner.on_leader(own)?);
    }
    let priced = choice.place.len() != 1 || options.shows_predictions() || choice.machine.is_some();
    let priced = priced || !spp_placement::choices::of(&problem.plan).is_empty();
    let find =
        || if priced { profiles::find(runner, choice.machine.as_deref(), &choice.place) } else { Ok(None) };
    let profile = runner.on_leader(find)?.flatten();
    let record = problem.run(profile.as_ref(), options, save, started)?;
    let deliver = |mut record: Record| record.deliver(choice, trace, started).map(|()| record.result.outputs);
    let outputs = runner.together(record.map(deliver).transpose())?;
    problem.checkpoints.iter().filter(|_| runner.leads()).for_each(Checkpoints::remove);
    Ok(outputs)
}

/// A script that is ready to be priced and run.
pub struct Problem<'a> {
    runner: &'a Runner,
    choice: &'a Choice,
    script: Script,
    plan: Arc<Plan>,
    loaded: Vec<Data>,
    /// The seconds that those took.
    loading: f64,
    shared: OnceCell<Option<Shared>>,
    checkpoints: Option<Checkpoints>,
    isolated: bool,
}

impl<'a> Problem<'a> {
    fn load(runner: &'a Runner, script: Script, choice: &'a Choice, on_ranks: bool) -> Result<Self, Error> {
        let since = Instant::now();
        runner.limit(&script)?;
        let (loaded, shared) =
            if on_ranks { sharing::load(runner, &script)? } else { (script.load()?, None) };
        let shared = if on_ranks { shared.into() } else { OnceCell::new() };
        let loading = since.elapsed().as_secs_f64();
        Ok(Problem { loading, shared, ..Problem::new(runner, script, loaded, choice)? })
    }

    /// `loaded` is what [`Script::load`] gave.
    pub fn new(
        runner: &'a Runner,
        script: Script,
        loaded: Vec<Data>,
        choice: &'a Choice,
    ) -> Result<Self, Error> {
        let script = script.reproducible(choice.reproducible);
        let (plan, (loading, shared, checkpoints, isolated)) = (script.plan()?, Default::default());
        let problem =
            Problem { runner, choice, plan, loaded, script, loading, shared, checkpoints, isolated };
        problem.given().map(|_| problem)
    }

    /// Compiles the kernels of every candidate. Each run then has a process of its own, unless a launcher started
    /// this one, so that its start-up does not depend on the runs before it.
    pub fn isolated(self, profile: Option<&Profile>) -> Result<Self, Error> {
        self.runner.on_leader(|| {
            for contender in self.rank(profile)?.contenders {
                // A candidate that cannot start is no error unless it is run, and that run reports it.
                let _ = self.runner.compile(&self.plan, &contender.placement);
            }
            Ok(())
        })?;
        Ok(Problem { isolated: true, ..self })
    }

    /// `sample` is the most time for pilots, if that is not to be the usual.
    pub fn predict(
        &self,
        profile: Option<&Profile>,
        sample: Option<f64>,
        started: Instant,
    ) -> Result<Record, Error> {
        Ok(self.record(&mut self.ranked(profile, sample)?, false, started))
    }

    fn ranked<'p>(&'p self, profile: Option<&'p Profile>, sample: Option<f64>) -> Result<Ranking<'p>, Error> {
        let mut ranking = self.rank(profile)?;
        require_predictions(&ranking, profile)?;
        self.sample(&mut ranking, Allowance { patience: PATIENCE, ..self.allowance(sample, true) });
        ranking.add_sensitivities();
        Ok(ranking)
    }

    /// Runs and saves, and shows all but JSON. The leading rank gets the record.
    pub fn run(
        &self,
        profile: Option<&Profile>,
        options: &Running,
        save: &[(String, PathBuf)],
        started: Instant,
    ) -> Result<Option<Record>, Error> {
        let (choice, mut ranking) = (self.choice, self.rank(profile)?);
        let shows_ranking = options.compares() || choice.keeps_result();
        self.runner.on_leader(|| {
            if options.compares() || choice.place.len() > 1 {
                require_predictions(&ranking, profile)?;
            }
            self.sample(&mut ranking, self.allowance(choice.sample, options.shows_predictions()));
            if shows_ranking {
                ranking.add_sensitivities();
            }
            if options.compares() && !choice.json {
                show_ranking(&ranking.result(started, false), choice, profile)?;
                terminal::show("\n")?;
            }
            Ok(())
        })?;
        if let Err(error) = self.run_contenders(&mut ranking, options, save) {
            ranking = self.without_devices(&ranking, profile, error)?;
            if shows_ranking && self.runner.leads() {
                ranking.add_sensitivities();
            }
            self.run_contenders(&mut ranking, options, save)?;
        }
        self.runner.on_leader(|| {
            if shows_ranking {
                ranking.reprice();
            }
            // Repeats find their memory warm, and a trace, checkpoints and paging slow a run down.
            let is_plain = options.trace.is_none() && options.checkpoint.is_none() && choice.memory.is_none();
            if options.repeat.get() == 1 && is_plain && !spp_executors::under_oclgrind() {
                remember(self.runner, (&self.plan, &self.loaded), &mut ranking);
            }
            if !choice.json {
                show_run(&ranking, options, started)?;
            }
            Ok(self.record(&mut ranking, options.measure, started))
        })
    }

    fn allowance(&self, seconds: Option<f64>, is_shown: bool) -> Allowance {
        Allowance { seconds, loading: self.loading, is_shown, patience: 0.0 }
    }

    /// Improves `ranking` by what pilots measure. One that fails leaves it as it was.
    fn sample(&self, ranking: &mut Ranking, mut allowance: Allowance) {
        const MOST_PILOTS: usize = 3;
        // A pilot reads the files again, which a pipe does not allow.
        let has_pipe = self.script.inputs().load.iter().any(|(_, path)| !formats::file_of(path).is_file());
        // And it would hold the data a second time, or number its steps as a plan that cannot be resumed does.
        let is_apart = has_pipe || self.choice.memory.is_some() || self.checkpoints.is_some();
        let is_possible = ranking.is_here() && self.runner.launched_ranks().is_none() && !is_apart;
        while let Some((k, sampling)) = allowance.next(&self.plan, &ranking.contenders, &ranking.pilots)
            && is_possible
            && ranking.pilots.len() < MOST_PILOTS
        {
            let (since, Contender { name, placement, .. }) = (Instant::now(), &ranking.contenders[k]);
            // It takes the pages that the run will, or else gets them soon.
            let is_brief = sampling.is_exact || ranking.contenders[k].is_brief();
            let pilot =
                self.launch(Order { sampling: Some(sampling), is_brief, ..Order::new(placement.clone(), 1) });
            let compiling = pilot.as_ref().map_or(0.0, |pilot| pilot.phases.startup);
            allowance.seconds =
                allowance.seconds.map(|left| left - since.elapsed().as_secs_f64() + compiling);
            let observation = pilot.ok().map(|pilot| pilot.observation(placement, ranking.busy_cores));
            ranking.pilots.push((name.clone(), compiling));
            ranking.learn(observation);
        }
    }

    /// The candidates that `--place` named.
    fn given(&self) -> Result<Vec<Contender>, Error> {
        self.choice.place.iter().map(|place| Contender::given(self.runner, place)).collect()
    }

    fn rank<'p>(&'p self, profile: Option<&'p Profile>) -> Result<Ranking<'p>, Error> {
        Ok(self.rank_among(self.given()?, profile))
    }

    fn rank_among<'p>(&'p self, given: Vec<Contender>, profile: Option<&'p Profile>) -> Ranking<'p> {
        match profile {
            Some(profile) => Ranking::priced(&self.plan, &self.loaded, profile, given, self.runner),
            None => Ranking::unpriced(&self.plan, given, self.runner.launched_ranks().unwrap_or(1)),
        }
    }

    /// The candidates that are left to try after `error`, if it is a device's and some need none. Every rank must call
    /// this.
    fn without_devices<'p>(
        &'p self,
        ranking: &Ranking,
        profile: Option<&'p Profile>,
        error: Error,
    ) -> Result<Ranking<'p>, Error> {
        let afresh = |old: &Contender| {
            let mut new = Contender::of(old.placement.clone(), None);
            new.name.clone_from(&old.name);
            new
        };
        let left = ranking.contenders.iter().filter(|c| !c.placement.uses_opencl() && c.fits());
        let left: Vec<_> = left.map(afresh).collect();
        if !self.runner.share(matches!(error, Error::Device(_)) && !left.is_empty()) {
            return Err(error);
        }
        if self.runner.leads() {
            terminal::tell(&format!("Note: going on without OpenCL, because {error}\n"));
        }
        Ok(self.rank_among(left, profile))
    }

    /// Runs the chosen candidate and, under `--measure`, each other one that fits in memory.
    fn run_contenders(
        &self,
        ranking: &mut Ranking,
        options: &Running,
        save: &[(String, PathBuf)],
    ) -> Result<(), Error> {
        let wanted =
            ranking.contenders.iter().enumerate().filter(|(k, c)| *k == 0 || options.measure && c.fits());
        let wanted: Vec<(usize, Placement)> = wanted.map(|(k, c)| (k, c.placement.clone())).collect();
        for (k, placement) in self.runner.share(wanted) {
            let save = (k == 0 && !self.isolated).then(|| save.to_vec());
            let prediction = ranking.contenders.get(k).and_then(|own| own.prediction.as_ref());
            let is_brief =
                ranking.contenders.get(k).is_some_and(Contender::is_brief) && options.repeat.get() == 1;
            let execution = self.execute(Order {
                save,
                watch: Watch::new(
                    options.progress.as_deref().filter(|_| k == 0),
                    prediction.map(Forecast::of),
                ),
                trace: options.trace.is_some(),
                checkpoints: self.checkpoints.clone(),
                is_brief,
                ..Order::new(placement, options.repeat.get())
            })?;
            if self.runner.leads() {
                ranking.contenders[k].execution = Some(execution);
            }
        }
        Ok(())
    }

    fn execute(&self, order: Order) -> Result<Execution, Error> {
        if (order.placement.ranks > 1 || self.isolated) && self.runner.launched_ranks().is_none() {
            return self.launch(order);
        }
        execute(self.runner, &self.script, &self.plan, self.loaded.clone(), &order)
    }

    fn launch(&self, order: Order) -> Result<Execution, Error> {
        if order.placement.ranks > 1 {
            self.shared.get_or_init(|| Shared::of(self.runner, &self.script, &self.loaded));
        }
        let shared = self.shared.get().and_then(Option::as_ref).map(|shared| shared.stem.clone());
        launch(self.runner, &Job { shared, ..Job::of(&self.script, order) })
    }

    /// It takes the timelines out of `ranking`.
    fn record(&self, ranking: &mut Ranking, own_outputs: bool, started: Instant) -> Record {
        let source_of = |id| {
            let file = self.plan.sources.file(id);
            Source { file: file.name.clone(), text: file.text.clone() }
        };
        let libraries = self.plan.steps.iter().filter_map(|step| Some(step.site().library?.file));
        let libraries = libraries.collect::<BTreeSet<_>>().into_iter().map(source_of).collect();
        let source = Some(source_of(FileId::MAIN));
        let timelines =
            |c: &mut Contender| Some((c.name.clone(), std::mem::take(&mut c.execution.as_mut()?.timelines)));
        Record {
            result: SavedResult { source, libraries, ..ranking.result(started, own_outputs) },
            series: Series::among(&ranking.contenders, self.choice, self.runner.launched_ranks().is_some()),
            timelines: ranking.contenders.iter_mut().filter_map(timelines).collect(),
        }
    }
}

/// Runs the reference interpreter, which the user typed as `name`.
fn interpret(
    runner: &Runner,
    script: &Script,
    (options, name): (&Running, &str),
    save: &[(String, PathBuf)],
    started: Instant,
) -> Result<Map<String, Value>, Error> {
    let choice = &options.choice;
    if choice.report.is_some() || options.trace.is_some() {
        return Err(Error::Usage("`reference` is not timed, so it has no report and no trace".into()));
    }
    if options.checkpoint.is_some() {
        return Err(Error::Usage("`reference` keeps no checkpoints".into()));
    }
    runner.limit(script)?;
    let outputs = Outputs::deliver(script, &runner.interpret(script, script.load()?)?, save)?;
    if !choice.json {
        terminal::show(&outputs.text)?;
    }
    let result = SavedResult {
        format: SavedResult::FORMAT,
        outputs: outputs.json,
        history: outputs.history,
        chosen: name.into(),
        ..Default::default()
    };
    let mut record = Record { result, series: Vec::new(), timelines: Vec::new() };
    record.deliver(choice, None, started).map(|()| record.result.outputs)
}

fn require_predictions(ranking: &Ranking, profile: Option<&Profile>) -> Result<(), Error> {
    let Some(Contender { name, .. }) = ranking.contenders.iter().find(|c| c.prediction.is_none()) else {
        return Ok(());
    };
    let why = match profile {
        None => "ranks and Oclgrind cannot calibrate; run `spp calibrate --out FILE` alone, then pass \
             `--machine FILE`"
            .into(),
        Some(profile) => {
            [&["the profile lacks one of its units".into()], &profile.missing[..]].concat().join("\n")
        }
    };
    Err(Error::Machine(format!("cannot predict {name}: {why}").into()))
}

fn show_ranking(result: &SavedResult, choice: &Choice, profile: Option<&Profile>) -> Result<(), Error> {
    terminal::show(&text::ranking(result))?;
    profile.filter(|_| choice.place.is_empty()).into_iter().for_each(profiles::tell_flaws);
    Ok(())
}

fn show_run(ranking: &Ranking, options: &Running, started: Instant) -> Result<(), Error> {
    let chosen = &ranking.contenders[0];
    let execution = chosen.execution.as_ref().expect("bug in spp: the chosen candidate was not run");
    terminal::show(&execution.outputs.text)?;
    if !options.compares() {
        terminal::tell(&text::summary(&chosen.name, &phases(execution.phases)));
        return Ok(());
    }
    let repricing = ranking.repricing().map(|sentence| sentence + "\n").unwrap_or_default();
    let result = ranking.result(started, false);
    terminal::show(&format!("\n{}{repricing}{}", text::comparison(&result), text::branches(&result)))
}
