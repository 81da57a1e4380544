//! Runs a CPU part of a pass on the threads of the pool.

use std::ops::Range;

use scl_lang::fault::Fault;
use scl_lang::ir::SinkKind;
use spp_placement::access::Pattern;
use spp_placement::team::block;
use spp_placement::walk::Launch;

use super::array::Column;
use super::executor::Executor;
use crate::codegen::record_words;
use crate::native::{BoundPass, Memory};
use crate::slices::Slices;

/// Batches for each thread, when they are dealt out as threads come free.
const BATCHES: usize = 32;

/// Consecutive points that one thread has run. Batches are cut before any runs and combine in order, so who
/// ran which cannot change a result.
pub(super) struct Batch {
    pub points: Range<usize>,
    pub record: Vec<u64>,
    pub appended: Vec<Memory>,
}

impl Executor<'_> {
    pub(super) fn run_on_cpu(
        &self,
        launch: &Launch<Column>,
        bound: &BoundPass,
        part: &Range<usize>,
        slices: Option<&Slices>,
    ) -> Result<Vec<Batch>, Fault> {
        if part.is_empty() {
            return Ok(Vec::new());
        }
        let width = launch.cut.width;
        let rows = part.start / width..part.end / width;
        let threads = launch.threads(&self.team, part).min(rows.len());
        let ragged = launch.plan.accesses.reads.iter().any(|read| read.pattern == Pattern::Row)
            || launch.pass.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Append(_)));
        let dealt = threads > 1 && (launch.plan.uneven || ragged);
        let batches = if dealt { rows.len().min(threads * BATCHES) } else { threads };
        // Slices know the work of their rows, so each thread can keep the same ones in its cache.
        let cuts = slices.map_or_else(
            || (0..batches).map(|k| block(rows.clone(), batches, k)).collect(),
            |slices| slices.layout.split(threads),
        );
        let words = record_words(launch.pass);
        let (recorder, step) = (self.recorder, launch.args.step.id);
        let batch = |k: usize| {
            let _span = (threads > 1).then(|| recorder.span(step, "batch").item(cuts[k].start * width));
            let (points, mut record) = (cuts[k].start * width..cuts[k].end * width, vec![0; words]);
            let appended = bound.run(points.clone(), slices.map(Slices::raw), &mut record)?;
            Ok(Batch { points, record, appended })
        };
        self.pool.map(threads.min(cuts.len()), cuts.len(), batch).into_iter().collect()
    }
}
