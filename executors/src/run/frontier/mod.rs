//! Runs a `propagate`, with work in proportion to its frontier.
//!
//! Each rank owns a block of the vertices and reads only their edges. It keeps a value for every vertex: those of
//! other ranks hold the best that it has offered them, and filter later offers.

mod asynchrony;
mod device;
#[allow(unsafe_code)]
mod level;
mod resident;

use std::ops::Range;
use std::time::{Duration, Instant};

use scl_lang::fault::FaultKind;
use scl_lang::ir::{Atom, Propagate, Var};
use scl_lang::tree::UnitKind;
use scl_lang::types::ScalarType;
use spp_placement::ledger::Activity;
use spp_placement::plan::Frontier;
use spp_placement::ranges::Ranges;
use spp_placement::team::{Cut, Eligible};
use spp_placement::walk::{Args, Propagation, Value};

use super::error::Stop;
use super::executor::{Executor, Values};
use super::memories::Column;
use crate::native::Memory;

/// What stays the same while values spread.
struct Graph<'a> {
    args: Args<'a, Column>,
    propagate: &'a Propagate,
    frontier: &'a Frontier,
    vertices: usize,
    own: Range<usize>,
    eligible: Eligible,
    values: Vec<Column>,
    /// What this rank needs of each column that the passes only read.
    reads: Vec<(Var, Ranges)>,
}

/// The vertices that have yet to make their offers.
struct Queue {
    current: Memory,
    /// These three are the passes' `next`, `count` and `waiting`.
    next: Memory,
    count: Memory,
    waiting: Memory,
}

impl Graph<'_> {
    fn count(&self, atom: Atom) -> usize {
        self.args.scalar(atom).map_or(0, |value| value.to_int().max(0) as usize)
    }
}

impl Queue {
    fn new(vertices: usize) -> Option<Queue> {
        let [current, next] = [(); 2].map(|()| Memory::new(ScalarType::Int, vertices + 1));
        let (count, waiting) =
            (Memory::zeros(ScalarType::Int, 1)?, Memory::zeros(ScalarType::Bool, vertices)?);
        Some(Queue { current: current?, next: next?, count, waiting })
    }

    /// The size of the next frontier.
    fn len(&self) -> usize {
        self.count.ints()[0] as usize
    }

    fn set_len(&mut self, len: usize) {
        self.count.ints_mut()[0] = len as i64;
    }

    fn add(&mut self, vertex: usize) {
        if std::mem::replace(&mut self.waiting.bytes_mut(vertex..vertex + 1)[0], 1) == 0 {
            let len = self.len();
            self.next.ints_mut()[len] = vertex as i64;
            self.set_len(len + 1);
        }
    }
}

impl Executor<'_> {
    pub(super) fn run_propagation(&mut self, propagation: Propagation<Column>) -> Values {
        let held = |own: &Column| {
            Some(own.borrow()).filter(|own| own.distribution.is_everywhere()).map(|own| own.len)
        };
        let is_replicated = propagation.is_replicated(&self.team, held);
        let Propagation { args, propagate, frontier, every_vertex } = propagation;
        let Cut { rows: vertices, eligible, .. } = every_vertex.cut;
        self.balance(&every_vertex)?;
        drop(every_vertex);
        let is_resident = self.team.propagates_on_device(eligible)
            && !self.common.refusals.steps.contains(&frontier.settle);
        let own = if is_replicated {
            0..vertices
        } else {
            Cut::of_array(vertices).rank(&self.team, self.comm.rank())
        };
        let (values, reads) = Default::default();
        let mut graph = Graph { args, propagate, frontier, vertices, own, eligible, values, reads };
        let mut queue = self.first_frontier(&graph)?;
        self.supply_edges(&mut graph, is_resident.into())?;
        self.own_values(&mut graph, is_resident.into())?;
        if is_resident {
            self.levels_on_device(&graph, &mut queue)?;
            if queue.len() == 0 {
                graph.values.iter().for_each(|column| self.memories.renew(&mut column.borrow_mut()));
                return Ok(graph.values.into_iter().map(Value::Column).collect());
            }
            for (var, needed) in &graph.reads {
                self.memories.bring(&mut graph.args.column(*var).borrow_mut(), 0, needed)?;
            }
        }

        self.cpu.have_code(&[frontier.relax, frontier.relax_thin, frontier.offer, frontier.accept])?;
        if self.team.ranks == 1 || is_replicated {
            let mut spent = level::Spent::default();
            let (since, mut outcome) = (Instant::now(), Ok(()));
            while queue.len() > 0 && outcome.is_ok() {
                outcome = self.level(&graph, &mut queue, &mut spent)?;
            }
            self.charge_levels(&graph, &spent, since.elapsed());
            outcome?;
        } else {
            self.supersteps(&graph, &mut queue)?;
        }
        let distribution = match is_replicated {
            true => self.memories.distributions.everywhere(),
            false => self.memories.distributions.of_cut(&self.team, &Cut::of_array(vertices)),
        };
        for column in &graph.values {
            let array = &mut *column.borrow_mut();
            self.memories.renew(array);
            array.held.leave_devices();
            array.held.on_host = array.all().without(&(0..vertices).into()).union(&graph.own.clone().into());
            array.distribution = distribution.clone();
        }
        Ok(graph.values.into_iter().map(Value::Column).collect())
    }

    fn first_frontier(&mut self, graph: &Graph) -> Result<Queue, Stop> {
        let mut queue = Queue::new(graph.vertices).ok_or_else(|| self.accounts.no_memory(graph.vertices))?;
        let sources = graph.args.column(graph.propagate.sources);
        self.memories.replicate(sources)?;
        for &source in &sources.borrow().memory().ints()[..graph.count(graph.propagate.source_count)] {
            match usize::try_from(source).ok().filter(|&source| source < graph.vertices) {
                Some(source) if graph.own.contains(&source) => queue.add(source),
                Some(_) => {}
                None => {
                    return Err(self
                        .accounts
                        .fault(FaultKind::Index, &[source, graph.vertices as i64])
                        .into());
                }
            }
        }
        Ok(queue)
    }

    fn supply_edges(&mut self, graph: &mut Graph, unit: usize) -> Result<(), Stop> {
        let Propagate { offsets, first_row, ref send, ref merge, .. } = *graph.propagate;
        let rows = graph.count(first_row) + graph.own.start..graph.count(first_row) + graph.own.end + 1;
        let edges = {
            let array = &mut *graph.args.column(offsets).borrow_mut();
            self.memories.fetch_to_rank(array, &rows.clone().into())?;
            self.memories.bring(array, unit, &rows.clone().into())?;
            for end in [rows.start, rows.end - 1] {
                self.memories.bring(array, 0, &(end..end + 1).into())?;
            }
            Ranges::run(array.memory().ints()[rows.start]..array.memory().ints()[rows.end - 1])
        };
        graph.reads.push((offsets, rows.into()));
        for var in [&send.body, &merge.body].into_iter().flat_map(|body| body.free_vars()) {
            if self.common.plan.program.vars.ty(var).is_column() {
                let array = &mut *graph.args.column(var).borrow_mut();
                let needed =
                    if graph.frontier.edge_columns.contains(&var) { edges.clone() } else { array.all() };
                self.memories.fetch_to_rank(array, &needed)?;
                self.memories.bring(array, unit, &needed)?;
                graph.reads.push((var, needed));
            }
        }
        Ok(())
    }

    fn own_values(&mut self, graph: &mut Graph, unit: usize) -> Result<(), Stop> {
        let starts: Vec<Column> =
            graph.propagate.values.iter().map(|&var| graph.args.column(var).clone()).collect();
        for (var, value) in graph.args.step.captures.iter().zip(&mut graph.args.values) {
            if value.column().is_some() && graph.reads.iter().all(|(read, _)| read != var) {
                *value = Value::Unknown;
            }
        }
        for start in starts {
            let len = start.borrow().len;
            self.memories.share(&mut start.borrow_mut(), &(0..len).into())?;
            self.memories.bring(&mut start.borrow_mut(), unit, &(0..len).into())?;
            graph.values.push(self.memories.own(start, len, len, &self.cpu.pool)?);
        }
        Ok(())
    }

    /// Charges the CPU for the `time` of some levels, less what the devices took of it.
    fn charge_levels(&mut self, graph: &Graph, spent: &level::Spent, time: Duration) {
        let of_edges = graph.frontier.edge_columns.iter().map(|&var| graph.args.column(var));
        let width: usize = of_edges.chain(&graph.values).map(|column| column.borrow().ty.bytes()).sum();
        let seconds = time.saturating_sub(spent.on_devices).as_secs_f64();
        self.accounts.charge(Activity::Kernel, UnitKind::Cpu, spent.edges * width as u64, seconds);
    }
}
