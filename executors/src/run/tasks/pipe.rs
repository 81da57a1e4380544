//! A pipe within one rank. Each subteam takes the next item of its segment from a bounded queue, so items start
//! every segment in order, and few are in flight.

use std::collections::BTreeMap;

use spp_placement::tasks::Pipeline;
use spp_placement::walk::{Brief, Value};

use super::Done;
use super::captures::Duty;
use super::monitor::{Broken, Monitor};
use crate::native::Message;
use crate::run::executor::Executor;
use crate::run::memories::Column;

/// The items between two segments, for each subteam at either end.
const ROOM_PER_SUBTEAM: usize = 2;

/// The way into one segment. Items are numbered by their place among those of this rank.
struct Queue {
    next: usize,
    waiting: BTreeMap<usize, Message>,
    /// How far the segment before may run ahead of `next`.
    room: usize,
}

struct Line<'a> {
    brief: &'a Brief<'a>,
    pipeline: &'a Pipeline,
    tasks: &'a [usize],
    queues: Monitor<Vec<Queue>>,
}

impl Executor<'_> {
    pub(super) fn pipe_on_threads(
        &mut self,
        brief: &Brief,
        values: &[Value<Column>],
        pipeline: &Pipeline,
    ) -> Done {
        let tasks = (self.comm.rank()..brief.count).step_by(pipeline.lanes(&self.team)).collect();
        let duty = Duty::whole(brief, tasks);
        let captures = self.lend(brief, values, &duty)?;
        let segments = &pipeline.segments;
        let queue = |k: usize| {
            let subteams = segments[k.saturating_sub(1)].replicas + segments[k].replicas;
            Queue { next: 0, waiting: BTreeMap::new(), room: ROOM_PER_SUBTEAM * subteams }
        };
        let queues = Monitor::new((0..segments.len()).map(queue).collect(), self.cpu.pool.spin());
        let line = Line { brief, pipeline, tasks: &duty.tasks, queues };

        let replicas = |k: usize| std::iter::repeat_n(k, segments[k].replicas);
        let mut stations: Vec<usize> = (0..segments.len()).flat_map(replicas).collect();
        stations.sort_by_key(|&segment| !segments[segment].team.has_device());
        let teams: Vec<_> = stations.iter().map(|&segment| &segments[segment].team).collect();
        self.as_threads(&teams, &captures, &|k, subteam, values| {
            let _guard = line.queues.guard();
            line.serve(stations[k], subteam, values).inspect_err(|_| line.queues.break_off())
        })
    }
}

impl Line<'_> {
    /// Works on the items of a segment until there are no more.
    fn serve(&self, segment: usize, subteam: &mut Executor, values: &[Value<Column>]) -> Done {
        let (stages, mut done) = (&self.pipeline.segments[segment].stages, Vec::new());
        while let Some((item, input)) = self.take(segment).map_err(|Broken| subteam.interruption())? {
            let output = subteam.run_stages(self.brief, values, (self.tasks[item], stages.clone()), input)?;
            if segment + 1 == self.pipeline.segments.len() {
                done.push((self.tasks[item], output));
            } else {
                let passed = self.queues.change(|queues| queues[segment + 1].waiting.insert(item, output));
                passed.map_err(|Broken| subteam.interruption())?;
            }
        }
        Ok(done)
    }

    /// Waits until the segment's next item has come, and there will be room for it afterwards.
    fn take(&self, segment: usize) -> Result<Option<(usize, Option<Message>)>, Broken> {
        self.queues.when(|queues| {
            let item = queues[segment].next;
            if item == self.tasks.len() {
                return Some(None);
            }
            if queues.get(segment + 1).is_some_and(|after| item >= after.next + after.room) {
                return None;
            }
            let input = if segment == 0 { None } else { Some(queues[segment].waiting.remove(&item)?) };
            queues[segment].next += 1;
            Some(Some((item, input)))
        })
    }
}
