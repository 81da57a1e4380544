//! From source text to the typed tree: imports, names, types and instantiation.
//!
//! It takes any text, and gives either a [`Program`] that is well typed or the errors that stand in its way.
//! It recurses as deep as the program nests, so it needs a stack of some tens of megabytes.

mod access;
mod assign;
mod attributes;
pub(crate) mod build;
mod builtins;
mod calls;
mod checker;
mod collectives;
mod convert;
mod expressions;
mod forms;
mod free_names;
mod instances;
mod modules;
mod names;
mod operators;
mod rules;
mod scope;
mod signatures;
mod sketch;
mod statements;
mod suggest;
mod top_level;
mod type_exprs;
mod values;

use std::path::PathBuf;

use crate::diagnostic::{Diagnostic, Severity};
use crate::kernel;
use crate::source::Sources;
use crate::tree::Program;
use checker::Checker;
use modules::Modules;

/// After this many errors the rest are dropped.
const MOST_ERRORS: usize = 50;

/// A program, and how its inputs are given.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// How messages name the file.
    pub name: String,
    /// Where the file is. Paths in `use` and `extern` are relative to it.
    pub path: Option<PathBuf>,
    pub text: String,
    /// The name and expression of each `--set`.
    pub sets: Vec<(String, String)>,
    /// The names given by `--load`.
    pub loaded: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Checked {
    pub sources: Sources,
    /// `None` if any diagnostic is an error.
    pub program: Option<Program>,
    pub diagnostics: Vec<Diagnostic>,
    /// Names that were set or loaded but are no input, each with a near match.
    pub unknown_inputs: Vec<(String, Option<String>)>,
}

pub fn check(request: &Request) -> Checked {
    let (sources, modules) = Modules::load(request);
    // A file that is missing or does not parse leaves names undefined, and checking would only report those.
    let modules = match modules {
        Ok(modules) => modules,
        Err(diagnostics) => {
            return Checked { sources, program: None, diagnostics, unknown_inputs: Vec::new() };
        }
    };
    let unknown_inputs = top_level::unknown_inputs(&modules, request);
    let (mut program, mut diagnostics) = Checker::new(&sources, &modules).program(&request.loaded);
    if diagnostics.is_empty() {
        diagnostics = collectives::strays(&program);
    }
    if diagnostics.is_empty() {
        diagnostics = kernel::compile(&sources, &mut program);
    }
    let program = (!has_error(&diagnostics)).then_some(program);
    Checked { sources, program, diagnostics, unknown_inputs }
}

fn has_error(diagnostics: &[Diagnostic]) -> bool {
    diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
}
