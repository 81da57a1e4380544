//! Runs the *interior* of a rank's part, whose points need nothing from other ranks, while their ghosts travel.

use std::ops::Range;
use std::rc::Rc;
use std::slice;
use std::time::Duration;

use scl_lang::fault::Fault;
use spp_placement::access::Read;
use spp_placement::team::Team;
use spp_placement::walk::Launch;

use super::arguments::{OnHost, Output};
use super::cpu::Batch;
use super::error::Stop;
use super::executor::Executor;
use super::memories::{Column, Schedule};
use crate::sell::SellRows;

/// The interior is run in up to this many stages, between which the messages are moved on.
const MOST_STAGES: usize = 8;

/// The exchanges that a pass has put off.
#[derive(Default)]
pub(super) struct Ghosts {
    pub exchanges: Vec<(Column, Rc<Schedule>)>,
    /// Whole rows that read none of them.
    pub interior: Range<usize>,
}

impl Executor<'_> {
    /// Whether the ghosts of `read` may arrive while the pass runs. All ranks answer alike, so that their messages
    /// keep one order.
    pub(super) fn may_overlap(&self, launch: &Launch<Column>, read: &Read) -> bool {
        let column = launch.args.column(read.column);
        let rows = launch.plan.rows.iter().flat_map(|rows| rows.sliced().chain([rows.offsets]));
        let deciding = launch.plan.accesses.reads.iter().flat_map(|other| other.depends_on.iter().copied());
        let is_needed_first = |var| {
            launch.args.values[launch.args.step.slot(var)].column().is_some_and(|c| Rc::ptr_eq(c, column))
        };
        launch.may_overlap(&self.team, read) && !rows.chain(deciding).any(is_needed_first)
    }

    /// Runs the CPU's part, and completes the exchanges on the way. It also gives the time that those took.
    pub(super) fn run_around_ghosts(
        &mut self,
        launch: &Launch<Column>,
        (part, slices): (&Range<usize>, Option<&SellRows>),
        outputs: &[Output],
        ghosts: &Ghosts,
    ) -> Result<(Result<Vec<Batch>, Fault>, Duration), Stop> {
        let variant = self.share_of(launch, (0, part), slices.is_some()).variant;
        let (cpu, team, spread) = (&self.cpu, &self.team, self.memories.spread_points(launch));
        let run = |runs: &[Range<usize>]| {
            let on_host = OnHost::of(launch, outputs);
            #[allow(unsafe_code)]
            // SAFETY: the runs are cut into batches with different points, and ghosts are unpacked only between runs.
            let bound = unsafe { on_host.bind(&cpu.code, variant) };
            cpu.run((launch, team), &bound, (runs, spread.as_ref().map(|points| &points[0])), slices)
        };
        if let Some(thinned) = &launch.thinned {
            return Ok((run(&thinned[0]), Duration::ZERO));
        }
        if ghosts.exchanges.is_empty() {
            return Ok((run(slice::from_ref(part)), Duration::ZERO));
        }
        let interior = slices.map_or(ghosts.interior.clone(), |own| own.layout.within(&ghosts.interior));
        let interior = if interior.is_empty() { part.start..part.start } else { interior };
        let mut inner = Ok(Vec::new());
        let waited = self.memories.exchange_during(&ghosts.exchanges, |progress| {
            let _span =
                (!interior.is_empty()).then(|| self.common.recorder.span(launch.args.step.id, "interior"));
            inner = stages(team, &interior, launch.cut.width, slices).try_fold(
                Vec::new(),
                |mut batches, stage| {
                    if stage.start > interior.start {
                        progress();
                    }
                    batches.extend(run(&[stage])?);
                    Ok(batches)
                },
            );
        })?;
        let all = inner.and_then(|mut batches| {
            batches.extend(run(&[part.start..interior.start, interior.end..part.end])?);
            batches.sort_by_key(|batch| batch.points.start);
            Ok(batches)
        });
        Ok((all, waited))
    }
}

/// Cuts `interior` into whole rows of `width` points, or whole windows of `slices`.
fn stages(
    team: &Team,
    interior: &Range<usize>,
    width: usize,
    slices: Option<&SellRows>,
) -> impl Iterator<Item = Range<usize>> {
    let count = (interior.len() / (team.grain as usize * team.threads())).clamp(1, MOST_STAGES);
    let edge = move |k: usize| {
        let point = interior.start + interior.len() / width * k / count * width;
        match slices {
            _ if k == count => interior.end,
            Some(own) if k > 0 => own.layout.within(&(point..interior.end)).start,
            _ => point,
        }
    };
    (0..count).map(move |k| edge(k)..edge(k + 1))
}
