//! Everything that can stop a script.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use scl_lang::diagnostic::Diagnostic;
use scl_lang::source::Sources;

use crate::formats::FileError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A wrong call, such as setting an input that the program does not have.
    #[error("{0}")]
    Usage(String),
    /// Mistakes in the program, or a fault that it met while it ran.
    #[error("{}", render(.diagnostics, .sources, false))]
    Program { diagnostics: Vec<Diagnostic>, sources: Arc<Sources> },
    #[error("cannot read {}: {cause}", path.display())]
    Source { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    File(#[from] FileError),
    /// The system refused something that `spp` needs for itself.
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
}

impl Error {
    /// The whole message for a terminal, in whole lines.
    pub fn render(&self, colour: bool) -> String {
        match self {
            Error::Program { diagnostics, sources } => render(diagnostics, sources, colour),
            _ => format!("Error: {self}\n"),
        }
    }

    pub fn system(action: &'static str) -> impl Fn(io::Error) -> Error {
        move |cause| Error::System { action, cause }
    }
}

pub(crate) fn render(diagnostics: &[Diagnostic], sources: &Sources, colour: bool) -> String {
    diagnostics.iter().map(|diagnostic| diagnostic.render(sources, colour)).collect()
}
