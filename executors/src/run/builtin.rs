//! The steps that are not passes: single elements, block copies, and sequential code. Every rank does the same.

use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use scl_lang::fault::{Fault, FaultKind};
use scl_lang::ir::{Atom, Op, Paste};
use scl_lang::reference::Emission;
use scl_lang::scalar::Scalar;
use scl_lang::tree::UnitKind;
use spp_placement::ledger::{Activity, Tally};
use spp_placement::walk::{Args, Value};

use super::error::Stop;
use super::executor::{Executor, Values};
use super::memories::{Column, is_unique};
use crate::native::{Argument, Memory, Outcome, Pace, Visit};

fn scalar(args: &Args<Column>, atom: Atom) -> Scalar {
    args.scalar(atom).expect("bug in spp: an executor lacks a scalar")
}

fn count(args: &Args<Column>, atom: Atom) -> usize {
    scalar(args, atom).to_int() as usize
}

impl Executor<'_> {
    pub(super) fn builtin(&mut self, mut args: Args<Column>) -> Values {
        let stmt = &args.step.stmt;
        let column = match &stmt.op {
            Op::Load { column, index } => {
                return Ok(vec![Value::Scalar(self.load(args.column(*column), count(&args, *index))?)]);
            }
            Op::Group { length, keys, groups } => {
                let results = self.group(args.column(*keys), count(&args, *length), count(&args, *groups))?;
                return Ok(results.map(Value::Column).into());
            }
            Op::Print { label, types, leaves } => {
                let leaves = self.delivered(leaves.iter().map(|&atom| args.value(atom)).collect(), &[])?;
                let emitted = leaves
                    .map_or(Ok(()), |leaves| self.common.outlet.emit(Emission::of(label, types, &leaves)));
                emitted.map_err(|why| Fault {
                    site: stmt.site,
                    kind: FaultKind::Unsaved(why),
                    values: Vec::new(),
                })?;
                return Ok(Vec::new());
            }
            Op::Literal(items) => {
                let ty = self.common.plan.program.vars.ty(stmt.results[0]).scalar();
                let mut memory =
                    Memory::new(ty, items.len()).ok_or_else(|| self.accounts.no_memory(items.len()))?;
                items.iter().enumerate().for_each(|(k, &item)| memory.set(k, scalar(&args, item)));
                self.memories.replicated(memory)
            }
            Op::Store { column, index, value } => {
                let (index, value) = (count(&args, *index), scalar(&args, *value));
                self.store(args.take(*column), index, value)?
            }
            Op::Paste(paste) => self.paste(&mut args, paste)?,
            Op::Sort { length, keys, direct } => {
                let keys: Vec<&Column> = keys.iter().map(|&key| args.column(key)).collect();
                self.sort(&keys, count(&args, *length), *direct)?
            }
            op => unreachable!("bug in spp: {op:?} is not built in"),
        };
        Ok(vec![Value::Column(column)])
    }

    fn load(&mut self, column: &Column, index: usize) -> Result<Scalar, Stop> {
        self.reveal(column, index..index + 1)?;
        Ok(column.borrow().memory().get(index))
    }

    /// Brings a few elements to the host of every rank.
    pub(super) fn reveal(&mut self, column: &Column, elements: Range<usize>) -> Result<(), Stop> {
        if self.team.is_one_memory() {
            return Ok(());
        }
        let (array, elements) = (&mut *column.borrow_mut(), elements.into());
        self.memories.share(array, &elements)?;
        self.memories.bring(array, 0, &elements)
    }

    fn store(&mut self, column: Column, index: usize, value: Scalar) -> Result<Column, Stop> {
        let len = column.borrow().len;
        let column = self.memories.own(column, len, len, &self.cpu.pool)?;
        let mut array = column.borrow_mut();
        self.memories.host_of(&mut array)?.set(index, value);
        if !self.team.is_one_memory() {
            array.held.forget(&(index..index + 1).into());
            array.held.add_to_host(&(index..index + 1).into());
        }
        drop(array);
        Ok(column)
    }

    /// Pasted elements stay on their ranks and units.
    fn paste(&mut self, args: &mut Args<Column>, paste: &Paste) -> Result<Column, Stop> {
        let [at, from, count] = [paste.at, paste.from, paste.count].map(|atom| count(args, atom));
        let source = args.column(paste.source).clone();
        if paste.truncate && (at, from, count) == (0, 0, source.borrow().len) {
            return Ok(source);
        }
        let target = args.take(paste.column);
        let old = target.borrow().len;
        let (kept, len) = if paste.truncate { (at, at + count) } else { (old, old.max(at + count)) };
        let target = self.memories.own(target, kept, len, &self.cpu.pool)?;
        let (source, mut array) = (source.borrow(), target.borrow_mut());
        self.memories.copy_held((&source, from..from + count), (&mut array, at), &self.cpu.pool)?;
        if self.team.ranks > 1 {
            array.distribution =
                Rc::new(array.distribution.pasted(len, (&source.distribution, from..from + count), at));
        }
        drop(array);
        Ok(target)
    }

    /// Runs compiled code on whole operands. Each rank runs it, which spares sending the results round.
    pub(super) fn sequential(&mut self, args: Args<Column>, pace: Option<&Pace>) -> Values {
        let id = args.step.id;
        self.cpu.have_code(&[id])?;
        let columns = || args.values.iter().filter_map(Value::column);
        columns().try_for_each(|column| self.memories.replicate(column))?;
        let bytes = columns().map(|column| column.borrow()).map(|array| array.bytes_of(&array.all())).sum();

        let rows = self.inner_slices(&args)?;
        let rows = rows.as_ref().and_then(|(stored, variant)| Some((stored.on_host()?, *variant)));

        let since = Instant::now();
        let take = |value: &Value<Column>| value.column().filter(|c| is_unique(c))?.borrow_mut().host.take();
        let owned: Vec<Option<Memory>> = args.values.iter().map(take).collect();
        let borrowed: Vec<_> = args.values.iter().map(|value| value.column().map(|c| c.borrow())).collect();
        let given = args.values.iter().zip(owned).zip(&borrowed).map(|((value, owned), array)| {
            match (owned, array) {
                (Some(memory), _) => Argument::Owned(memory),
                (None, Some(array)) => Argument::Borrowed(array.memory()),
                (None, None) => Argument::Scalar(value.scalar().unwrap_or(Scalar::Int(0))),
            }
        });
        self.common.outlet.is_muted.store(self.comm.rank() > 0, Ordering::Relaxed);
        let outcomes = self.cpu.code.sequential(id, given.collect(), Visit { peers: None, pace }, rows);
        self.common.outlet.is_muted.store(false, Ordering::Relaxed);
        if bytes > 0 || args.step.stmt.any(&mut |stmt| matches!(stmt.op, Op::Loop(_) | Op::Call { .. })) {
            let tally = Tally { calls: 1, bytes, seconds: since.elapsed().as_secs_f64(), ..Tally::default() };
            let variant = rows.map(|(_, variant)| variant);
            self.accounts.note(Activity::Kernel, UnitKind::Cpu, tally.of_variant(variant));
        }

        let mut results: Vec<Value<Column>> = Vec::new();
        for outcome in outcomes? {
            results.push(match outcome {
                Outcome::Scalar(value) => Value::Scalar(value),
                Outcome::New(memory) => Value::Column(self.memories.replicated(memory)),
                Outcome::SameAsArgument(k) => args.values[k].clone(),
                Outcome::SameAsResult(k) => results[k].clone(),
            });
        }
        Ok(results)
    }
}
