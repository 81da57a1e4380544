//! The scheduled kernel: the one description of the loops that a step becomes on a unit. The emitter prints it and the
//! model counts it, and neither decides anything about it.
//!
//! It is made of the program's own IR. Every pass has become loops of some [kind](scl_lang::ir::LoopKind) that store
//! elements one by one. A `Pass` that is left has one point and only `Reduce` sinks: it is a *scope* for the totals
//! into which the loops inside it put.

mod affine;
mod build;
mod groups;
mod import;
mod masking;
mod nest;
mod print;
mod product;
mod references;
mod rewrites;
mod schedule;
mod target;
mod unique;
mod verify;

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Function, Var, Vars};
use scl_lang::source::Site;

pub use affine::{Affine, Slope};
pub use masking::{is_masked, masked_store};
pub(crate) use product::{FEWEST_STEPS, only_reads};
pub use rewrites::{DIA_ROWS, JAMMED_TRIPS, SELL_ROWS, SELL_WINDOW, is_per_lane, vector_function};
pub use schedule::schedule;
pub use target::Target;

#[derive(Debug)]
pub struct Kernel {
    pub target: Target,
    pub vars: Vars,
    /// As the step's own. All of the kernel but the program's functions sees them, and the outputs.
    pub captures: Vec<Var>,
    /// The columns that the points of a pass store into, and on a device then those that they append to.
    pub outputs: Vec<Var>,
    /// That of a pass takes its first point, that after its last, and the [number](Rewrite::number) of its variant. It
    /// yields its totals, and on a CPU then its appended columns. Where a device runs it twice, it also takes whether
    /// this is the second time, which stores, and the totals of all earlier points. That of another step takes only the
    /// variant, if it has any.
    pub main: Function,
    pub totals: Option<Totals>,
    /// One for each pass that folds stored rows. All fold the same.
    pub sell: Vec<Sell>,
    /// From a long one of those rows, the number of a share of it and the count of shares, to the totals of that share.
    pub long_rows: Option<Function>,
    pub groups: Vec<Groups>,
    /// The program's recursive functions, of which only those in `reached` have a body.
    pub functions: Vec<Function>,
    pub reached: Vec<usize>,
    /// The first whose guards hold is taken, and otherwise the plain nest.
    pub variants: Vec<Variant>,
    /// The counters of the loops over the step's own points.
    pub points: FxHashSet<Var>,
    /// The neighbouring work-items that take those in turn.
    pub stride: usize,
    /// For the values in vector loops that differ from lane to lane.
    pub slopes: FxHashMap<Var, Slope>,
    /// The columns that are plain arrays on the stack.
    pub private: FxHashSet<Var>,
    /// Whether each [`vector_function`] comes from the library for vectors, in its scalar code too.
    pub has_vector_functions: bool,
    /// How many neighbouring points it takes for them to go through their inner loops together.
    group: usize,
    pub notes: Vec<Note>,
}

/// How the partial results of a pass come together.
#[derive(Debug)]
pub struct Totals {
    pub neutral: Vec<Atom>,
    /// From the totals of some points, and then those of later ones, to those of both.
    pub combine: Function,
    /// On a CPU, from a range of points and the totals before it. It puts those in front of the prefixes of its scans.
    pub carry: Option<Function>,
}

/// What a loop of the kind `Sell` reads of its row, which it finds in SELL-C-σ form.
#[derive(Debug)]
pub struct Sell {
    /// Of the loop over the points.
    pub counter: Var,
    pub offsets: Var,
    /// Where the offset of the first point's row stands.
    pub first: Atom,
    /// The element's position in `index` and the `streams`.
    pub position: Var,
    pub index: Option<Var>,
    pub streams: Vec<Var>,
    /// The columns that are read through `index`.
    pub gathered: Vec<Var>,
    /// The columns that points go along after their folds. A CPU fetches them meanwhile.
    pub later: Vec<Var>,
    /// The totals of a row, and the scalars that differ from row to row. A `Window` loop has an array for each of these.
    pub totals: Vec<Var>,
    pub per_row: Vec<Var>,
    pub arrays: Vec<Var>,
}

/// The items of a work-group that share its points.
pub const GROUP: i64 = 256;

/// A variant in which they do.
#[derive(Debug)]
pub struct Groups {
    pub rewrite: Rewrite,
    /// Of its branch.
    pub condition: Atom,
    /// Roughly, those of one trip of its `Groups` loop.
    pub points: usize,
    pub local_words: usize,
    pub per_item: FxHashSet<Var>,
}

#[derive(Debug)]
pub struct Variant {
    pub rewrite: Rewrite,
    pub guards: Vec<Guard>,
}

#[derive(Clone, Debug)]
pub enum Guard {
    /// The product of these is.
    AtLeast(Vec<Size>, i64),
    /// The points leave so much of the device idle that it gains from a group for each, on loops of this length.
    Few(Size),
    /// The unit holds the rows in SELL form.
    Stored,
    /// No point touches what another changes in place.
    Apart,
    /// The device has work-groups of [`GROUP`] items. One that has not takes the plain nest by itself.
    Group,
}

/// What a launch knows besides its sizes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Circumstances {
    pub is_stored: bool,
    pub are_apart: bool,
    /// The work-items that keep the device busy.
    pub lanes: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum Size {
    /// Of one plane of a grid, as far as one worker takes them.
    Rows,
    Columns,
    Points,
    /// The simple operations of a point.
    Work,
    Of(Atom),
}

/// By its position in the schedule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rewrite(usize);

/// What a rewrite made of a loop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Note {
    pub rewrite: Rewrite,
    pub site: Site,
    pub refusal: Option<&'static str>,
}

impl Rewrite {
    /// That of the variant which it makes. The plain nest has 0.
    pub fn number(self) -> i64 {
        self.0 as i64 + 1
    }

    pub fn bit(self) -> u64 {
        1 << self.number()
    }
}

impl Kernel {
    /// For workers that each take `points` of so much `work`, of a pass with these `extents`. `captured` gives a capture by its position,
    /// if it is known.
    pub fn variant(
        &self,
        (points, work, extents): (usize, u64, &[usize]),
        captured: impl Fn(usize) -> Option<i64>,
        Circumstances { is_stored, are_apart, lanes }: Circumstances,
    ) -> Option<Rewrite> {
        let [height, width] = extents.last_chunk().copied().unwrap_or([1, points]);
        let size = |size: &Size| match *size {
            Size::Rows => Some(height.min(points / width.max(1)) as i64),
            Size::Columns => Some(width as i64),
            Size::Points => Some(points as i64),
            Size::Work => work.try_into().ok(),
            Size::Of(Atom::Const(value)) => Some(value.to_int()),
            Size::Of(Atom::Var(var)) => captured(self.captures.iter().position(|&own| own == var)?),
        };
        let holds = |guard: &Guard| match guard {
            Guard::AtLeast(sizes, least) => sizes
                .iter()
                .try_fold(1, |all: i64, own| Some(all.saturating_mul(size(own)?)))
                .is_none_or(|all| all >= *least),
            Guard::Few(length) => {
                let busy = size(length).map_or(GROUP, |length| length.min(GROUP));
                points as i64 <= (lanes as i64 / GROUP - 1) * busy
            }
            Guard::Stored => is_stored,
            Guard::Apart => are_apart,
            Guard::Group => true,
        };
        self.variants.iter().find(|variant| variant.guards.iter().all(holds)).map(|variant| variant.rewrite)
    }

    pub fn groups_of(&self, variant: Option<Rewrite>) -> Option<&Groups> {
        self.groups.iter().find(|groups| Some(groups.rewrite) == variant)
    }

    /// The rows of `width` points that hold a whole group.
    pub fn rows_together(&self, width: usize) -> usize {
        self.group.div_ceil(width.max(1))
    }

    pub fn has_undergone(&self, rewrite: &str) -> bool {
        self.notes.iter().any(|note| note.rewrite.name() == rewrite && note.refusal.is_none())
    }

    fn count_group(&self) -> usize {
        let mut group = if self.has_undergone("jam") { rewrites::jam::TRIPS } else { 1 };
        self.main.body.walk(&mut |stmt| {
            if let Some(repeat) = stmt.op.as_loop()
                && self.points.contains(&repeat.counter)
                && repeat.body.any(&mut |inner| inner.op.as_loop().is_some())
            {
                group = group.max(repeat.kind.least_trips() as usize);
            }
        });
        group
    }

    pub fn parts(&self) -> impl Iterator<Item = &Function> {
        let totals = self.totals.iter().flat_map(|totals| [&totals.combine].into_iter().chain(&totals.carry));
        let reached = self.reached.iter().map(|&function| &self.functions[function]);
        [&self.main].into_iter().chain(totals).chain(&self.long_rows).chain(reached)
    }

    fn parts_mut(&mut self) -> impl Iterator<Item = &mut Function> {
        let totals = self
            .totals
            .iter_mut()
            .flat_map(|totals| [&mut totals.combine].into_iter().chain(&mut totals.carry));
        [&mut self.main].into_iter().chain(totals).chain(&mut self.long_rows).chain(&mut self.functions)
    }
}

/// The most arithmetic statements in a row that a C compiler is given. It takes quadratic time over them.
pub const LONGEST_RUN: usize = 1024;
