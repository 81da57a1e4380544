//! What is to be checked.

use std::path::PathBuf;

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
    /// The bytes that a rank is to keep within. With any, the library streams its data.
    pub memory_limit: Option<usize>,
    /// The texts that an editor holds of other files, by their canonical paths.
    pub unsaved: Vec<(PathBuf, String)>,
}
