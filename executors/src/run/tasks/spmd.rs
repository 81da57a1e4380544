//! `spmd`: every CPU worker of the team runs the same compiled code. The first thread of each rank also carries the
//! rank's messages, whenever it waits.

use std::cell::{Cell, Ref, RefCell};
use std::time::Instant;

use scl_lang::fault::{Fault, FaultKind};
use scl_lang::scalar::Scalar;
use scl_lang::source::Site;
use scl_lang::tree::UnitKind;
use scl_lang::types::Type;
use spp_placement::ledger::Activity;
use spp_placement::plan::Step;
use spp_placement::team::Team;
use spp_placement::walk::{Brief, Value};

use super::Done;
use super::alignment::Position;
use super::captures::{Capture, Duty};
use super::meetings::{Arrival, Group, Hall, Meeting, read_bytes, write_bytes};
use super::monitor::{Broken, Monitor};
use crate::native::{Argument, Code, Memory, Message, Outcome, Peers, Venue};
use crate::ranks::{Communicator, Transport};
use crate::run::cancellation::Cancellation;
use crate::run::error::{Error, Stop};
use crate::run::executor::Executor;
use crate::run::memories::Column;

/// What the workers of one rank share.
struct Company<'a> {
    brief: &'a Brief<'a>,
    team: &'a Team,
    code: &'a Code,
    cancellation: &'a Cancellation<'a>,
    captures: &'a [Capture],
    hall: Monitor<Hall>,
    interruption: Fault,
}

struct Worker<'a> {
    company: &'a Company<'a>,
    number: usize,
    /// The groups that it is in, innermost last.
    groups: RefCell<Vec<Group>>,
    /// If it carries messages, and until a round has told of a failure.
    transport: Cell<Option<&'a dyn Transport>>,
}

enum Wakening {
    Met(Meeting),
    Round(Vec<Vec<u8>>),
}

impl Executor<'_> {
    pub(super) fn spmd(&mut self, brief: &Brief, values: &[Value<Column>]) -> Done {
        let captures = self.lend(brief, values, &Duty { stages: vec![0], tasks: Vec::new() })?;
        let (rank, threads, recorder, since) =
            (self.comm.rank(), self.team.threads(), self.common.recorder, Instant::now());
        let hall = Monitor::new(Hall::new(rank, self.team.ranks, threads), self.cpu.pool.spin());
        let (team, code, cancellation, interruption) =
            (&self.team, &*self.cpu.code, &*self.common.cancellation, self.interruption());
        let company = Company { brief, team, code, cancellation, captures: &captures, hall, interruption };
        let everyone: Group = (0..team.workers()).collect();
        let run = |thread: usize, transport: Option<&dyn Transport>| {
            let (number, groups) = (rank * threads + thread, RefCell::new(vec![everyone.clone()]));
            let _span = recorder.span(brief.tasks.stages[0].site, "task").item(number);
            Worker { company: &company, number, groups, transport: Cell::new(transport) }.run()
        };
        let transport = Some(self.comm.0).filter(|_| team.ranks > 1);
        let done =
            self.cpu.pool.split(&vec![1; threads], |_| run(0, transport), |thread, _| run(thread, None));
        let done =
            done.ok_or(Stop::Alone(Error::Threads(threads)))?.into_iter().collect::<Result<_, Fault>>();
        self.accounts.enter(brief.plan.stages[0].compiled_step);
        self.accounts.charge(Activity::Kernel, UnitKind::Cpu, 0, since.elapsed().as_secs_f64());
        Ok(done?)
    }
}

impl Worker<'_> {
    fn run(&self) -> Result<(usize, Message), Fault> {
        let Company { brief, cancellation, hall, .. } = self.company;
        let _guard = hall.guard();
        let end = Position {
            name: "end of the `spmd`".into(),
            path: 0,
            trail: vec![brief.step.site().user_span()],
        };
        let outcome =
            self.compute().and_then(|value| self.meet(end, Vec::new()).map(|_| (self.number, value)));
        outcome.inspect_err(|fault| {
            cancellation.request(Some(fault));
            hall.break_off();
            self.round(None);
        })
    }

    fn compute(&self) -> Result<Message, Fault> {
        let Company { brief, code, captures, .. } = *self.company;
        let step: &Step = &brief.whole.steps[brief.plan.stages[0].compiled_step.0];
        let stage = &brief.tasks.stages[0];
        let argument = |position: usize| match step.captures[position] {
            var if var == stage.params[0] => Argument::Scalar(Scalar::Int(self.number as i64)),
            var => match &captures[brief.step.slot(var)] {
                Capture::Scalar(value) => Argument::Scalar(*value),
                Capture::Column { memory, .. } => Argument::Borrowed(memory),
            },
        };
        let outcomes = code.sequential(
            step.id,
            (0..step.captures.len()).map(argument).collect(),
            crate::native::Visit { peers: Some(self), pace: None },
            None,
        )?;
        let mut columns: Vec<&Memory> = Vec::new();
        for outcome in &outcomes {
            columns.push(match outcome {
                Outcome::New(memory) => memory,
                Outcome::SameAsResult(k) => columns[*k],
                Outcome::SameAsArgument(k) => match argument(*k) {
                    Argument::Borrowed(memory) => memory,
                    _ => unreachable!("bug in spp: a column is the same as a scalar"),
                },
                Outcome::Scalar(_) => unreachable!("bug in spp: a stage yields a scalar"),
            });
        }
        let longest = columns.iter().map(|column| column.len()).max().unwrap_or(0);
        Message::copy_of(&stage.element, &columns).ok_or_else(|| no_memory(stage.site, longest))
    }

    /// Waits until all of its innermost group have come to `position`.
    fn meet(&self, position: Position, bytes: Vec<u8>) -> Result<Meeting, Fault> {
        let Company { brief, cancellation, hall, interruption, .. } = self.company;
        if cancellation.is_requested() {
            return Err(interruption.clone());
        }
        let (sources, interrupted) = (&brief.whole.sources, |Broken| interruption.clone());
        let arrival = Arrival { worker: self.number, depth: self.groups.borrow().len(), position, bytes };
        hall.change(|hall| hall.arrive(arrival, &self.group(), sources)).map_err(interrupted)??;
        loop {
            let wakening = hall.when(|hall| {
                let met = hall.leave(self.number).map(Wakening::Met);
                met.or_else(|| self.transport.get().and_then(|_| hall.announce()).map(Wakening::Round))
            });
            match wakening.map_err(interrupted)? {
                Wakening::Met(meeting) => return Ok(meeting),
                Wakening::Round(messages) => {
                    let messages = self.round(Some(messages)).ok_or_else(|| interruption.clone())?;
                    let messages = messages.iter().map(Vec::as_slice);
                    hall.change(|hall| hall.receive(messages, sources)).map_err(interrupted)??;
                }
            }
        }
    }

    /// Sends each rank its message, or word that this rank has failed. It gives what came, unless any rank has
    /// failed, which makes this the last round for all.
    fn round(&self, messages: Option<Vec<Vec<u8>>>) -> Option<Vec<Vec<u8>>> {
        let transport = self.transport.take()?;
        let is_well = u8::from(messages.is_some());
        let mut messages = messages.unwrap_or_else(|| vec![Vec::new(); transport.size()]);
        messages.iter_mut().for_each(|message| message.push(is_well));
        let mut messages = Communicator(transport).swap_bytes(messages);
        messages.iter_mut().all(|message| message.pop() == Some(1)).then(|| {
            self.transport.set(Some(transport));
            messages
        })
    }

    fn group(&self) -> Ref<'_, Group> {
        Ref::map(self.groups.borrow(), |groups| &groups[groups.len() - 1])
    }
}

impl Peers for Worker<'_> {
    fn gather(&self, venue: Venue, element: &Type, own: &Message) -> Result<Vec<Message>, Fault> {
        let mut bytes = Vec::new();
        own.columns.iter().for_each(|piece| write_bytes(&mut bytes, piece.bytes()));
        let types = element.columns();
        let unpack = |arrival: &Arrival| {
            let mut rest = &arrival.bytes[..];
            let columns: Vec<&[u8]> = types.iter().map(|_| read_bytes(&mut rest)).collect();
            let lengths = columns.iter().zip(&types).map(|(bytes, ty)| bytes.len() / ty.bytes());
            let message = Message::blank(element, lengths.clone());
            let mut message = message.ok_or_else(|| no_memory(venue.site, lengths.sum()))?;
            message
                .columns
                .iter_mut()
                .zip(&columns)
                .for_each(|(piece, bytes)| piece.bytes_mut().copy_from_slice(bytes));
            Ok(message)
        };
        self.meet(position(venue), bytes)?.iter().map(unpack).collect()
    }

    fn split(&self, venue: Venue, colour: i64) -> Result<[usize; 3], Fault> {
        let meeting = self.meet(position(venue), colour.to_ne_bytes().into())?;
        let alike = meeting.iter().filter(|arrival| arrival.bytes == colour.to_ne_bytes());
        let group: Group = alike.map(|arrival| arrival.worker).collect();
        let place = [
            group.partition_point(|&other| other < self.number),
            group.len(),
            self.company.team.children_of(&group),
        ];
        self.groups.borrow_mut().push(group);
        Ok(place)
    }

    fn rejoin(&self, venue: Venue) -> Result<(), Fault> {
        self.meet(position(venue), Vec::new())?;
        self.groups.borrow_mut().pop();
        Ok(())
    }
}

fn position(venue: Venue) -> Position {
    Position { name: venue.collective.name.into(), path: venue.path, trail: venue.collective.trail.clone() }
}

fn no_memory(site: Site, length: usize) -> Fault {
    Fault { site, kind: FaultKind::OutOfMemory, values: vec![Scalar::Int(length as i64)] }
}
