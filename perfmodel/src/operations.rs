//! The classes of operation that the model counts and prices.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    /// A simple operation, load or store in a pass that the compiler can vectorise.
    Vector,
    /// The same elsewhere.
    Scalar,
    /// The same in a loop whose trips wait for each other.
    Chained,
    /// The same on rows stored in slices.
    Sliced,
    /// The same where neighbouring rows also read neighbouring elements.
    Banded,
    /// The start of an inner pass or loop.
    Row,
    /// An integer division or remainder.
    Divide,
    /// A float division or square root.
    Root,
    /// `exp`, `sin`, `**` and the like.
    Function,
    Random,
    /// Sorting `n` elements takes `n log2 n` of these.
    Sort,
    /// Grouping one element.
    Group,
}

/// A figure for each class: a count, or a cost. In a profile it is a table, in which a missing class costs nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "BTreeMap<Class, f64>", into = "BTreeMap<Class, f64>")]
pub struct PerClass(pub [f64; Class::ALL.len()]);

impl Class {
    pub const ALL: [Class; 12] = {
        use Class::*;
        [Vector, Scalar, Chained, Sliced, Banded, Row, Divide, Root, Function, Random, Sort, Group]
    };
}

impl PerClass {
    pub fn dot(&self, other: &PerClass) -> f64 {
        self.0.iter().zip(other.0).map(|(a, b)| a * b).sum()
    }

    pub fn times(self, factor: f64) -> PerClass {
        PerClass(self.0.map(|value| value * factor))
    }

    pub fn add(&mut self, other: PerClass) {
        self.0.iter_mut().zip(other.0).for_each(|(own, more)| *own += more);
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
