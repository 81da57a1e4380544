//! Where the elements of each column are valid, how full each memory gets, and what is likely to be in its caches.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use spp_placement::plan::StepId;
use spp_placement::ranges::Ranges;

use crate::sample::Summary;

pub type Column<'p> = Rc<RefCell<Array<'p>>>;

pub struct Array<'p> {
    pub summary: Rc<Summary<'p>>,
    /// The bytes of an element.
    pub width: f64,
    /// One for each unit of the rank.
    pub copies: Vec<Copy>,
    pub origin: Option<StepId>,
    /// Work on an input belongs to the `prepare` phase.
    pub is_input: bool,
    pub derived: Derived,
}

#[derive(Clone, Debug, Default)]
pub struct Copy {
    pub valid: Ranges,
    /// When a kernel last touched it, and how many bytes.
    pub touched: Option<(u64, f64)>,
}

/// What an executor works out once about a column, and then keeps.
#[derive(Clone, Debug, Default)]
pub struct Derived {
    pub inspected: bool,
    pub grouped: bool,
    /// The ranks that hold elements next to this one's, if a layout has spread it.
    pub neighbours: Option<usize>,
    /// The bytes of the copy of its rows in slices, for each unit that has one.
    pub slices: BTreeMap<usize, f64>,
}

/// The memories of one rank, one for each unit.
pub struct Memories<'p> {
    live: Vec<Weak<RefCell<Array<'p>>>>,
    /// The most bytes that each has held, and the largest column in it.
    pub peaks: Vec<(f64, f64)>,
    clock: u64,
}

impl Array<'_> {
    pub fn all(&self) -> Ranges {
        Ranges::from(0..self.summary.length)
    }

    pub fn bytes(&self, elements: &Ranges) -> f64 {
        elements.count() as f64 * self.width
    }
}

impl<'p> Memories<'p> {
    pub fn new(units: usize) -> Self {
        Memories { live: Vec::new(), peaks: vec![(0.0, 0.0); units], clock: 0 }
    }

    /// A column that is not valid anywhere yet.
    pub fn column(&mut self, summary: Rc<Summary<'p>>, width: usize, origin: Option<StepId>) -> Column<'p> {
        let (copies, derived) = (vec![Copy::default(); self.peaks.len()], Derived::default());
        let array = Array { summary, width: width as f64, copies, origin, is_input: false, derived };
        let column = Rc::new(RefCell::new(array));
        self.live.push(Rc::downgrade(&column));
        column
    }

    /// The bytes by which a memory has outgrown its peak. Freed blocks are reused, so only these are fresh.
    pub fn growth(&mut self, unit: usize) -> f64 {
        self.live.retain(|column| column.strong_count() > 0);
        let (before, mut largest) = self.peaks[unit];
        let mut held = 0.0;
        for column in self.live.iter().filter_map(Weak::upgrade) {
            let array = column.borrow();
            let bytes = array.bytes(&array.copies[unit].valid);
            held += bytes + array.derived.slices.get(&unit).unwrap_or(&0.0);
            largest = largest.max(bytes);
        }
        self.peaks[unit] = (held.max(before), largest);
        (held - before).max(0.0)
    }

    /// Notes that a kernel touches so many bytes of each of these columns. Gives all that the unit has touched
    /// since the longest ago that it touched one of them: a cache of that size would still hold them all.
    pub fn touch(&mut self, unit: usize, columns: &[(Column<'p>, f64)]) -> f64 {
        self.clock += 1;
        let mut since = self.clock;
        for (column, bytes) in columns {
            let before = column.borrow_mut().copies[unit].touched.replace((self.clock, *bytes));
            since = before.map_or(since, |(when, _)| since.min(when));
        }
        let touches = self.live.iter().filter_map(|column| column.upgrade()?.borrow().copies[unit].touched);
        touches.filter(|&(when, _)| when >= since).map(|(_, bytes)| bytes).sum()
    }
}
