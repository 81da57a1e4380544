//! The text of a program, and where its inputs come from.

use std::path::PathBuf;

use serde_json::{Map, Value};

use super::{Engine, Failure};
use crate::{Error, Inputs, Script};

/// An SCL program with the values of its inputs.
#[derive(Clone, Debug)]
pub struct Program {
    path: PathBuf,
    text: String,
    inputs: Inputs,
    reproducible: bool,
}

impl Program {
    /// Messages call `text` by `path`, and the files that it imports are found from there.
    pub fn new(path: impl Into<PathBuf>, text: impl Into<String>) -> Program {
        Program { path: path.into(), text: text.into(), inputs: Inputs::default(), reproducible: false }
    }

    /// Gives an input the value of an SCL expression, as `--set` does.
    #[must_use]
    pub fn set(mut self, input: &str, expression: &str) -> Program {
        self.inputs.set.push((input.into(), expression.into()));
        self
    }

    /// Gives an input the contents of a file, as `--load` does.
    #[must_use]
    pub fn load(mut self, input: &str, file: impl Into<PathBuf>) -> Program {
        self.inputs.load.push((input.into(), file.into()));
        self
    }

    /// Leaves an input to each [run](super::Compiled::run).
    #[must_use]
    pub fn argument(mut self, input: &str) -> Program {
        self.inputs.arguments.push(input.into());
        self
    }

    /// Makes every placement give the same bits, as `--reproducible` does.
    #[must_use]
    pub fn reproducible(self) -> Program {
        Program { reproducible: true, ..self }
    }

    /// Runs it on a placement without ranks, such as `cpu:8` or `opencl`, and gives the `outputs` of `spp run --json`.
    /// What the program prints goes to standard error.
    pub fn run(&self, placement: &str) -> Result<Map<String, Value>, Failure> {
        let place = placement.parse()?;
        Ok(Engine::new().compile(self)?.run(&place, &[])?.to_json())
    }

    pub(super) fn script(&self) -> Result<Script, Error> {
        Ok(Script::new(&self.path, self.text.clone(), self.inputs.clone())?.reproducible(self.reproducible))
    }
}
