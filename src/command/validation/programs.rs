//! The programs that the model is validated on, in named groups.
//!
//! Each has the inputs `scale`, by which its work in one trip grows, and `trips`. At scale 1 a trip should take about
//! 100 µs on one core, or touch about 2 MB.

use std::path::Path;

use crate::{Error, Inputs, Script};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Program {
    pub group: &'static str,
    pub name: &'static str,
    pub text: &'static str,
}

/// Lists the files `validation/GROUP/NAME.scl`.
macro_rules! groups {
    ($($group:literal: [$($name:literal),* $(,)?]),* $(,)?) => {
        &[$($(Program {
            group: $group,
            name: $name,
            text: include_str!(concat!("../../../validation/", $group, "/", $name, ".scl")),
        }),*),*]
    };
}

pub const ALL: &[Program] = groups! {
    "core": [
        "cg", "power", "bodies", "options", "escape", "darts", "pagerank", "lookup", "rescale", "records",
        "clusters", "pendulums", "regression", "routes", "taps", "drag", "springs", "anomalies", "kepler",
        "neurons", "likelihood", "averaging", "collatz", "nearest", "horner", "triangles", "drawdown", "spectrum",
        "epidemic", "ratings",
    ],
    "stencils": ["heat", "jacobi", "cube", "life", "wave", "strips", "reaction", "smoke", "blur", "erosion", "seepage"],
    "tasks": ["rows", "stages", "signals", "rods", "blocks", "halves", "workers", "ranking"],
    "loops": ["shuffle", "sweep", "tally", "search"],
    "unseen": ["charges", "traffic", "baskets"],
};

/// Those with one of `names`, or in a group with one; all if there are none.
pub fn select(names: &[String]) -> Result<Vec<Program>, Error> {
    let answers_to = |program: &Program, name: &String| program.name == name || program.group == name;
    if let Some(name) = names.iter().find(|name| !ALL.iter().any(|program| answers_to(program, name))) {
        let known: Vec<_> = ALL.chunk_by(|a, b| a.group == b.group).map(listing).collect();
        return Err(Error::Usage(format!(
            "there is no program or group `{name}`, only {}",
            known.join("; ")
        )));
    }
    let is_wanted =
        |program: &&Program| names.is_empty() || names.iter().any(|name| answers_to(program, name));
    Ok(ALL.iter().filter(is_wanted).copied().collect())
}

fn listing(group: &[Program]) -> String {
    let names: Vec<_> = group.iter().map(|program| program.name).collect();
    format!("{} ({})", group[0].group, names.join(", "))
}

impl Program {
    pub fn script(&self, scale: u64, trips: u64) -> Result<Script, Error> {
        self.with(&[("scale", &scale.to_string()), ("trips", &trips.to_string())])
    }

    pub fn with(&self, inputs: &[(&str, &str)]) -> Result<Script, Error> {
        let set = inputs.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Script::new(
            Path::new(&format!("{}.scl", self.name)),
            self.text.into(),
            Inputs { set, ..Inputs::default() },
        )
    }
}
