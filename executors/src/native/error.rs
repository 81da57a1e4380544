//! What can go wrong between C or Fortran source and a loaded library.

use std::io;
use std::path::PathBuf;

use scl_lang::source::Span;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the {language} compiler `{command}` was not found; install {package}, or set {variable} to a compiler"
    )]
    NoCompiler { language: &'static str, command: String, package: &'static str, variable: &'static str },
    #[error("cannot start the compiler `{}`: {cause}", command.display())]
    Start { command: PathBuf, cause: io::Error },
    #[error("`{}` could not compile {what}:\n{log}", command.display())]
    Compile { command: PathBuf, what: String, log: String },
    #[error("cannot keep compiled code in `{}`: {cause}; set SPP_HOME to a folder that you can write", folder.display())]
    Cache { folder: PathBuf, cause: io::Error },
    #[error("cannot load {what}: {reason}")]
    Load { what: String, reason: String },
    #[error("cannot read `{}`: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("`{}` does not define `{symbol}`; it must be {expected} of that name", path.display())]
    NoSymbol { path: PathBuf, symbol: String, expected: &'static str },
    #[error("`{}` defines `{symbol}` with other types than this declaration has; it must be\n{wanted}", path.display())]
    Prototype { path: PathBuf, symbol: String, wanted: String },
    /// One of the above, on account of the extern kernel that is declared at `span`.
    #[error("{cause}")]
    Extern { span: Span, cause: Box<Error> },
}

impl Error {
    /// The place in the program that it concerns, if there is one.
    pub fn span(&self) -> Option<Span> {
        match self {
            Error::Extern { span, .. } => Some(*span),
            _ => None,
        }
    }
}
