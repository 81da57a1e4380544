//! Where the elements of each column are valid, how full each memory gets, and what is likely to be in its caches.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::{Rc, Weak};

use spp_placement::plan::StepId;
use spp_placement::ranges::Ranges;
use spp_placement::residency::{Distribution, Distributions, Planner, Residency};

use crate::sample::Summary;

pub type Column<'p> = Rc<RefCell<Array<'p>>>;

pub struct Array<'p> {
    pub summary: Rc<Summary<'p>>,
    /// The bytes of an element.
    pub width: f64,
    pub distribution: Rc<Distribution>,
    pub held: Residency,
    /// By unit: when a kernel last touched it, and how many bytes.
    touched: Vec<Option<(u64, f64)>>,
    pub origin: Option<StepId>,
    /// Work on an input belongs to the `prepare` phase.
    pub is_input: bool,
    pub derived: Derived<'p>,
}

/// What an executor works out once about a column, and then keeps.
#[derive(Clone, Default)]
pub struct Derived<'p> {
    /// The exchanges of ghosts that its contents have been through.
    pub fetched: BTreeSet<u64>,
    pub inspected: bool,
    pub grouped: bool,
    /// For the columns of a mesh: whether a numbering has been found from it, and its copy in that.
    pub is_searched: bool,
    pub copy: Option<Column<'p>>,
    /// The ranks that hold elements next to this one's, if a layout has spread it.
    pub neighbours: Option<usize>,
    /// The bytes of the copy of its rows in SELL form, for each unit that has one.
    pub slices: BTreeMap<(usize, i64), f64>,
}

/// The memories of one rank, one for each unit.
pub struct Memories<'p> {
    pub planner: Planner,
    pub distributions: Distributions,
    live: Vec<Weak<RefCell<Array<'p>>>>,
    /// The most bytes that each has held, and the largest column in it.
    pub peaks: Vec<(f64, f64)>,
    clock: u64,
}

impl Array<'_> {
    pub fn all(&self) -> Ranges {
        Ranges::from(0..self.summary.length)
    }

    /// It lies where `old` does, in memories and in caches.
    pub fn inherit(&mut self, old: &Array) {
        self.distribution = old.distribution.clone();
        (self.held, self.touched) = (old.held.clone(), old.touched.clone());
    }

    pub fn bytes(&self, elements: &Ranges) -> f64 {
        elements.count() as f64 * self.width
    }
}

impl<'p> Memories<'p> {
    pub fn new(planner: Planner, units: usize) -> Self {
        Memories {
            planner,
            distributions: Distributions::sampled(),
            live: Vec::new(),
            peaks: vec![(0.0, 0.0); units],
            clock: 0,
        }
    }

    /// A column that is not valid anywhere yet.
    pub fn column(&mut self, summary: Rc<Summary<'p>>, width: usize, origin: Option<StepId>) -> Column<'p> {
        let (held, touched) = (Residency::nowhere(self.peaks.len() - 1), vec![None; self.peaks.len()]);
        let (distribution, derived) = (self.distributions.everywhere(), Derived::default());
        let array = Array {
            summary,
            width: width as f64,
            distribution,
            held,
            touched,
            origin,
            is_input: false,
            derived,
        };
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
            let window = |device: usize| array.held.devices[device].window.clone().unwrap_or_default().into();
            let bytes = array.bytes(&unit.checked_sub(1).map_or_else(|| array.held.on_host.clone(), window));
            held +=
                bytes + array.derived.slices.range((unit, 0)..(unit + 1, 0)).map(|(_, own)| own).sum::<f64>();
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
            let before = column.borrow_mut().touched[unit].replace((self.clock, *bytes));
            since = before.map_or(since, |(when, _)| since.min(when));
        }
        let touches = self.live.iter().filter_map(|column| column.upgrade()?.borrow().touched[unit]);
        touches.filter(|&(when, _)| when >= since).map(|(_, bytes)| bytes).sum()
    }
}
