//! Windows of columns in a device's memory.

use std::any::Any;
use std::ops::Range;

use scl_lang::types::ScalarType;

/// Something of a device's own, which only that device looks into.
pub struct Handle(Box<dyn Any>);

pub struct Buffer {
    pub ty: ScalarType,
    /// The elements of the column that it has room for.
    pub window: Range<usize>,
    pub memory: Handle,
}

impl Handle {
    pub fn new(own: impl Any) -> Handle {
        Handle(Box::new(own))
    }

    pub fn get<T: Any>(&self) -> &T {
        self.0.downcast_ref().expect("bug in spp: a device is given what another has made")
    }
}

impl Buffer {
    pub fn bytes_of(&self, elements: usize) -> usize {
        elements * self.ty.bytes()
    }

    /// Where the `bytes` bytes from the column's element `at` lie in the memory.
    pub fn offset(&self, at: usize, bytes: usize) -> usize {
        let Range { start, end } = self.window;
        assert!(
            start <= at && self.bytes_of(at) + bytes <= self.bytes_of(end),
            "bug in spp: {bytes} bytes at element {at} lie outside a device's window {start}..{end}"
        );
        self.bytes_of(at - start)
    }
}
