//! The extern kernels that are part of `spp`. `app-skeletons/src/direct.scl` declares them.

use scl_lang::scalar::Scalar;
use spp_direct::{Matrix, OutOfMemory, Solver};

use super::{Value, floats};

/// The error is the length of a column for which there is no memory.
pub(super) fn run(solver: &Solver, name: &str, args: &[Value]) -> Result<Vec<Value>, usize> {
    let array = |k: usize| match &args[2 * k..] {
        [Value::Scalar(length), Value::Column(column), ..] => (column, length.to_int() as usize),
        _ => unreachable!("bug in spp: `{name}` lacks an array"),
    };
    let [lengths, cols] = [0, 1].map(array).map(|(column, length)| &column.ints()[..length]);
    let floats_of = |k| Some(array(k)).map_or(&[][..], |(column, length)| &column.floats()[..length]);
    let (matrix, lacking) = (Matrix { lengths, cols, vals: floats_of(2) }, |OutOfMemory(length)| length);
    if name == "_analyse" {
        let cost = solver.cost(matrix).map_err(lacking)?;
        let figures = [cost.operations, cost.bytes, solver.room()];
        return Ok(vec![Value::Column(floats(3, |k| Scalar::F64(figures[k])).ok_or(3usize)?)]);
    }
    let (x, outcome) = solver.solve(matrix, floats_of(3)).map_err(lacking)?;
    let x = floats(x.len(), |k| Scalar::F64(x[k])).ok_or(x.len())?;
    Ok(vec![Value::Scalar(Scalar::Int(outcome as i64)), Value::Column(x)])
}

#[cfg(test)]
mod tests {
    use spp_direct::Outcome;

    use super::*;

    /// Convection on a square, in which some points lack a diagonal entry. The room is too small for pivoting to step in.
    #[test]
    fn a_nearly_symmetric_pattern_needs_no_pivoting() {
        let (side, n) = (40, 1600);
        let links = [(-side, -1.3), (-1, -1.6), (0, 4.0), (1, -0.4), (side, -0.7), (side + 1, 0.1)];
        let row = |i: i64| {
            let is_there = move |&(j, _): &(i64, f64)| (0..n).contains(&j) && (j != i || i % 97 != 0);
            links.into_iter().map(move |(step, val)| (i + step, val)).filter(is_there)
        };
        let lengths: Vec<_> = (0..n).map(|i| row(i).count() as i64).collect();
        let (cols, vals): (Vec<_>, Vec<_>) = (0..n).flat_map(row).unzip();
        let b: Vec<f64> = (0..n).map(|i| row(i).map(|(j, val)| val * (j % 7) as f64).sum()).collect();
        let (matrix, solver) =
            (Matrix { lengths: &lengths, cols: &cols, vals: &vals }, Solver::new(u64::MAX));
        solver.limit_memory(2 * solver.cost(matrix).ok().unwrap().bytes as u64 + 100);
        let (x, outcome) = solver.solve(matrix, &b).ok().unwrap();
        assert!(matches!(outcome, Outcome::Solved));
        assert!(x.iter().enumerate().all(|(j, x)| (x - (j % 7) as f64).abs() < 1e-9));
    }
}
