//! From source text to the typed tree: imports, names, types and instantiation.
//!
//! It takes any text, and gives either a [`Program`] that is well typed or the errors that stand in its way.
//! It recurses as deep as the program nests, so it needs a stack of some tens of megabytes.

mod access;
mod assign;
mod attributes;
pub(crate) mod build;
mod builtin_names;
mod builtins;
mod calls;
mod checker;
mod coercion;
mod collectives;
mod complex;
mod constants;
mod convert;
mod effects;
mod expressions;
mod failure;
mod folds;
mod forms;
mod free_names;
mod functions;
mod instance_table;
mod instances;
mod modules;
mod names;
mod notes;
mod noting;
mod operators;
mod request;
mod rules;
mod scope;
mod signatures;
mod sketch;
mod statements;
mod suggest;
mod top_level;
mod type_exprs;
mod type_variables;
mod values;

use std::collections::BTreeMap;

pub use builtin_names::{names as builtin_names, params as builtin_params};
pub use modules::{Module, read_source};
pub use notes::Notes;
pub use request::Request;
pub use rules::DISTRIBUTES;

use crate::diagnostic::{Diagnostic, Severity};
use crate::kernel;
use crate::operators::judge;
use crate::source::{FileId, Sources};
use crate::tree::Program;
use checker::Checker;
use failure::MOST_ERRORS;
use modules::Modules;

#[derive(Clone, Debug)]
pub struct Checked {
    pub sources: Sources,
    /// `None` if any diagnostic is an error.
    pub program: Option<Program>,
    pub diagnostics: Vec<Diagnostic>,
    /// Names that were set or loaded but are no input, each with a near match.
    pub unknown_inputs: Vec<(String, Option<String>)>,
}

/// What a tool that works on the text needs beside the result of a check.
pub struct Analysis {
    pub checked: Checked,
    /// The syntax of every file, unless one of them does not parse.
    pub files: BTreeMap<FileId, Module>,
    pub notes: Notes,
}

pub fn check(request: &Request) -> Checked {
    check_noting(request, None).checked
}

pub fn analyse(request: &Request) -> Analysis {
    check_noting(request, Some(Notes::default()))
}

fn check_noting(request: &Request, notes: Option<Notes>) -> Analysis {
    let (sources, modules) = Modules::load(request);
    // A file that is missing or does not parse leaves names undefined, and checking would only report those.
    let modules = match modules {
        Ok(modules) => modules,
        Err(diagnostics) => {
            let checked = Checked { sources, program: None, diagnostics, unknown_inputs: Vec::new() };
            return Analysis { checked, files: BTreeMap::new(), notes: Notes::default() };
        }
    };
    let unknown_inputs = top_level::unknown_inputs(&modules, request);
    let checker = Checker { notes, ..Checker::new(&sources, &modules) };
    let (mut program, mut diagnostics, notes) = checker.program(request);
    if diagnostics.is_empty() {
        diagnostics = collectives::strays(&program);
    }
    if diagnostics.is_empty() {
        diagnostics = kernel::compile(&sources, &mut program);
    }
    if !has_error(&diagnostics) {
        let (verdicts, errors) = judge(&program, &sources);
        program.operators = verdicts;
        diagnostics.extend(errors);
    }
    let program = (!has_error(&diagnostics)).then_some(program);
    Analysis {
        checked: Checked { sources, program, diagnostics, unknown_inputs },
        files: modules.files,
        notes,
    }
}

fn has_error(diagnostics: &[Diagnostic]) -> bool {
    diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
}
