//! The CPU side of a run: host columns, generated C from source to call, and the operations that need no
//! generated code.

#[allow(unsafe_code)]
mod blocks;
#[allow(unsafe_code)]
mod code;
#[allow(unsafe_code)]
mod compiler;
mod error;
#[allow(unsafe_code)]
mod externs;
#[allow(unsafe_code)]
mod memory;
mod message;
mod pace;
mod peers;
mod rearrange;
#[allow(unsafe_code)]
mod runtime;
mod sort;
mod units;

pub use blocks::{expect_brief_run, prefer_huge_pages};
pub use code::{Argument, BoundPass, Code, Outcome};
pub use error::Error;
pub use externs::Externs;
pub use memory::{Memory, RawValue};
pub use message::{Extent, Message, Piece, spans, stack, stack_all};
pub use pace::Pace;
pub use peers::{Peers, Venue};
pub use rearrange::{concatenate, copy_all, group, map_each};
pub use runtime::Visit;
pub use sort::{Key, Sorters, sample_positions};
