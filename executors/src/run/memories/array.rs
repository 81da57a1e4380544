//! A column as one rank sees it: which rank answers for each element, and which of this rank's memories hold it.
//! Indices are global everywhere.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use scl_lang::data::{self, Leaf};
use scl_lang::types::ScalarType;
use spp_placement::access::Wanted;
use spp_placement::plan::StepId;
use spp_placement::ranges::Ranges;
use spp_placement::residency::{Distribution, Residency};
use spp_placement::walk::Value;

use super::stored::Sliced;
use crate::device::Buffer;
use crate::native::Memory;
use crate::run::renumbering::{CopyKey, Numbering};
use crate::sell::Layout;

pub type Column = Rc<RefCell<Array>>;

pub struct Array {
    pub ty: ScalarType,
    pub len: usize,
    /// Whether it was lengthened where it lies.
    pub has_grown: bool,
    /// New whenever the contents are.
    pub version: u64,
    /// The step that made it, to which its delivery as an output is charged.
    pub origin: Option<StepId>,
    pub is_input: bool,
    pub distribution: Rc<Distribution>,
    pub held: Residency,
    pub host: Option<Memory>,
    /// For an index column whose host copy was let go, the layout that can give it back.
    pub parked: Option<Arc<Layout>>,
    /// By device; as long as the team has devices.
    pub buffers: Vec<Option<Buffer>>,
    pub derived: Derived,
}

/// What has been worked out from this version of the contents.
#[derive(Default)]
pub struct Derived {
    /// The exchange schedules that have run on it, so that its ghosts are up to date.
    pub fetched: Vec<u64>,
    /// As an index column: where it was inspected, and what was found.
    pub inspected: Vec<(Ranges, Wanted, Ranges)>,
    /// As the keys of a `Group`: the length and the number of groups, and the two results.
    pub grouped: Option<((usize, usize), [Column; 2])>,
    /// As the offsets of rows: their SELL copies.
    pub sliced: Vec<Sliced>,
    /// As the links of a mesh: a better numbering of its points.
    pub numbering: Option<Rc<Numbering>>,
    /// As any column of its rows: the same in that numbering, if that can be made.
    pub copy: Option<(CopyKey, Option<Column>)>,
}

impl Array {
    pub fn all(&self) -> Ranges {
        (0..self.len).into()
    }

    /// The host's copy, of a column that has been brought there.
    pub fn memory(&self) -> &Memory {
        self.host.as_ref().expect("bug in spp: a column is read before it reaches the host")
    }

    pub fn buffer(&self, device: usize) -> &Buffer {
        self.buffers[device].as_ref().expect("bug in spp: a column has no buffer on its device")
    }

    pub fn bytes_of(&self, elements: &Ranges) -> u64 {
        (elements.count() * self.ty.bytes()) as u64
    }

    /// Whether its memory is its own to overwrite, as a loaded file's is not.
    pub fn is_writable(&self) -> bool {
        self.host.as_ref().is_none_or(Memory::is_writable)
    }
}

/// Whether a column can be changed without anything else seeing it.
pub fn is_unique(column: &Column) -> bool {
    Rc::strong_count(column) == 1 && column.borrow().is_writable()
}

/// The leaf of a value whose columns are whole on the host.
pub fn into_leaf(value: Value<Column>) -> Leaf {
    match value {
        Value::Scalar(value) => Leaf::Scalar(value),
        Value::Column(column) => {
            let (last_holder, mut array) = (Rc::strong_count(&column) == 1, column.borrow_mut());
            let whole = array.host.take_if(|_| last_holder).map(Memory::into_column);
            let whole = whole.or_else(|| array.host.as_ref().map(Memory::to_column));
            Leaf::Column(whole.unwrap_or_else(|| Arc::new(data::Column::new(array.ty))))
        }
        Value::Unknown => unreachable!("bug in spp: an executor lacks a value"),
    }
}
