//! Runs SCL programs.

pub mod formats;
