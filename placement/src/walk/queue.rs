//! Decides whether the one unit that has all the work runs the rest of a loop without the walker, from what the
//! first trip showed.

use super::{COARSE_TRIAL, Driver, Frame, Launch, Trip, Walker};
use crate::plan::{Queued, Repeat};

/// The trips that pay for handing a loop over.
const LEAST_TRIPS: i64 = 4;

/// A loop, one trip of which has been walked, for a driver to go on with.
#[derive(Debug)]
pub struct Handover<'a, C> {
    pub repeat: &'a Repeat,
    pub queued: &'a Queued,
    pub trip: &'a mut Trip<C>,
    pub frame: &'a Frame<C>,
    /// The trip to stop before, at the latest.
    pub until: i64,
    /// On a CPU, the size of the crew that shares every pass.
    pub threads: usize,
}

/// The innermost loop, if it is to be handed over.
#[derive(Clone, Copy)]
pub(super) struct Queue {
    /// The most threads that any of its passes keeps busy.
    threads: usize,
}

impl<D: Driver> Walker<'_, D> {
    pub(super) fn open_queue(&mut self, repeat: &Repeat, limit: Option<i64>) {
        let on_device = |queued: &Queued| {
            queued.waits && self.team.is_device_alone() && self.driver.devices_have_doubles()
        };
        let suits =
            repeat.queued.as_ref().is_some_and(|queued| self.team.is_one_memory() || on_device(queued));
        self.queue =
            (suits && limit.is_none_or(|limit| limit >= LEAST_TRIPS)).then_some(Queue { threads: 1 });
    }

    /// A crew's threads keep their points, which does not suit a pass whose points are dealt out.
    pub(super) fn join_queue(&mut self, launch: &mut Launch<D::Column>) {
        let Some(queue) = self.queue.as_mut() else { return };
        if self.team.is_one_memory() {
            let threads = launch.threads(self.team, &(0..launch.cut.size()));
            if threads > 1 && (launch.plan.uneven || launch.is_ragged() && !launch.sliced) {
                self.queue = None;
                return;
            }
            queue.threads = queue.threads.max(threads);
        }
        launch.queued = Some(queue.threads);
    }

    /// `tiny` says that the loop's steps are so small that it should be compiled whole, if it goes on for long.
    pub(super) fn hand_over(
        &mut self,
        repeat: &Repeat,
        trip: &mut Trip<D::Column>,
        tiny: bool,
    ) -> Result<(), D::Error> {
        let Some((Queue { threads }, queued)) = self.queue.zip(repeat.queued.as_ref()) else { return Ok(()) };
        let trial = if tiny && self.team.is_one_memory() { COARSE_TRIAL } else { i64::MAX };
        let until = trip.limit.map_or(trial, |limit| limit.min(trial));
        if trip.again == Some(false) || trip.counter >= until {
            return Ok(());
        }
        self.driver.queue(Handover { repeat, queued, trip, frame: &self.frame, until, threads })
    }
}
