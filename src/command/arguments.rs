//! The command line. The comments on these types are the text of `--help`.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};
use spp::Inputs;

const EXAMPLES: &str = "\
Examples:
  spp example cg > cg.scl
  spp run cg.scl --predict
  spp run cg.scl --load A=matrix.mtx --save x=x.npy
  spp run cg.scl --set 'A=poisson3d(128)' --place 2xcpu:4+opencl";

/// Runs SCL skeleton programs on CPU threads, OpenCL devices and MPI ranks
#[derive(Parser)]
#[command(name = "spp", version, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a program and print its outputs
    #[command(after_help = EXAMPLES)]
    Run(Run),
    /// Parse and type-check a program
    Check(Program),
    /// List the built-in examples, or print one
    Example { name: Option<String> },
}

#[derive(Args)]
pub struct Program {
    /// An SCL file
    pub file: PathBuf,
    /// Give an input the value of an SCL expression
    #[arg(long, value_name = "NAME=EXPR", value_parser = named::<String>)]
    set: Vec<(String, String)>,
    /// Read an input from a .mtx, .mtx.gz, .npy or .npz file
    #[arg(long, value_name = "NAME=FILE", value_parser = named::<PathBuf>)]
    load: Vec<(String, PathBuf)>,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub program: Program,
    /// Where to run
    #[arg(long, value_name = "SPEC", value_parser = ["reference"])]
    pub place: Option<String>,
    /// Write an output to a .mtx, .mtx.gz, .npy or .npz file
    #[arg(long, value_name = "NAME=FILE", value_parser = named::<PathBuf>)]
    pub save: Vec<(String, PathBuf)>,
    /// Print one JSON object, and nothing else, on standard output
    #[arg(long)]
    pub json: bool,
}

impl Program {
    pub fn inputs(&self) -> Inputs {
        Inputs { set: self.set.clone(), load: self.load.clone() }
    }
}

fn named<T: From<String>>(text: &str) -> Result<(String, T), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() && !value.is_empty() => {
            Ok((name.trim().to_owned(), value.to_owned().into()))
        }
        _ => Err("it needs a name, then `=`, then a value"),
    }
}
