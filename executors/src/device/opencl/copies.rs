//! Sub-histograms: each work-item combines into a copy of its own, so that it needs no atomics and rounds alike on every run.

use spp_placement::plan::StepId;
use spp_placement::walk::COPYING;

use super::OpenCl;
use super::kernels::Signature;
use super::parameters::{pointer, word};
use crate::device::interface::Storage;
use crate::device::{Argument, Buffer, Error, Operands};

/// Of all copies together.
const MOST_CELLS: f64 = (1 << 23) as f64;

/// The copies that an item of a GPU merges in one launch.
const RADIX: usize = 64;

/// The work-items whose copies take less time than half of the `work`.
pub(super) fn most_items(signature: &Signature, operands: Operands, work: f64) -> usize {
    let cells: usize = originals(signature, operands).map(|column| column.window.len()).sum();
    (MOST_CELLS.min(work.max(1.0) / (2 * COPYING) as f64) / cells as f64) as usize
}

fn originals<'a>(signature: &Signature, operands: Operands<'a>) -> impl Iterator<Item = &'a Buffer> {
    signature.copied.iter().map(move |&slot| match operands.captures[slot] {
        Argument::Column(column) => column,
        _ => unreachable!("bug in spp: a pass combines into a scalar"),
    })
}

impl OpenCl {
    /// Has `launch` run with copies for so many items in the place of the columns that the pass combines into.
    pub(super) fn with_copies(
        &self,
        step: StepId,
        items: usize,
        operands: Operands,
        launch: impl FnOnce(Operands) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let kernels = self.kernels_of(step);
        let columns: Vec<&Buffer> = originals(&kernels.signature, operands).collect();
        // The start of a window is what a kernel gets as its origin.
        let allocate =
            |own: &&Buffer| self.allocate(own.ty, own.window.len()..(items + 1) * own.window.len());
        let copies = columns.iter().map(allocate).collect::<Result<Vec<_>, _>>()?;
        let all = || kernels.copies.iter().zip(columns.iter().zip(&copies));
        let run = |entry, sizes: [usize; 3], copies, totals: Option<&Buffer>| {
            let parameters = [&sizes.map(word)[..], &[pointer(Some(copies)), pointer(totals)]].concat();
            self.launch(step, entry, &parameters, sizes[if totals.is_some() { 0 } else { 2 }])
        };
        let mut captures = operands.captures.to_vec();
        kernels
            .signature
            .copied
            .iter()
            .zip(&copies)
            .for_each(|(&slot, own)| captures[slot] = Argument::Column(own));
        all().try_for_each(|(entry, (_, copies))| run(entry, [0, 0, copies.window.len()], copies, None))?;
        launch(Operands { captures: &captures, ..operands })?;
        all().try_for_each(|(entry, (&column, copies))| {
            let (cells, mut left) = (column.window.len(), items);
            while self.mapping.is_wide() && left > RADIX {
                let kept = left.div_ceil(RADIX);
                run(entry, [kept * cells, kept * cells, left * cells], copies, Some(copies))?;
                left = kept;
            }
            run(entry, [cells, 0, left * cells], copies, Some(column))
        })
    }
}
