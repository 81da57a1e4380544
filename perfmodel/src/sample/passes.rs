//! Samples the points of inner passes and loops, and collects what they give to their sinks.

use scl_lang::ir::{Atom, Operator, Pass, SinkKind, Var};
use scl_lang::scalar::Scalar;
use spp_placement::walk::Value;

use super::interpreter::Interpreter;
use super::relevance::counts_up;
use super::summary::{Sampled, Summary};
use super::tallies::{Collected, WHOLE};

/// Samples come in runs of this many neighbours, which show how local their reads are.
pub const RUN: usize = 4;
/// The runs sampled of a long inner pass or loop.
const INNER_RUNS: usize = 6;

impl Collected {
    fn column<'p>(&self, column: usize) -> Sampled<'p> {
        match self.is_complete() {
            true => Summary::listed(self.puts.iter().map(|(_, values)| values[column]).collect()),
            false => Summary::unknown(self.count.round() as usize),
        }
    }
}

impl<'k, 'p> Interpreter<'k, 'p> {
    /// What one point of an outermost pass gives to each sink.
    pub fn point_alone(&mut self, pass: &'k Pass, shape: &[usize], index: usize) -> Vec<Collected> {
        self.open(pass);
        self.point(pass, &shape[1..], index);
        self.close(pass)
    }

    /// Gives an estimate of the total so far, if the sink counts.
    pub fn put(&mut self, sink: Var, atoms: &[Atom]) -> Option<Scalar> {
        let values: Vec<_> = atoms.iter().map(|&value| self.scalar(value)).collect();
        let operator = self.sinks.get(&sink)?.0;
        operator.iter().for_each(|operator| operator.body.walk(&mut |stmt| self.count_arithmetic(stmt)));
        let is_flag = |var: Var| self.insight().is_some_and(|insight| insight.flags.contains(&var));
        // A condition that is unknown is taken to hold half the time.
        let half = atoms.first().and_then(|atom| atom.var()).filter(|&var| is_flag(var)).map(|_| 0.5);
        let first = values.first().copied().flatten().map(Scalar::to_f64).or(half);
        let (_, collected) = self.sinks.get_mut(&sink).filter(|_| self.weight > 0.0)?;
        let times = self.weight / collected.unit;
        collected.count += times;
        collected.total = collected.total.zip(first).map(|(total, value)| total + times * value);
        collected.puts.push((times, values));
        collected
            .total
            .filter(|_| operator.is_some_and(counts_up))
            .map(|total| Scalar::Int(total.round() as i64))
    }

    pub fn inner_pass(&mut self, pass: &'k Pass) -> Vec<Sampled<'p>> {
        let Some(size) = self.size(pass.size) else { return Vec::new() };
        let extents: Vec<_> = pass.axes.iter().map(|axis| self.size(axis.extent).unwrap_or(1)).collect();
        self.open(pass);
        self.sampled(size, WHOLE, |this, index| this.point(pass, &extents, index));
        let collected = self.close(pass);
        pass.sinks
            .iter()
            .zip(collected)
            .flat_map(|(sink, collected)| self.results(&sink.kind, &collected))
            .collect()
    }

    /// Visits at `most` so many of `0..size`, in runs of consecutive ones, weighted so that they count for all.
    pub fn sampled(&mut self, size: usize, most: usize, mut visit: impl FnMut(&mut Self, usize)) {
        let (runs, run) = match size {
            _ if self.fuel <= 0 => (1, size.min(1)),
            _ if size <= most => (1, size),
            _ if most < 2 * RUN => (most, 1),
            _ => (INNER_RUNS.min(most / RUN), RUN),
        };
        let (warm, mut next) = (self.warm, 0);
        for first in (0..runs).map(|k| ((size - run) as f64 / runs as f64 * (k as f64 + 0.5)) as usize) {
            for position in first..first + run {
                self.warm = warm && position == next;
                next = position + 1;
                self.weighted(size as f64 / (runs * run) as f64, |this| visit(this, position));
            }
        }
        self.warm = warm;
    }

    fn point(&mut self, pass: &'k Pass, extents: &[usize], index: usize) {
        let int = |value: usize| Value::Scalar(Scalar::Int(value as i64));
        self.values.insert(pass.index, int(index));
        let mut rest = index;
        for (axis, &extent) in pass.axes.iter().zip(extents).rev() {
            self.values.insert(axis.index, int(rest % extent.max(1)));
            rest /= extent.max(1);
        }
        self.block(&pass.body);
    }

    fn open(&mut self, pass: &'k Pass) {
        let empty = || Collected { unit: self.weight, total: Some(0.0), ..Collected::default() };
        self.sinks.extend(pass.sinks.iter().map(|sink| (sink.name, (sink.kind.operator(), empty()))));
    }

    fn close(&mut self, pass: &Pass) -> Vec<Collected> {
        pass.sinks.iter().map(|sink| self.sinks.remove(&sink.name).unwrap_or_default().1).collect()
    }

    fn results(&mut self, kind: &'k SinkKind, collected: &Collected) -> Vec<Sampled<'p>> {
        let count = collected.count.round();
        match kind {
            SinkKind::Write => vec![collected.column(0)],
            SinkKind::Append(columns) => {
                let columns = (0..*columns).map(|column| collected.column(column));
                [Value::Scalar(Scalar::Int(count as i64))].into_iter().chain(columns).collect()
            }
            SinkKind::Reduce(operator) => match collected.total.filter(|_| counts_up(operator)) {
                Some(total) => vec![Value::Scalar(Scalar::Int(total.round() as i64))],
                None => self.weighted(0.0, |this| this.fold(operator, collected)),
            },
            SinkKind::Scan(operator) => match collected.total.filter(|_| counts_up(operator)) {
                Some(total) => vec![Summary::ramp(count as usize, total / count.max(1.0))],
                None => vec![Summary::unknown((count as usize).saturating_add(1)); operator.neutral.len()],
            },
        }
    }

    fn fold(&mut self, operator: &'k Operator, collected: &Collected) -> Vec<Sampled<'p>> {
        if !collected.is_complete() || collected.total.is_none() {
            return vec![Value::Unknown; operator.neutral.len()];
        }
        let mut total = self.all(&operator.neutral);
        for (_, values) in &collected.puts {
            self.bind(&operator.left, total);
            self.bind(&operator.right, values.iter().map(|&value| value.into()));
            total = self.block(&operator.body);
        }
        total
    }
}
