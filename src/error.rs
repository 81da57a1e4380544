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
    #[error("{0}; set SPP_HOME to a folder that you can write")]
    Home(String),
    #[error(transparent)]
    File(#[from] FileError),
    /// `spp solve` ran, but found no solution; with the reason.
    #[error("not converged: {0}")]
    NotConverged(String),
    /// A compiler, a device or MPI is missing or has failed.
    #[error(transparent)]
    Machine(Box<dyn std::error::Error + Send + Sync>),
    /// A run that used a device has failed for no fault of the program, and might succeed without it.
    #[error("{0}")]
    Device(String),
    /// An error of another process, as that process rendered it. It is empty if that process shows it.
    #[error("{message}")]
    Relayed { message: String, status: u8 },
    /// The system refused something that `spp` needs for itself.
    #[error("cannot {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
}

impl Error {
    /// The whole message for a terminal, in whole lines.
    pub fn render(&self, colour: bool) -> String {
        match self {
            Error::Program { diagnostics, sources } => render(diagnostics, sources, colour),
            Error::Relayed { message, .. } => message.clone(),
            _ => format!("Error: {self}\n"),
        }
    }

    /// The exit status: 2 for a wrong call, else 1.
    pub fn status(&self) -> u8 {
        match self {
            Error::Usage(_) => 2,
            Error::Relayed { status, .. } => *status,
            _ => 1,
        }
    }

    pub fn machine(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
        Error::Machine(Box::new(cause))
    }

    pub(crate) fn at(diagnostic: Diagnostic, sources: &Arc<Sources>) -> Error {
        Error::Program { diagnostics: vec![diagnostic], sources: sources.clone() }
    }

    pub fn system(action: &'static str) -> impl Fn(io::Error) -> Error {
        move |cause| Error::System { action, cause }
    }
}

pub(crate) fn render(diagnostics: &[Diagnostic], sources: &Sources, colour: bool) -> String {
    diagnostics.iter().map(|diagnostic| diagnostic.render(sources, colour)).collect()
}
