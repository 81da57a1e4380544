//! The classes of operation that the model counts and prices.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// A simple operation, load or store in a vector loop.
    Vector,
    /// The same in one that has branches, on a device, which goes both ways.
    Masked,
    /// The same elsewhere.
    Scalar,
    /// The same in a `while`.
    Chained,
    /// The same on rows stored in SELL form.
    Sliced,
    /// The same where neighbouring rows also read neighbouring elements.
    Banded,
    /// The same in a loop inside a vector loop, as in a matrix product that runs in tiles.
    Tiled,
    /// The time for which a product of floats holds a multiplier, in a pass that vectorises and in any other. It is
    /// also a simple operation.
    Product,
    ScalarProduct,
    /// The start of an inner pass or loop.
    Row,
    /// The same for a vector loop that reduces, with joining its lanes at the end.
    Edge,
    /// Each further read of a column by a vector, as a stencil makes.
    Neighbour,
    /// A branch, or the end of a loop, that the processor does not foresee.
    Branch,
    /// Waiting for the result of one float multiplication. It overlaps with all other work.
    Latency,
    /// What a read costs extra when the next point does not read the next element.
    Apart,
    /// Appending one value, as a `filter` does.
    Append,
    /// The `min` or `max` of floats in a pass that vectorises.
    Extreme,
    /// An integer division or remainder.
    Divide,
    /// A float division or square root in a pass that vectorises.
    Root,
    /// The same elsewhere.
    ScalarRoot,
    /// `exp` or `ln`.
    Function,
    /// `sin` or `cos`.
    Trigonometric,
    /// `**` on floats.
    Power,
    /// `tanh` and the other functions.
    Special,
    Random,
    /// Sorting `n` elements takes `n log2 n` of these.
    Sort,
    /// The same where they are their own keys, and no positions go along.
    DirectSort,
    /// Grouping one element.
    Group,
    /// Format 3 also has these figures, which others now stand for.
    #[serde(alias = "converting", alias = "sliced_row", alias = "logarithm", alias = "far_trigonometric")]
    #[serde(
        alias = "sum_latency",
        alias = "fused_latency",
        alias = "extreme_latency",
        alias = "join_latency"
    )]
    #[serde(alias = "awaited", alias = "erf", alias = "far_erf")]
    Merged,
}

/// A figure for each class: a count, or a cost. In a profile it is a table, in which a missing class costs nothing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "BTreeMap<Class, f64>", into = "BTreeMap<Class, f64>")]
pub struct PerClass(pub [f64; Class::ALL.len()]);

impl Class {
    #[rustfmt::skip]
    pub const ALL: [Class; 28] = {
        use Class::*;
        [
            Vector, Masked, Scalar, Chained, Sliced, Banded, Tiled, Product, ScalarProduct, Row, Edge, Neighbour,
            Branch, Latency, Apart, Append, Extreme, Divide, Root, ScalarRoot, Function, Trigonometric, Power, Special,
            Random, Sort, DirectSort, Group,
        ]
    };

    pub(crate) fn is_wide(self) -> bool {
        matches!(self, Class::Vector | Class::Masked)
    }

    pub(crate) fn is_in_lanes(self) -> bool {
        self.is_wide() || self == Class::Tiled
    }

    /// Roughly, the places that one takes among the instructions that a processor looks ahead.
    fn instructions(self) -> f64 {
        match self {
            Class::Branch | Class::Apart | Class::Product | Class::ScalarProduct | Class::Latency => 0.0,
            Class::Random => 10.0,
            _ if (Class::Function..=Class::Special).contains(&self) => 50.0,
            _ => 1.0,
        }
    }
}

impl PerClass {
    pub fn dot(&self, other: &PerClass) -> f64 {
        self.0.iter().zip(other.0).map(|(a, b)| a * b).sum()
    }

    pub fn sum(&self) -> f64 {
        self.0.iter().sum()
    }

    pub(crate) fn instructions(&self) -> f64 {
        self.dot(&PerClass(Class::ALL.map(Class::instructions)))
    }

    /// Counts everything of class `from` as class `to`.
    pub fn reclassify(&mut self, from: Class, to: Class) {
        let moved = std::mem::take(&mut self[from]);
        self[to] += moved;
    }

    pub fn times(self, factor: f64) -> PerClass {
        PerClass(self.0.map(|value| value * factor))
    }

    pub fn add(&mut self, other: PerClass) {
        self.0.iter_mut().zip(other.0).for_each(|(own, more)| *own += more);
    }
}

impl Default for PerClass {
    fn default() -> PerClass {
        PerClass([0.0; Class::ALL.len()])
    }
}

impl Index<Class> for PerClass {
    type Output = f64;

    fn index(&self, class: Class) -> &f64 {
        &self.0[class as usize]
    }
}

impl IndexMut<Class> for PerClass {
    fn index_mut(&mut self, class: Class) -> &mut f64 {
        &mut self.0[class as usize]
    }
}

impl From<BTreeMap<Class, f64>> for PerClass {
    fn from(table: BTreeMap<Class, f64>) -> PerClass {
        PerClass(Class::ALL.map(|class| table.get(&class).copied().unwrap_or(0.0)))
    }
}

impl From<PerClass> for BTreeMap<Class, f64> {
    fn from(figures: PerClass) -> Self {
        Class::ALL.into_iter().zip(figures.0).filter(|&(_, value)| value != 0.0).collect()
    }
}
