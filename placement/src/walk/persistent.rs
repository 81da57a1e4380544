//! Decides whether the rest of a loop runs without the walker, and in which way, from what the first trip showed.

use scl_lang::ir::Var;

use super::requests::{Handover, Way};
use super::{Driver, Launch, Sweeps, Tiles, Trip, Walker};
use crate::plan::{PersistentLoop, Repeat};

/// The trips that pay for handing a loop over.
const LEAST_TRIPS: i64 = 4;

/// The innermost loop, if it may be handed over.
#[derive(Clone)]
pub(super) struct Queue {
    /// The most threads that any of its passes keeps busy, if one unit can run it.
    threads: Option<usize>,
    /// While all its passes are sweeps, with the columns that it only reads.
    sweeps: Option<(Sweeps, Vec<Var>)>,
    /// What its first trip has settled.
    tiles: Option<Tiles>,
    settled: bool,
}

impl<D: Driver> Walker<'_, D> {
    pub(super) fn open_queue(&mut self, repeat: &Repeat, limit: Option<i64>) {
        let long = |_: &&PersistentLoop| limit.is_none_or(|limit| limit >= LEAST_TRIPS);
        self.queue = repeat.persistent.as_ref().filter(long).map(|persistent| {
            let on_device = persistent.waits && self.team.is_device_alone() && self.driver.devices_queue();
            let sweeps = persistent.only_sweeps && limit.is_some() && !self.team.has_device();
            Queue {
                threads: (self.team.is_one_memory() || on_device).then_some(1),
                sweeps: sweeps.then(|| (Sweeps::default(), persistent.columns.clone())),
                tiles: None,
                settled: false,
            }
        });
    }

    /// The threads of a parallel region keep their points, which does not suit a pass whose points are dealt out.
    pub(super) fn join_queue(&mut self, launch: &mut Launch<D::Column>) {
        let Some(queue) = self.queue.as_mut() else { return };
        if self.team.is_one_memory() {
            let threads = launch.threads(self.team, &(0..launch.cut.size()));
            let dealt = threads > 1 && (launch.plan.uneven || launch.is_ragged() && !launch.sliced);
            queue.threads = queue.threads.filter(|_| !dealt).map(|most| most.max(threads));
        }
        let open = queue.sweeps.take().filter(|_| !queue.settled && !launch.packs_panels(self.plan));
        queue.sweeps = open.and_then(|(sweeps, unchanged)| {
            let setting = (self.team, &self.plan.program.vars);
            Some((sweeps.with(launch, &unchanged, setting, |column| self.driver.length(column))?, unchanged))
        });
        (launch.persistent, launch.tiles) = (queue.threads, queue.tiles);
        launch.is_recorded = !queue.settled && (queue.threads.is_some() || queue.sweeps.is_some());
    }

    /// Whether threads would follow the innermost loop by themselves.
    pub(super) fn has_region(&self) -> bool {
        self.queue.as_ref().is_some_and(|queue| queue.threads.is_some())
    }

    /// It goes on no further than the trip `pause`.
    pub(super) fn hand_over(
        &mut self,
        repeat: &Repeat,
        trip: &mut Trip<D::Column>,
        pause: i64,
    ) -> Result<(), D::Error> {
        let tiles = self.queue.as_mut().and_then(|queue| queue.sweeps.take()?.0.tiles(self.team));
        if tiles.is_some() {
            self.chaining = None;
        } else if self.settle_chain() {
            self.queue = None;
        }
        let Some((queue, persistent)) = self.queue.as_mut().zip(repeat.persistent.as_ref()) else {
            return Ok(());
        };
        (queue.tiles, queue.settled) = (tiles, true);
        let Some(way) = queue.tiles.map(Way::Tiles).or(queue.threads.map(Way::Alone)) else { return Ok(()) };
        let until = trip.limit.map_or(pause, |limit| limit.min(pause));
        if trip.again == Some(false) || trip.counter >= until {
            return Ok(());
        }
        self.driver.queue(Handover { repeat, persistent, trip, frame: &self.frame, until, way })
    }
}
