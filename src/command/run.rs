//! `spp run` and `spp predict`. Under a launcher the leading rank chooses, and all ranks run what it chose.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use crate::formats::Draft;
use crate::{Error, Placement, Plan, Runner, Script};
use scl_lang::data::Data;
use serde_json::{Map, Value};
use spp_perfmodel::Profile;
use spp_reports::{SavedResult, text};

use super::arguments::{Choice, Place, Predict, Run, Running};
use super::execution::{Execution, Order, Outputs, execute};
use super::launching::{Job, launch};
use super::ranking::{Contender, Ranking};
use super::saving::Destinations;
use super::{open, profiles, terminal, tracing};

pub fn predict(runner: &Runner, options: &Predict, started: Instant) -> Result<(), Error> {
    let (script, choice) = (open(runner, &options.program)?, &options.choice);
    let (problem, given) = Problem::new(runner, script, choice)?;
    let profile = profiles::find(runner, choice.machine.as_deref())?;
    let ranking = problem.rank(profile.as_ref(), given);
    require_predictions(&ranking, profile.as_ref())?;
    if choice.json {
        return show_json(&ranking.result(started, false));
    }
    show_ranking(&ranking.result(started, false), choice, profile.as_ref())
}

pub fn run(runner: &Runner, options: &Run, started: Instant) -> Result<(), Error> {
    let script = runner.together(open(runner, &options.program))?;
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
    let choice = &options.choice;
    let compares = options.predict || options.measure;
    runner.on_leader(|| Destinations::check(&script, save))?;
    runner.on_leader(|| Ok(options.trace.as_deref().map(Draft::check).transpose()?))?;
    if let [Place { placement: None, typed }] = &choice.place[..] {
        return runner.on_leader(|| {
            let outputs = Outputs::deliver(&script, &runner.interpret(&script, script.load()?)?, save)?;
            show_interpreted(&outputs, choice, typed, started)?;
            Ok(outputs.json)
        });
    }
    let (problem, given) = runner.together(Problem::new(runner, script, choice))?;

    let priced = given.len() != 1 || compares || choice.json || choice.machine.is_some();
    let find = || if priced { profiles::find(runner, choice.machine.as_deref()) } else { Ok(None) };
    let profile = runner.on_leader(find)?.flatten();
    let mut ranking = problem.rank(profile.as_ref(), given);
    runner.on_leader(|| {
        if compares || choice.place.len() > 1 {
            require_predictions(&ranking, profile.as_ref())?;
        }
        if compares && !choice.json {
            show_ranking(&ranking.result(started, false), choice, profile.as_ref())?;
            terminal::show("\n")?;
        }
        Ok(())
    })?;

    problem.run_contenders(&mut ranking, options, save)?;
    runner.on_leader(|| {
        show_run(&mut ranking, options, started)?;
        if let Some(path) = &options.trace {
            let ran = ranking
                .contenders
                .iter()
                .filter_map(|c| Some((c.name.clone(), c.execution.as_ref()?.timelines.clone())));
            tracing::write(path, &ran.collect::<Vec<_>>())?;
        }
        Ok(chosen_execution(&ranking).outputs.json.clone())
    })
}

/// A script that is ready to be priced and run.
struct Problem<'a> {
    runner: &'a Runner,
    script: Script,
    plan: Arc<Plan>,
    loaded: Vec<Data>,
}

impl<'a> Problem<'a> {
    /// Also gives the candidates that `--place` named.
    fn new(runner: &'a Runner, script: Script, choice: &Choice) -> Result<(Self, Vec<Contender>), Error> {
        let given =
            choice.place.iter().map(|place| Contender::given(runner, place)).collect::<Result<_, _>>()?;
        Ok((Problem { runner, plan: script.plan()?, loaded: script.load()?, script }, given))
    }

    fn rank<'p>(&'p self, profile: Option<&'p Profile>, given: Vec<Contender>) -> Ranking<'p> {
        let ranks = self.runner.launched_ranks();
        match profile {
            Some(profile) => Ranking::priced(&self.plan, &self.loaded, profile, given, ranks),
            None => Ranking::unpriced(&self.plan, given, ranks.unwrap_or(1)),
        }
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
            let save = if k == 0 { save.to_vec() } else { Vec::new() };
            let execution = self.execute(Order {
                placement,
                repeat: options.repeat.get(),
                save,
                trace: options.trace.is_some(),
            })?;
            if self.runner.leads() {
                ranking.contenders[k].execution = Some(execution);
            }
        }
        Ok(())
    }

    fn execute(&self, order: Order) -> Result<Execution, Error> {
        if order.placement.ranks > 1 && self.runner.launched_ranks().is_none() {
            let script = &self.script;
            let (file, text, inputs) = (script.path().into(), script.text().into(), script.inputs().clone());
            return launch(self.runner, &Job { file, text, inputs, order, colour: terminal::colour() });
        }
        execute(self.runner, &self.script, &self.plan, self.loaded.clone(), &order)
    }
}

fn chosen_execution<'a>(ranking: &'a Ranking) -> &'a Execution {
    ranking.contenders[0].execution.as_ref().expect("bug in spp: the chosen candidate was not run")
}

fn show_interpreted(outputs: &Outputs, choice: &Choice, name: &str, started: Instant) -> Result<(), Error> {
    if !choice.json {
        return terminal::show(&outputs.text);
    }
    show_json(&SavedResult {
        format: SavedResult::FORMAT,
        outputs: outputs.json.clone(),
        chosen: name.to_owned(),
        wall: started.elapsed().as_secs_f64(),
        candidates: Vec::new(),
        assumptions: Vec::new(),
    })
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

fn show_run(ranking: &mut Ranking, options: &Running, started: Instant) -> Result<(), Error> {
    let compares = options.predict || options.measure;
    if compares || options.choice.json {
        ranking.reprice();
    }
    if options.choice.json {
        return show_json(&ranking.result(started, options.measure));
    }
    let (chosen, execution) = (&ranking.contenders[0], chosen_execution(ranking));
    terminal::show(&execution.outputs.text)?;
    if !compares {
        terminal::tell(&text::summary(&chosen.name, &execution.times));
        return Ok(());
    }
    let repricing = ranking.repricing().map(|sentence| sentence + "\n").unwrap_or_default();
    terminal::show(&format!("\n{}{repricing}", text::comparison(&ranking.result(started, false))))
}

fn show_json(result: &SavedResult) -> Result<(), Error> {
    terminal::show(&format!("{}\n", serde_json::json!(result)))
}
