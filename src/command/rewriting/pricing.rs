//! Prices the forms of one program, on its inputs and one machine. Any thread may ask.
//!
//! Compiling is left out, or the form that has run before would always look best.

use std::path::Path;

use scl_lang::check::Request;
use scl_lang::data::Data;
use spp_perfmodel::{Predictor, Profile};
use spp_placement::search::{Candidate, Cost};
use spp_rewriting::Price;

use crate::command::arguments::Place;
use crate::command::profiles;
use crate::command::ranking::Contender;
use crate::{Error, Placement, Runner, Script};

pub struct Pricer<'a> {
    original: &'a Script,
    loaded: Vec<Data>,
    profile: Profile,
    /// With the names that the user typed. Without any, placements are searched.
    given: Vec<(String, Placement)>,
    /// How many a launcher started, if the profile can price that many.
    launched_ranks: Option<usize>,
}

impl<'a> Pricer<'a> {
    pub fn new(
        runner: &Runner,
        original: &'a Script,
        places: &[Place],
        machine: Option<&Path>,
    ) -> Result<Self, Error> {
        let given = places
            .iter()
            .map(|place| Contender::given(runner, place).map(|given| (given.name, given.placement)));
        let (given, loaded) = (given.collect::<Result<_, _>>()?, original.load()?);
        let profile = profiles::find(runner, machine, places)?.ok_or_else(|| {
            Error::Machine(
                "rewriting needs a profile; run `spp calibrate --out FILE` alone, then pass `--machine FILE`"
                    .into(),
            )
        })?;
        let launched_ranks = runner.launched_ranks().filter(|&ranks| ranks == 1 || profile.ranks.is_some());
        Ok(Pricer { original, loaded, profile, given, launched_ranks })
    }

    /// What checks `text` in place of the original.
    pub fn request(&self, text: String) -> Request {
        self.original.inputs().request(self.original.path(), text)
    }

    /// On the best placement, or on the one that an earlier price named.
    pub fn price(&self, text: &str, place: Option<&str>) -> Result<Price, Error> {
        let plan =
            Script::new(self.original.path(), text.to_owned(), self.original.inputs().clone())?.plan()?;
        let mut predictor = Predictor::new(&plan, &self.loaded, &self.profile);
        let mut named: Vec<_> =
            self.given.iter().filter(|(name, _)| place.is_none_or(|place| place == name)).cloned().collect();
        if let Some(place) = place.filter(|_| named.is_empty()) {
            named.push((place.to_owned(), place.parse().map_err(Error::machine)?));
        }
        let mut priced = Vec::new();
        for (name, placement) in named {
            let unavailable = |why| Error::Machine(format!("cannot predict {name}: {why}").into());
            priced.push((predictor.decide(placement).map_err(unavailable)?.price, name));
        }
        if priced.is_empty() {
            let found = match self.launched_ranks {
                Some(ranks) => predictor.candidates_on(ranks),
                None => predictor.candidates(),
            };
            priced.extend(
                found.into_iter().map(|Candidate { placement, price }| (price, placement.to_string())),
            );
        }
        let best = priced.into_iter().min_by(|(a, _), (b, _)| a.cost().total_cmp(&b.cost()));
        let (prediction, place) = best.expect("bug in spp: there is no placement");
        Ok(Price {
            place,
            total: prediction.phases.total(),
            run: prediction.phases.run,
            cost: prediction.cost(),
        })
    }
}
