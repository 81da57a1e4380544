//! Values on their way between workers, and the array that several of them make together.
//!
//! A value is the columns of an array that has it as its only element; see [`scl_lang::data`].

use std::ops::Range;

use scl_lang::types::{ScalarType, Type};
use spp_placement::ranges::Ranges;

use super::{Memory, copy_all};
use crate::pool::Pool;

/// A value in columns of its own, each of which holds nothing else. Its offsets count from 0.
#[derive(Default)]
pub struct Message {
    pub columns: Vec<Piece>,
}

pub struct Piece {
    pub memory: Memory,
    pub is_offsets: bool,
    /// The elements that are here. The others lie with other ranks, but for offsets, which each rank knows.
    pub held: Ranges,
}

/// What a piece adds to its column of an array.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    pub length: usize,
    /// For offsets, by how much they rise.
    pub advance: i64,
}

/// For each column of an array of `element`, the part that some of its `elements` take. `offset` reads a column of
/// offsets, given its number and an index.
pub fn spans(
    element: &Type,
    elements: Range<usize>,
    offset: &dyn Fn(usize, usize) -> i64,
) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    add_spans(element, elements, offset, &mut found);
    found
}

fn add_spans(
    ty: &Type,
    at: Range<usize>,
    offset: &dyn Fn(usize, usize) -> i64,
    found: &mut Vec<Range<usize>>,
) {
    match ty {
        Type::Scalar(_) => found.push(at),
        Type::Array { rank, element } => {
            let items = offset(found.len(), at.start) as usize..offset(found.len(), at.end) as usize;
            found.push(at.start..at.end + 1);
            found.extend(std::iter::repeat_n(at, if *rank == 1 { 0 } else { *rank }));
            add_spans(element, items, offset, found);
        }
        _ => ty.fields().into_iter().for_each(|field| add_spans(field, at.clone(), offset, found)),
    }
}

impl Message {
    /// A copy of a value that is all here. `None` if memory runs out.
    pub fn copy_of(element: &Type, columns: &[&Memory]) -> Option<Message> {
        let spans = spans(element, 0..1, &|column, index| columns[column].ints()[index]);
        let pieces = columns.iter().zip(spans).zip(element.holds_offsets());
        let pieces = pieces.map(|((column, span), is_offsets)| {
            Piece::copy_of(column, span.clone(), &span.into(), is_offsets)
        });
        Some(Message { columns: pieces.collect::<Option<_>>()? })
    }

    /// Room for a value whose columns have these lengths.
    pub fn blank(element: &Type, lengths: impl Iterator<Item = usize>) -> Option<Message> {
        let columns = element.columns().into_iter().zip(lengths).zip(element.holds_offsets());
        let pieces = columns.map(|((ty, length), is_offsets)| {
            Some(Piece { memory: Memory::dense(ty, length)?, is_offsets, held: (0..length).into() })
        });
        Some(Message { columns: pieces.collect::<Option<_>>()? })
    }
}

impl Piece {
    /// The `span` of a column, of which `held` is here.
    pub fn copy_of(column: &Memory, span: Range<usize>, held: &Ranges, is_offsets: bool) -> Option<Piece> {
        let mut memory = Memory::new(column.ty(), span.len())?;
        let copied = if is_offsets { &span.clone().into() } else { held };
        for run in copied.indices() {
            memory.bytes_mut(run.start - span.start..run.end - span.start).copy_from_slice(column.bytes(run));
        }
        if is_offsets {
            raise(memory.ints_mut(), -column.ints()[span.start]);
        }
        Some(Piece { memory, is_offsets, held: held.shifted(-(span.start as i64)) })
    }

    pub fn extent(&self) -> Extent {
        match self.memory.len() {
            length if self.is_offsets => {
                Extent { length: length - 1, advance: self.memory.ints()[length - 1] }
            }
            length => Extent { length, advance: 0 },
        }
    }

    pub fn bytes(&self) -> &[u8] {
        self.memory.bytes(0..self.memory.len())
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.memory.bytes_mut(0..self.memory.len())
    }

    /// What it holds of its own: the first offset is the last of the piece before.
    pub fn own(&self) -> Ranges {
        self.held.without(&(0..usize::from(self.is_offsets)).into())
    }
}

impl Extent {
    /// What comes before each of `extents`, and then the total.
    pub fn running(extents: impl Iterator<Item = Extent>) -> Vec<Extent> {
        let mut totals = vec![Extent::default()];
        for (position, Extent { length, advance }) in extents.enumerate() {
            let before = totals[position];
            totals.push(Extent { length: before.length + length, advance: before.advance + advance });
        }
        totals
    }
}

/// One column of an array, of `total` elements, with `pieces` in their places. These come in order, each with what
/// comes before it. `None` if memory runs out.
pub fn stack(
    (ty, is_offsets): (ScalarType, bool),
    total: usize,
    pieces: &[(Extent, &Piece)],
    pool: Option<&Pool>,
) -> Option<Memory> {
    let mut whole = Memory::new(ty, total + usize::from(is_offsets))?;
    let (mut rest, mut end, mut copies) = (whole.bytes_mut(0..whole.len()), 0, Vec::new());
    for (before, piece) in pieces {
        for run in piece.own().indices() {
            let (source, at) = (piece.memory.bytes(run.clone()), (before.length + run.start) * ty.bytes());
            let target;
            (target, rest) = rest[at - end..].split_at_mut(source.len());
            end = at + source.len();
            copies.push((target, source));
        }
    }
    copy_all(copies, pool);
    if is_offsets {
        whole.ints_mut()[0] = 0;
        for (before, piece) in pieces {
            let own = piece.own().shifted(before.length as i64);
            own.indices().for_each(|run| raise(&mut whole.ints_mut()[run], before.advance));
        }
    }
    Some(whole)
}

/// The columns of the array of `messages`, which are all here.
pub fn stack_all(element: &Type, messages: &[&Message]) -> Option<Vec<Memory>> {
    let column = |(number, kind)| {
        let pieces = messages.iter().map(|message| &message.columns[number]);
        let before = Extent::running(pieces.clone().map(Piece::extent));
        stack(
            kind,
            before[messages.len()].length,
            &before.iter().copied().zip(pieces).collect::<Vec<_>>(),
            None,
        )
    };
    element.columns().into_iter().zip(element.holds_offsets()).enumerate().map(column).collect()
}

fn raise(offsets: &mut [i64], by: i64) {
    offsets.iter_mut().for_each(|offset| *offset += by);
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use scl_lang::data::Column;

    use super::*;

    #[test]
    fn views_of_nested_arrays_stack_into_one_array() {
        let element = Type::Tuple(vec![Type::INT, Type::array(Type::array(Type::INT))]);
        let message = |columns: [&[i64]; 4]| {
            let columns = columns.map(|ints| Memory::shared(Arc::new(Column::Int(ints.to_vec()))));
            Message::copy_of(&element, &columns.each_ref()).unwrap()
        };
        let first = message([&[7], &[1, 3], &[0, 2, 3, 5, 6], &[10, 11, 12, 13, 14, 15]]);
        let empty = message([&[8], &[0, 0], &[0], &[]]);
        let columns = stack_all(&element, &[&first, &empty, &first]).unwrap();
        let expected: [&[i64]; 4] = [&[7, 8, 7], &[0, 2, 2, 4], &[0, 1, 3, 4, 6], &[12, 13, 14, 12, 13, 14]];
        assert!(columns.iter().map(Memory::ints).eq(expected));
    }
}
