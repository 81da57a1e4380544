//! The library's whole API. It shows none of the types of the compiler, so that those stay free to change.

use std::path::PathBuf;

use serde_json::{Map, Value};

use crate::{Error, Inputs, Placement, Runner, Script, on_large_stack, outputs};

/// An SCL program with the values of its inputs.
#[derive(Clone, Debug)]
pub struct Program {
    path: PathBuf,
    text: String,
    inputs: Inputs,
    reproducible: bool,
}

/// A mistake in the program or the call, a fault at run time, or a failure of the machine, in the command's words.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Failure(Error);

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

    /// Makes every placement give the same bits, as `--reproducible` does.
    #[must_use]
    pub fn reproducible(self) -> Program {
        Program { reproducible: true, ..self }
    }

    /// Runs it on a placement without ranks, such as `cpu:8` or `opencl`, and gives the `outputs` of `spp run --json`.
    /// What the program prints goes to standard error.
    pub fn run(&self, placement: &str) -> Result<Map<String, Value>, Failure> {
        let run = || {
            let placement =
                placement.parse::<Placement>().map_err(|error| Error::Usage(error.to_string()))?;
            let script = Script::new(&self.path, self.text.clone(), self.inputs.clone())?
                .reproducible(self.reproducible);
            let runner = Runner::alone(|line| eprintln!("{line}"));
            let outcome = runner.run(&script.plan()?, script.load()?, &placement, 1, &Default::default())?;
            let named = script.outputs().zip(&outcome.outputs);
            Ok(named.map(|((name, _), data)| (name.to_owned(), outputs::to_json(data))).collect())
        };
        on_large_stack(run).map_err(Failure)
    }
}
