//! `spp solve`: runs the SCL of this folder on the user's files, and turns a failure to converge into an error.

use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::{Error, Inputs, Runner, Script};
use clap::{Args, ValueEnum, value_parser};
use serde_json::{Map, Value};

use super::arguments::Running;
use super::run::{predict_script, run_script};
use super::terminal;

#[derive(Args)]
pub struct Solve {
    /// The matrix A, in a file of any format that `spp run --load` takes
    matrix: PathBuf,
    /// The right-hand side b, or one in each column [default: A times ones]
    #[arg(long, value_name = "FILE")]
    rhs: Option<PathBuf>,
    /// Where to start [default: zeros]
    #[arg(long, value_name = "FILE")]
    guess: Option<PathBuf>,
    /// The method
    #[arg(long, default_value = "auto")]
    method: Method,
    /// The preconditioner
    #[arg(long, value_name = "KIND", default_value = "auto")]
    precondition: Preconditioner,
    /// The relaxation factor of SSOR, between 0 and 2
    #[arg(long, value_name = "X", default_value = "1", value_parser = relaxation)]
    omega: f64,
    /// Stop when ‖b - A x‖ ≤ TOL·‖b‖, also with each row scaled to unit size
    #[arg(long, default_value = "1e-8", value_parser = tolerance)]
    tol: f64,
    /// The most iterations
    #[arg(long, value_name = "N", default_value = "10000", value_parser = value_parser!(i64).range(0..))]
    limit: i64,
    /// The iterations of GMRES between restarts
    #[arg(long, value_name = "N", default_value = "30", value_parser = value_parser!(i64).range(1..))]
    restart: i64,
    /// Write x to a .mtx, .mtx.gz, .npy or .csv file, even if it has not converged
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Only predict how long it would take
    #[arg(long, conflicts_with_all = ["measure", "repeat", "trace", "progress", "checkpoint"])]
    dry_run: bool,
    #[command(flatten)]
    running: Running,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Method {
    /// Whichever should be fastest for A; with a --precondition, CG or else GMRES
    Auto,
    /// Conjugate gradients, for a symmetric positive definite A
    Cg,
    /// The same with one reduction per iteration, for many ranks
    #[value(alias = "pipelined_cg")]
    PipelinedCg,
    /// For a symmetric A that need not be definite
    Minres,
    /// For any square A, in little memory; it need not converge
    Bicgstab,
    /// For any square A
    Gmres,
    /// Least squares, for an A of any shape
    Lsqr,
    /// A sparse factorisation
    Direct,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Preconditioner {
    /// Whichever should be fastest; with a --method, Jacobi unless the diagonal has a zero
    Auto,
    /// The plain method
    None,
    /// The inverse of the diagonal
    Jacobi,
    /// Jacobi and a polynomial of degree 3, for a symmetric positive definite A
    Chebyshev,
    /// Symmetric successive over-relaxation, by --omega
    Ssor,
    /// Incomplete Cholesky factors, for a symmetric positive definite A
    Ic0,
    /// Incomplete LU factors
    Ilu0,
    /// Algebraic multigrid
    Amg,
}

pub fn solve(runner: &Runner, options: &Solve, started: Instant) -> Result<(), Error> {
    let script = options.text().and_then(|text| Script::new(Path::new("solve.scl"), text, options.inputs()));
    let script = runner.together(script)?;
    if options.rhs.is_none() && runner.leads() {
        terminal::tell("right-hand side: A times ones, as there is no --rhs\n");
    }
    if options.dry_run {
        return runner
            .on_leader(|| predict_script(runner, script, (&options.running.choice, false), started))
            .map(drop);
    }
    let save: Vec<_> = options.output.iter().map(|path| ("x".to_owned(), path.clone())).collect();
    let outputs = run_script(runner, script, &options.running, &save, started)?;
    runner.together(outputs.as_ref().map_or(Ok(()), |outputs| verdict(outputs, options.tol)))
}

impl Solve {
    fn text(&self) -> Result<String, Error> {
        let has_columns = self.rhs.as_deref().is_some_and(crate::formats::holds_columns);
        let is_complex = crate::formats::holds_complex(&self.matrix, true)
            || self
                .rhs
                .iter()
                .chain(&self.guess)
                .any(|path| crate::formats::holds_complex(path, has_columns));
        let text =
            program([&identifier(self.method), &identifier(self.precondition)], is_complex, has_columns)?;
        Ok(text + "const is_embedded = false;\n")
    }

    fn inputs(&self) -> Inputs {
        let numbers = [
            ("tol", format!("{:e}", self.tol)),
            ("omega", format!("{:e}", self.omega)),
            ("limit", self.limit.to_string()),
            ("restart", self.restart.to_string()),
        ];
        let files = [("A", Some(&self.matrix)), ("b", self.rhs.as_ref()), ("guess", self.guess.as_ref())];
        Inputs {
            set: numbers.map(|(name, value)| (name.to_owned(), value)).into(),
            load: files
                .into_iter()
                .filter_map(|(name, path)| Some((name.to_owned(), path?.clone())))
                .collect(),
            arguments: Vec::new(),
            memory: self.running.choice.memory,
        }
    }
}

/// The SCL of a solve by the method and the preconditioner of these names, but for `is_embedded`.
pub fn program(names: [&str; 2], is_complex: bool, has_columns: bool) -> Result<String, Error> {
    use Preconditioner::{Amg, Auto, Ic0, Ilu0, Ssor};
    let (method, preconditioner): (Method, Preconditioner) =
        (named(names[0], "method")?, named(names[1], "preconditioner")?);
    let by = format!("by_{}", identifier(method));
    let with = |name: &str| format!("{{ require_square(p.A); (with_{name}(p, |M| {by}(p, M)), kept) }}");
    let solver = match (method, preconditioner) {
        (Method::Auto, Auto) => "automatic(p, kept)".into(),
        (Method::Lsqr | Method::Direct, Auto | Preconditioner::None) => format!("({by}(p), kept)"),
        (Method::Lsqr | Method::Direct, _) => {
            return Err(Error::Usage(format!("the method `{}` takes no preconditioner", names[0])));
        }
        (_, Amg) => format!("{{ require_square(p.A); with_amg(p, kept, |M| {by}(p, M)) }}"),
        (Method::Minres, Auto) => with("magnitudes"),
        _ => with(&identifier(preconditioner)),
    };
    let may_reorder = !matches!(preconditioner, Ssor | Ic0 | Ilu0) && method != Method::Direct;
    let sides = if has_columns { include_str!("several_sides.scl") } else { include_str!("one_side.scl") };
    let text = [
        include_str!("problem.scl"),
        include_str!("methods.scl"),
        include_str!("structure.scl"),
        include_str!("automatic.scl"),
        sides,
    ]
    .concat();
    let number = if is_complex { "complex" } else { "f64" };
    Ok(format!(
        "type number = {number}; const may_reorder = {may_reorder}; let solver = |p, kept| {solver}; {text}"
    ))
}

fn named<T: ValueEnum>(name: &str, what: &str) -> Result<T, Error> {
    T::from_str(&name.replace('_', "-"), true).map_err(|_| {
        let known: Vec<_> = T::value_variants().iter().cloned().map(identifier).collect();
        Error::Usage(format!("there is no {what} `{name}`; there are {}", known.join(", ")))
    })
}

fn identifier(choice: impl ValueEnum) -> String {
    choice.to_possible_value().expect("bug in spp: a choice has no name").get_name().replace('-', "_")
}

fn tolerance(text: &str) -> Result<f64, &'static str> {
    let valid = |tol: &f64| tol.is_finite() && *tol >= 0.0;
    text.parse().ok().filter(valid).ok_or("it must be a number that is not negative, such as 1e-8")
}

fn relaxation(text: &str) -> Result<f64, &'static str> {
    let valid = |omega: &f64| 0.0 < *omega && *omega < 2.0;
    text.parse().ok().filter(valid).ok_or("it must be a number above 0 and below 2, such as 1.5")
}

/// What to tell the user for each field of the `stop` of `solvers`, but `tolerance`.
const FAILURES: [(&str, &str); 6] = [
    (
        "singular",
        "the matrix looks singular, and the system to have no solution; `--method lsqr` comes nearest",
    ),
    ("stagnation", "the residual has stopped falling; try another --method or --precondition"),
    ("limit", "it reached the limit; raise --limit, or try another --method or --precondition"),
    (
        "indefinite",
        "the matrix or preconditioner is not positive definite, as CG needs; try GMRES, with `--method gmres`",
    ),
    ("breakdown", "the method broke down; try another --method, and check that A is not singular"),
    (
        "rounding",
        "rounding keeps the true residual above the tolerance; raise --tol or, if it is far above, try another --method",
    ),
];

fn verdict(outputs: &Map<String, Value>, tol: f64) -> Result<(), Error> {
    let Some((stop, _)) = FAILURES.iter().find(|(field, _)| outputs["stop"][field] == true) else {
        return Ok(());
    };
    let (iterations, residual) = (outputs["iterations"].as_i64(), outputs["residual"].as_f64());
    Err(failure(stop, iterations.unwrap_or(0), residual.unwrap_or(f64::NAN), tol))
}

/// For a solve that ended with this field of `stop`.
pub fn failure(stop: &str, iterations: i64, residual: f64, tol: f64) -> Error {
    let reason = FAILURES.iter().find(|(field, _)| *field == stop).map_or(stop, |(_, reason)| reason);
    let rows = if residual <= tol { ", but it is too large in the rows with small entries" } else { "" };
    let residual = if residual.is_finite() { format!("{residual:.2e}") } else { "not finite".into() };
    Error::NotConverged(format!(
        "{reason}\nAt iteration {iterations}, the true residual is {residual}{rows}."
    ))
}
