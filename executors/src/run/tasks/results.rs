//! From the values of tasks to the columns of the step's results. Elements stay on the ranks that made them.

use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use scl_lang::ir::TaskForm;
use scl_lang::tree::UnitKind;
use scl_lang::types::{ScalarType, Type};
use spp_placement::ledger::Activity;
use spp_placement::ranges::Ranges;
use spp_placement::residency::Distribution;
use spp_placement::walk::{Brief, Value};

use crate::native::{self, Extent, Message, Piece, spans};
use crate::run::error::Stop;
use crate::run::executor::{Executor, Values};
use crate::run::memories::{Column, is_unique};

/// What one rank tells the others of one column of one task's value.
struct Notice {
    rank: usize,
    extent: Extent,
    own: Ranges,
}

/// By task and column, the notices of the ranks that hold some of it.
type Notices = Vec<Vec<Vec<Notice>>>;

impl Executor<'_> {
    /// This rank's share of a value that the team has computed.
    pub(super) fn message(&mut self, element: &Type, values: Vec<Value<Column>>) -> Result<Message, Stop> {
        let columns: Vec<Column> = values.into_iter().filter_map(|value| value.column().cloned()).collect();
        let kinds = element.holds_offsets();
        for (column, &is_offsets) in columns.iter().zip(&kinds) {
            self.memories.unpark(column)?;
            if is_offsets {
                self.memories.replicate(column)?;
            }
        }
        let spans = spans(element, 0..1, &|column, index| columns[column].borrow().memory().ints()[index]);
        let pieces = columns.into_iter().zip(spans).zip(kinds);
        let pieces = pieces.map(|((column, span), is_offsets)| self.piece(column, span, is_offsets));
        Ok(Message { columns: pieces.collect::<Result<_, _>>()? })
    }

    pub(super) fn results(&mut self, brief: &Brief, mut done: Vec<(usize, Message)>) -> Values {
        done.sort_by_key(|&(task, _)| task);
        let (notices, since) = (self.notices(brief.count, &done), Instant::now());
        let mut done =
            done.into_iter().map(|(task, message)| (task, message.columns.into_iter())).collect::<Vec<_>>();
        let (mut results, mut bytes) = (Vec::new(), 0);
        for (k, stage) in brief.tasks.last_stages().iter().enumerate() {
            let tasks = if brief.tasks.form == TaskForm::Partition { k..k + 1 } else { 0..brief.count };
            let kinds = stage.element.columns().into_iter().zip(stage.element.holds_offsets());
            for (column, kind) in kinds.enumerate() {
                let own = done.iter_mut().filter(|(task, _)| tasks.contains(task));
                let own =
                    own.filter_map(|(task, pieces)| Some((*task - tasks.start, pieces.next()?))).collect();
                let notices: Vec<&[Notice]> =
                    notices[tasks.clone()].iter().map(|task| &task[column][..]).collect();
                let column = self.stacked(kind, &notices, own)?;
                bytes += 2 * column.borrow().bytes_of(&column.borrow().held.on_host);
                results.push(Value::Column(column));
            }
        }
        if brief.tasks.form != TaskForm::Partition {
            self.accounts.charge(Activity::Kernel, UnitKind::Cpu, bytes, since.elapsed().as_secs_f64());
        }
        Ok(results)
    }

    /// The first rank answers for the elements that all hold. A column that is all but the span gives up its memory.
    fn piece(&mut self, column: Column, span: Range<usize>, is_offsets: bool) -> Result<Piece, Stop> {
        let (rank, is_own) = (self.comm.rank(), is_unique(&column));
        let array = &mut *column.borrow_mut();
        let whole = Ranges::from(span.clone());
        let held = match rank {
            0 => (1..self.team.ranks).fold(whole, |rest, other| rest.without(&array.distribution.of(other))),
            _ => whole.intersection(&array.distribution.of(rank)),
        };
        self.memories.bring(array, 0, &held)?;
        let fits = is_own && !is_offsets && span.start == 0 && 2 * span.end >= array.len;
        let piece = match array.host.take_if(|_| fits) {
            Some(mut memory) => memory.resize(span.end).map(|()| Piece { memory, is_offsets, held }),
            None => Piece::copy_of(array.memory(), span.clone(), &held, is_offsets),
        };
        piece.ok_or_else(|| self.accounts.no_memory(span.len()))
    }

    fn notices(&mut self, count: usize, done: &[(usize, Message)]) -> Notices {
        let (since, mut words) = (Instant::now(), Vec::new());
        for (task, message) in done {
            words.extend([*task as i64, message.columns.len() as i64]);
            for piece in &message.columns {
                let (Extent { length, advance }, own) = (piece.extent(), piece.own());
                words.extend([length as i64, advance, own.runs().len() as i64]);
                words.extend(own.runs().iter().flat_map(|run| [run.start, run.end]));
            }
        }
        let mut notices: Notices = (0..count).map(|_| Vec::new()).collect();
        for (rank, words) in self.comm.tell_all(words).into_iter().enumerate() {
            let mut words = words.into_iter();
            while let Some(task) = words.next() {
                let mut next = || words.next().expect("bug in spp: a notice is cut short");
                let columns = &mut notices[task as usize];
                columns.resize_with(next() as usize, Vec::new);
                for column in columns {
                    let extent = Extent { length: next() as usize, advance: next() };
                    let own = Ranges::of((0..next()).map(|_| next()..next()).collect());
                    column.push(Notice { rank, extent, own });
                }
            }
        }
        if self.team.ranks > 1 {
            self.accounts.charge(Activity::Collective, UnitKind::Cpu, 0, since.elapsed().as_secs_f64());
        }
        notices
    }

    /// One column of the array of some tasks' values, from the notices of each and this rank's `own` pieces.
    fn stacked(
        &mut self,
        kind @ (ty, is_offsets): (ScalarType, bool),
        notices: &[&[Notice]],
        mut own: Vec<(usize, Piece)>,
    ) -> Result<Column, Stop> {
        let before = Extent::running(notices.iter().map(|task| task[0].extent));
        let total = before[notices.len()].length;
        let mut owners = vec![Vec::new(); self.team.ranks];
        for (task, before) in notices.iter().zip(&before) {
            for notice in *task {
                owners[notice.rank].extend_from_slice(notice.own.shifted(before.length as i64).runs());
            }
        }
        let distribution = Distribution(owners.into_iter().map(Ranges::of).collect());
        let on_host = distribution.of(self.comm.rank()).union(&(0..usize::from(is_offsets)).into());
        let distribution = if self.team.ranks == 1 {
            self.memories.distributions.everywhere()
        } else {
            Rc::new(distribution)
        };
        let column = self.memories.column(ty, total + usize::from(is_offsets), distribution)?;
        let memory = own.pop_if(|_| notices.len() == 1).map(|(_, only)| only.memory).or_else(|| {
            let pieces: Vec<_> = own.iter().map(|(task, piece)| (before[*task], piece)).collect();
            native::stack(kind, total, &pieces, Some(&self.cpu.pool))
        });
        let mut array = column.borrow_mut();
        (array.host, array.held.on_host) =
            (Some(memory.ok_or_else(|| self.accounts.no_memory(total))?), on_host);
        drop(array);
        Ok(column)
    }
}
