//! A column as the model knows it: its length, and a way to get a few of its elements.

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHasher;
use scl_lang::data::{Column, Leaf};
use scl_lang::scalar::{Scalar, random};
use spp_placement::walk::Value;

use super::producer::Producer;

/// A value in a sample. Inside a step, `Unknown` may also stand for a column.
pub type Sampled<'p> = Value<Rc<Summary<'p>>>;

pub struct Summary<'p> {
    /// Summaries with one id and one length give the same elements.
    pub id: u64,
    pub length: usize,
    pub(super) source: Source<'p>,
}

pub(super) enum Source<'p> {
    Unknown,
    Loaded(Arc<Column>),
    Listed(Vec<Option<Scalar>>),
    /// Offsets of rows of this mean length.
    Ramp(f64),
    /// Positions in the column itself, in no order.
    Shuffled,
    /// The links of so many points in breadth-first order, which lead about so far: to the level before, and the one after.
    Banded {
        points: usize,
        reach: usize,
    },
    /// Stretches of other columns, each with its first element there. A later one covers an earlier one.
    Pasted(Vec<(Range<usize>, Rc<Summary<'p>>, usize)>),
    /// One column of one sink of a pass.
    Produced {
        producer: Rc<Producer<'p>>,
        sink: usize,
        column: usize,
    },
}

impl<'p> Summary<'p> {
    pub fn of_leaf(leaf: &Leaf) -> Sampled<'p> {
        match leaf {
            Leaf::Scalar(value) => Value::Scalar(*value),
            Leaf::Column(column) => Summary::value(
                Arc::as_ptr(column).addr() as u64,
                column.len(),
                Source::Loaded(column.clone()),
            ),
        }
    }

    pub fn unknown(length: usize) -> Sampled<'p> {
        Summary::value(0, length, Source::Unknown)
    }

    pub(super) fn listed(elements: Vec<Option<Scalar>>) -> Sampled<'p> {
        Summary::value(identify(&elements, &[], |_| true), elements.len(), Source::Listed(elements))
    }

    pub fn ramp(rows: usize, mean: f64) -> Sampled<'p> {
        Summary::value(mean.to_bits(), rows.saturating_add(1), Source::Ramp(mean))
    }

    pub(super) fn shuffled(length: usize) -> Sampled<'p> {
        Summary::value(1, length, Source::Shuffled)
    }

    pub fn banded(length: usize, points: usize, reach: usize) -> Rc<Summary<'p>> {
        Rc::new(Summary {
            id: identify((points, reach), &[], |_| true),
            length,
            source: Source::Banded { points, reach },
        })
    }

    pub(super) fn value(id: u64, length: usize, source: Source<'p>) -> Sampled<'p> {
        Value::Column(Rc::new(Summary { id, length, source }))
    }

    /// An element, or one like it. Each statement that is interpreted for it takes one of `fuel`.
    pub fn get(&self, index: usize, fuel: &mut i64) -> Option<Scalar> {
        match &self.source {
            // A length may be an estimate, so a produced column also has elements just past its end.
            Source::Produced { producer, sink, column } => producer.get(*sink, *column, index, fuel),
            _ if index >= self.length => None,
            Source::Unknown => None,
            Source::Pasted(pieces) => {
                let (own, source, from) = pieces.iter().rfind(|(own, ..)| own.contains(&index))?;
                source.get(from + index - own.start, fuel)
            }
            Source::Loaded(column) => Some(column.get(index)),
            Source::Listed(elements) => elements[index],
            Source::Ramp(mean) => Some(Scalar::Int((mean * index as f64).round() as i64)),
            &Source::Banded { points, reach } => {
                let (own, side) =
                    (index as f64 / self.length as f64 * points as f64, (index % 3) as f64 - 1.0);
                let link = own + side * reach as f64 + 16.0 * random(0, index as i64);
                Some(Scalar::Int((link as i64).clamp(0, points as i64 - 1)))
            }
            Source::Shuffled => Some(Scalar::Int((random(0, index as i64) * self.length as f64) as i64)),
        }
    }

    /// With one element changed. If it is not known which, nothing is known of any.
    pub(super) fn with(&self, index: Option<usize>, value: Option<Scalar>) -> Sampled<'p> {
        match (&self.source, index) {
            (Source::Listed(elements), Some(index)) if index < self.length => {
                let mut elements = elements.clone();
                elements[index] = value;
                Summary::listed(elements)
            }
            _ => Summary::unknown(self.length),
        }
    }

    /// With `source` from its element `from` in the place of `at`. Of a column that is put together from many, little is known.
    pub(super) fn pasted(
        self: &Rc<Self>,
        at: Range<usize>,
        (source, from): (&Rc<Self>, usize),
        length: usize,
    ) -> Sampled<'p> {
        const MOST_PIECES: usize = 8;
        let mut pieces = match &self.source {
            Source::Pasted(pieces) => pieces.clone(),
            _ => vec![(0..self.length, self.clone(), 0)],
        };
        if pieces.len() == MOST_PIECES || matches!(source.source, Source::Pasted(_)) {
            return Summary::unknown(length);
        }
        let id = identify((self.id, source.id, &at, from), &[], |_| true);
        pieces.push((at, source.clone(), from));
        Summary::value(id, length, Source::Pasted(pieces))
    }

    pub(super) fn resized(&self, length: usize) -> Sampled<'p> {
        match &self.source {
            Source::Listed(elements) if length <= self.length => Summary::listed(elements[..length].into()),
            _ => Summary::unknown(length),
        }
    }

    /// How many passes lie between it and what is known outright.
    pub(super) fn depth(&self) -> usize {
        match &self.source {
            Source::Produced { producer, .. } => producer.depth,
            Source::Pasted(pieces) => pieces.iter().map(|(_, source, _)| source.depth()).max().unwrap_or(0),
            _ => 0,
        }
    }
}

/// A hash of `what`, of the lengths of `values`, and of the contents of those whose slot `matters`.
pub(super) fn identify(what: impl Hash, values: &[Sampled], matters: impl Fn(usize) -> bool) -> u64 {
    let mut hasher = FxHasher::default();
    what.hash(&mut hasher);
    for (slot, value) in values.iter().enumerate() {
        let column = value.column();
        column.map(|column| column.length).hash(&mut hasher);
        matters(slot).then(|| (value.scalar(), column.map(|column| column.id))).hash(&mut hasher);
    }
    hasher.finish()
}
