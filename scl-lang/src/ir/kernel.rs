//! What only the code that a plan derives from a program has: loops with a schedule, and explicit memory.

/// How the trips of a loop run. Whatever its kind, it means what its trips compute one after another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LoopKind {
    #[default]
    Serial,
    /// The same for a counted loop of a sequential step, inside so many others of this kind. A pilot may leave trips out.
    Paced(u8),
    /// No trip reads what another writes, or has an array of its own.
    Independent,
    /// The same but that a trip may read what a later one writes, before its own stores. So trips may still run in lockstep.
    Forward,
    /// Vector code would be a loss, as for the few trips at an edge.
    Scalar,
    /// `lanes * vectors` trips run in lockstep, each with totals of its own. Their number is a multiple of that. A loop inside it goes
    /// on while it does in any lane.
    Vector { lanes: u8, vectors: u8 },
    /// So many neighbouring work-items take its trips in turn.
    Items(u16),
    /// Each work-group takes a stretch of its trips. All its items run alike whatever stands outside `Group` loops.
    Groups,
    /// A trip for each item of a work-group. They wait for each other at its end.
    Group,
    /// Over the rows of one window of a matrix in SELL-C-σ form, several at a time.
    Window,
    /// Over the entries of one such row.
    Sell,
}

/// Each is listed with its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intrinsic {
    /// `a, b, c`: `a * b + c`, `a * b - c` or `c - a * b`, in one instruction.
    MulAdd,
    MulSub,
    SubMul,
    /// `value, usual`: the first. Whoever cannot know it should expect the second.
    Usually,
    /// `column, index, condition`: the element if the condition holds, and otherwise any value.
    LoadIf,
    /// `flag`: the first element of a column of bools that another thread may set at any time.
    Poll,
    /// `column, index`: a hint that an element will soon be read. The index may be out of range.
    Prefetch,
    /// `column, index`: an int for such a hint. It is 0 if the index is out of range, and anything if the element is not there.
    Peek,

    /// `length`: a column with no element set. A private one has a constant length, and lasts as long as its block.
    Allocate,
    Private,
    /// `length, word`: the same in a work-group's local memory, from that word on.
    Local,
    /// `length`: the same with an element for each trip of a `Group` loop, which touches no other.
    PerItem,
    /// `index, columns…`: lengthens them where they lie, so that they have that element.
    Reserve,
    /// `length, columns…`
    Truncate,
    /// `column`: another reference to it; the same or a copy, as the only reference; the end of a reference.
    Share,
    Unique,
    Release,

    /// `row`: the number of SELL windows that start before it.
    WindowAt,
    /// `number, last`: its first row, and that after its last.
    Window,
}

impl Intrinsic {
    pub fn is_multiply_add(self) -> bool {
        matches!(self, Intrinsic::MulAdd | Intrinsic::MulSub | Intrinsic::SubMul)
    }
}

impl LoopKind {
    /// The trips that run in lockstep.
    pub fn width(self) -> i64 {
        if let LoopKind::Vector { lanes, vectors } = self { i64::from(lanes) * i64::from(vectors) } else { 1 }
    }

    /// The fewest trips for which a vector loop is entered. Starting and joining several vectors of totals takes as long as a
    /// group of trips does.
    pub fn least_trips(self) -> i64 {
        self.width() * if matches!(self, LoopKind::Vector { vectors: 2.., .. }) { 2 } else { 1 }
    }
}
