//! The results of a pass that has not run: an element is found by interpreting the point that gives it.
//!
//! Where a point's row starts depends on all points before it. So a *window* of consecutive points is placed
//! where rows of the mean length would put it, and is exact within itself: a reader that goes from the offsets
//! to the elements of a row sees that row as it really is.

use std::cell::RefCell;
use std::rc::Rc;

use scl_lang::ir::{Pass, SinkKind};
use scl_lang::scalar::Scalar;
use spp_placement::Plan;
use spp_placement::plan::Step;
use spp_placement::walk::Value;

use super::interpreter::{Interpreter, Purpose};
use super::summary::{Sampled, Source, Summary, identify};
use super::tallies::Collected;

/// Elements that lie behind more passes than this are taken as unknown.
const MOST_DEPTH: usize = 4;
/// A window grows by at most this many points to reach an element; otherwise it is placed anew.
const REACH: usize = 8;
const LONGEST_WINDOW: usize = 64;

pub struct Producer<'p> {
    pub depth: usize,
    pass: &'p Pass,
    shape: Vec<usize>,
    /// For each sink, by how much a point advances it on average.
    means: Vec<Option<f64>>,
    window: RefCell<Window<'p>>,
}

struct Window<'p> {
    interpreter: Interpreter<'p, 'p>,
    first: usize,
    /// What each point gave to each sink.
    points: Vec<Vec<Collected>>,
}

impl<'p> Producer<'p> {
    pub fn results(
        plan: &'p Plan,
        step: &'p Step,
        pass: &'p Pass,
        values: Vec<Sampled<'p>>,
        shape: &[usize],
        advances: &[Option<f64>],
        id: u64,
    ) -> Vec<Sampled<'p>> {
        let depth =
            1 + values.iter().filter_map(Value::column).map(|column| column.depth()).max().unwrap_or(0);
        let producer = (depth <= MOST_DEPTH).then(|| {
            let interpreter = Interpreter::new(plan, step, Purpose::Elements, &values, 0);
            let window = RefCell::new(Window { interpreter, first: 0, points: Vec::new() });
            Rc::new(Producer { depth, pass, shape: shape.to_vec(), means: advances.to_vec(), window })
        });
        let produced = |sink: usize, column: usize, length: usize| match producer.clone() {
            Some(producer) => {
                let id = identify((id, sink, column), &[], |_| true);
                Summary::value(id, length, Source::Produced { producer, sink, column })
            }
            None => Summary::unknown(length),
        };
        let (size, mut results) = (shape[0], Vec::new());
        for (k, (sink, mean)) in pass.sinks.iter().zip(advances).enumerate() {
            let columns = 0..sink.kind.result_count();
            match (&sink.kind, *mean) {
                (SinkKind::Write, _) => results.push(produced(k, 0, size)),
                (SinkKind::Reduce(_), _) => results.extend(columns.map(|_| Value::Unknown)),
                (SinkKind::Scan(_), Some(mean)) if producer.is_none() => {
                    results.push(Summary::ramp(size, mean))
                }
                (SinkKind::Scan(_), Some(_)) => results.push(produced(k, 0, size.saturating_add(1))),
                (SinkKind::Scan(_), None) => {
                    results.extend(columns.map(|_| Summary::unknown(size.saturating_add(1))))
                }
                (SinkKind::Append(columns), mean) => {
                    // A sample that kept nothing does not show that the whole pass keeps nothing.
                    let count = ((mean.unwrap_or(0.0) * size as f64).round() as i64).max((size > 0).into());
                    results.push(Value::Scalar(Scalar::Int(count)));
                    results.extend((0..*columns).map(|column| produced(k, column, count as usize)));
                }
            }
        }
        results
    }

    pub fn get(&self, sink: usize, column: usize, index: usize, fuel: &mut i64) -> Option<Scalar> {
        let window = &mut *self.window.borrow_mut();
        window.interpreter.fuel = *fuel;
        let element = match self.pass.sinks[sink].kind {
            SinkKind::Scan(_) => self.offset(window, sink, index).map(|offset| Scalar::Int(offset as i64)),
            SinkKind::Append(_) => self.appended(window, sink, column, index),
            _ => {
                window.approach(index);
                self.point(window, index).and_then(|point| point[sink].element(column, 0.0))
            }
        };
        *fuel = window.interpreter.fuel;
        element
    }

    /// What a point at or after the window's start gives.
    fn point<'w>(&self, window: &'w mut Window<'p>, index: usize) -> Option<&'w [Collected]> {
        while window.end() <= index && index < self.shape[0] && window.interpreter.fuel > 0 {
            let point = window.interpreter.point_alone(self.pass, &self.shape, window.end());
            window.points.push(point);
        }
        window.points.get(index - window.first).map(Vec::as_slice)
    }

    fn offset(&self, window: &mut Window<'p>, sink: usize, index: usize) -> Option<f64> {
        window.approach(index);
        let mean = self.means[sink]?;
        let mut offset = (mean * window.first as f64).round();
        for before in window.first..index {
            offset += self.point(window, before).and_then(|point| point[sink].advance()).unwrap_or(mean);
        }
        Some(offset.round())
    }

    fn appended(&self, window: &mut Window<'p>, sink: usize, column: usize, index: usize) -> Option<Scalar> {
        let (mean, position) = (self.means[sink].filter(|&mean| mean > 0.0)?, index as f64);
        let start = |window: &Window| (mean * window.first as f64).round();
        let held: f64 = window.points.iter().map(|point| point[sink].count).sum();
        let near = start(window)..start(window) + held + mean * REACH as f64;
        if !near.contains(&position) || window.points.len() > 2 * LONGEST_WINDOW {
            window.place(((position / mean) as usize).min(self.shape[0].saturating_sub(1)));
        }
        let mut rest = (position - start(window)).max(0.0);
        for index in window.first..window.end() + 2 * REACH {
            let collected = &self.point(window, index)?[sink];
            if rest < collected.count {
                return collected.element(column, rest);
            }
            rest -= collected.count;
        }
        None
    }
}

impl Window<'_> {
    fn end(&self) -> usize {
        self.first + self.points.len()
    }

    fn place(&mut self, first: usize) {
        self.first = first;
        self.points.clear();
    }

    /// Moves to `index` unless it is at hand. The end of the row that was just asked for always is.
    fn approach(&mut self, index: usize) {
        let longest = if index == self.end() + 1 { 2 * LONGEST_WINDOW } else { LONGEST_WINDOW };
        if index < self.first || index > self.end() + 1 || self.points.len() > longest {
            self.place(index);
        }
    }
}
