//! Computes what is assigned to a view in the loop that stores it, so that no temporary array is needed.
//!
//! Lowering stores a contiguous view by a `Paste`, and any other by a nest of loops of the kind `Independent`.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::fault::FaultKind;
use scl_lang::ir::{Atom, Axis, Block, Loop, LoopKind, Op, Pass, Paste, Program, SinkKind, Stmt, Var, Vars};
use scl_lang::scalar::Binary;
use scl_lang::tree::Input;

use super::facts::Facts;
use super::interiors::as_stencil;
use super::lengths::Lengths;
use super::lines;
use crate::coder::{Coder, Names, ONE, ZERO, uses};
use crate::loops::{Polynomial, Symbol};

/// The checks that are searched for the length of a row.
const NEAREST: usize = 64;

/// Gives whether any was fused.
pub fn fuse(program: &mut Program, inputs: &[Input]) -> bool {
    let mut lengths = Lengths::of_inputs(inputs, &program.run);
    let ((vars, bodies), mut found) = (program.bodies_mut(), false);
    for body in bodies {
        let mut fuser = Fuser {
            vars,
            lengths: &mut lengths,
            uses: uses(body),
            facts: Facts::default(),
            counters: FxHashSet::default(),
            checked: Vec::new(),
            new: FxHashSet::default(),
            found: false,
        };
        body.walk(&mut |stmt| fuser.note(stmt));
        fuser.block(body);
        found |= fuser.found;
    }
    found
}

type Absorbed = (Stmt, Vec<Var>, Vec<(Var, Atom)>);

struct Fuser<'v> {
    vars: &'v mut Vars,
    lengths: &'v mut Lengths,
    uses: FxHashMap<Var, usize>,
    facts: Facts,
    counters: FxHashSet<Var>,
    /// The start, the end and the extent of each range that the blocks around this point check.
    checked: Vec<[Atom; 3]>,
    /// The columns that a pass has written, and their versions in the same block.
    new: FxHashSet<Var>,
    found: bool,
}

impl Fuser<'_> {
    fn note(&mut self, stmt: &Stmt) {
        self.lengths.note(stmt);
        self.facts.note(stmt);
        self.counters.extend(stmt.op.as_loop().map(|repeat| repeat.counter));
    }

    fn block(&mut self, block: &mut Block) {
        let (stmts, outer, known) = (&mut block.stmts, self.checked.len(), self.facts.holding.len());
        stmts.iter().for_each(|stmt| self.facts.assume_passed(&stmt.op));
        self.checked.extend(stmts.iter().filter_map(|stmt| match &stmt.op {
            Op::Check { fault: FaultKind::View, values, .. } => values[..].try_into().ok(),
            &Op::Bounds { index, length } => Some([ZERO, index, length]),
            _ => None,
        }));
        self.new.clear();
        for stmt in &*stmts {
            let is_new = match &stmt.op {
                Op::Pass(pass) => pass.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Write)),
                Op::Paste(paste) => self.new.contains(&paste.column),
                Op::Loop(repeat) if is_view_nest(&stmt.op) => {
                    repeat.inits.iter().all(|init| init.var().is_some_and(|var| self.new.contains(&var)))
                }
                _ => false,
            };
            self.new.extend(stmt.results.iter().filter(|_| is_new));
        }
        for k in (0..stmts.len()).rev() {
            let (producer, later) = (&stmts[k], &stmts[k + 1..]);
            let fused = self.fused(producer, later).map(|fused| (Vec::new(), fused)).or_else(|| {
                let store =
                    later.iter().find(|stmt| !is_simple(&stmt.op)).filter(|_| self.is_map(producer))?;
                let mut copies = lines::copy_out(self.vars, producer, &store.op.operands())?;
                let fused = self.fused(&copies.pop()?, later)?;
                Some((copies, fused))
            });
            if let Some((copies, (consumers, nest))) = fused {
                stmts.splice(k + 1 + consumers.start..k + 1 + consumers.end, nest);
                stmts.splice(k..=k, copies);
                self.found = true;
            }
        }
        for stmt in stmts {
            if let Op::Loop(repeat) = &mut stmt.op {
                repeat.kind = LoopKind::Serial;
            }
            stmt.op.blocks_mut().into_iter().for_each(|inner| self.block(inner));
            if let Op::Loop(repeat) = &mut stmt.op {
                self.store_by_element(repeat);
            }
        }
        self.checked.truncate(outer);
        self.facts.holding.truncate(known);
    }

    /// A loop that only pastes rows, such as scanned ones, gets loops that store them. Its trips may then be found independent.
    fn store_by_element(&mut self, repeat: &mut Loop) {
        let pasted = |stmt: &Stmt| match &stmt.op {
            Op::Paste(paste)
                if !paste.truncate
                    && repeat.params.contains(&paste.column)
                    && !repeat.params.contains(&paste.source) =>
            {
                Some(paste.clone())
            }
            _ => None,
        };
        if repeat.trips().is_none()
            || repeat.body.stmts.iter().filter_map(pasted).count() != repeat.params.len()
        {
            return;
        }
        for stmt in &mut repeat.body.stmts {
            let Some(paste) = pasted(stmt) else { continue };
            let mut coder = Coder::new(self.vars, stmt.site);
            row_major(
                &mut coder,
                &[paste.count],
                ZERO,
                vec![paste.column.into()],
                &mut |coder, at, versions| {
                    let from = coder.add(paste.from, at);
                    vec![paste_one(coder, &paste, versions[0], [from, at])]
                },
            );
            stmt.op = coder.stmts.remove(0).op;
            self.found = true;
        }
    }

    /// Whether it is a pass that only works out elements, for one reader.
    fn is_map(&self, producer: &Stmt) -> bool {
        let Op::Pass(pass) = &producer.op else { return false };
        !pass.body.any(&mut |stmt| !is_simple(&stmt.op) && !matches!(stmt.op, Op::If { .. } | Op::Put { .. }))
            && pass.sinks.iter().all(|sink| matches!(sink.kind, SinkKind::Write))
            && producer.results.iter().all(|result| self.uses.get(result) == Some(&1))
            && !pass.sinks.is_empty()
            && !pass.uneven
            && pass.layout.is_none()
    }

    /// What takes the place of `producer` and of some of the `later` statements.
    fn fused(&mut self, producer: &Stmt, later: &[Stmt]) -> Option<(std::ops::Range<usize>, Vec<Stmt>)> {
        let Op::Pass(pass) = &producer.op else { return None };
        self.is_map(producer).then_some(())?;
        let first = later.iter().position(|stmt| !is_simple(&stmt.op))?;
        let (stores, is_nest) = (&later[first..], is_view_nest(&later[first].op));
        let stencil = |this: &mut Self| {
            let (nest, targets, _) = this.absorbed((producer, pass), &pass.axes, stores)?;
            let (length, indices) = (this.common_length(&targets)?, &this.facts.indices);
            as_stencil(this.vars, (&nest, pass), &length, &|atom| indices.get(atom))
        };
        // A stencil fuses with the pass that has just made its target, and with the next.
        let is_new = stores[0].results.iter().all(|result| self.new.contains(result));
        let fused = is_new.then(|| stencil(self)).flatten();
        let fused = fused.or_else(|| self.in_place((producer, pass), stores)).or_else(|| stencil(self))?;
        Some((first..first + if is_nest { 1 } else { producer.results.len() }, fused))
    }

    /// The nest over `axes` that computes and stores what `stores` start with, the columns that it changes, and its counters and limits.
    fn absorbed(
        &mut self,
        (producer, pass): (&Stmt, &Pass),
        axes: &[Axis],
        stores: &[Stmt],
    ) -> Option<Absorbed> {
        let mut nest = match is_view_nest(&stores[0].op) {
            true => stores[0].clone(),
            false => self.as_nest((pass, axes), &producer.results, stores)?,
        };
        let Op::Loop(outer) = &mut nest.op else { return None };
        let targets = outer.inits.iter().map(|init| init.var()).collect::<Option<_>>()?;
        let around = self.absorb(producer, pass, outer, Vec::new())?;
        Some((nest, targets, around))
    }

    fn in_place(&mut self, producer @ (_, pass): (&Stmt, &Pass), stores: &[Stmt]) -> Option<Vec<Stmt>> {
        let (nest, targets, around) = self.absorbed(producer, pass.used_axes(), stores)?;
        [1, -1].into_iter().find_map(|direction| {
            let mut nest = nest.clone();
            let innermost = innermost(&mut nest)?;
            for (&target, param) in targets.iter().zip(innermost.params.clone()) {
                self.read_in_place(innermost, [target, param], &around, direction)?;
            }
            if direction < 0 {
                reverse(self.vars, &mut nest);
            }
            Some(vec![nest])
        })
    }

    fn common_length(&self, columns: &[Var]) -> Option<Polynomial> {
        let extents = columns.iter().map(|&column| self.lengths.of(column)).collect::<Option<Vec<_>>>()?;
        let mut lengths =
            extents.concat().into_iter().map(|extents| self.facts.indices.product(extents.iter().copied()));
        let first = lengths.next()??;
        lengths.all(|other| other.as_ref() == Some(&first)).then_some(first)
    }

    /// The loops that do what `stmts` start with, if that is to paste each of `columns` whole.
    fn as_nest(&mut self, (pass, axes): (&Pass, &[Axis]), columns: &[Var], stmts: &[Stmt]) -> Option<Stmt> {
        let stmts = stmts.get(..columns.len())?;
        let pastes = stmts.iter().map(|stmt| match &stmt.op {
            Op::Paste(paste) if (paste.from, paste.count, paste.truncate) == (ZERO, pass.size, false) => {
                Some(paste)
            }
            _ => None,
        });
        let pastes = pastes.collect::<Option<Vec<_>>>()?;
        let is_apart = pastes.iter().all(|paste| stmts.iter().all(|stmt| stmt.results[0] != paste.column));
        (is_apart && pastes.iter().map(|paste| &paste.source).eq(columns)).then_some(())?;
        let mut extents: Vec<Atom> = axes.iter().map(|axis| axis.extent).collect();
        extents.extend(extents.is_empty().then_some(pass.size));
        let mut coder = Coder::new(self.vars, stmts[0].site);
        let targets = pastes.iter().map(|paste| paste.column.into()).collect();
        row_major(&mut coder, &extents, ZERO, targets, &mut |coder, flat, versions| {
            pastes
                .iter()
                .zip(versions)
                .map(|(paste, &version)| paste_one(coder, paste, version, [flat; 2]))
                .collect()
        });
        let nest = Stmt { results: stmts.iter().map(|stmt| stmt.results[0]).collect(), ..coder.stmts.pop()? };
        nest.walk(&mut |stmt| self.note(stmt));
        Some(nest)
    }

    /// Puts the body of `pass` into the innermost loop of a nest. `around` are the counters and limits of the outer ones, and it
    /// gives those of all.
    fn absorb(
        &mut self,
        producer: &Stmt,
        pass: &Pass,
        repeat: &mut Loop,
        mut around: Vec<(Var, Atom)>,
    ) -> Option<Vec<(Var, Atom)>> {
        around.push((repeat.counter, repeat.trips()?));
        repeat.on = pass.on;
        if let Some(Op::Loop(inner)) = repeat.body.stmts.last_mut().map(|last| &mut last.op) {
            inner.inits.iter().copied().eq(repeat.params.iter().map(|&param| param.into())).then_some(())?;
            return self.absorb(producer, pass, inner, around);
        }
        let fits = match around[..] {
            [(_, limit)] => limit == pass.size && pass.used_axes().is_empty(),
            _ => {
                pass.axes
                    .iter()
                    .skip(1)
                    .map(|axis| axis.extent)
                    .eq(around[1..].iter().map(|&(_, limit)| limit))
                    && self.has_rows(pass, around[0].1)
            }
        };
        let axes: Vec<_> = around.iter().map(|&(index, extent)| Axis { index, extent }).collect();
        let position = self.facts.indices.position(&axes)?;
        let values: FxHashMap<Var, Atom> = pass
            .sinks
            .iter()
            .zip(&producer.results)
            .map(|(sink, &column)| Some((column, pass.written(sink.name)?)))
            .collect::<Option<_>>()?;
        let (mut names, mut coder, mut left) =
            (Names::default(), Coder::new(self.vars, producer.site), values.len());
        let mut places = Vec::new();
        for mut stmt in std::mem::take(&mut repeat.body.stmts) {
            match stmt.op {
                Op::Load { column, index } if values.contains_key(&column) => {
                    if left == values.len() {
                        (fits && coder.stmts.iter().all(|earlier| earlier.op.is_arithmetic()))
                            .then_some(())?;
                        names.bind(&[pass.index], [index]);
                        names.0.extend(
                            pass.axes
                                .iter()
                                .zip(&around)
                                .map(|(axis, &(counter, _))| (axis.index, counter.into())),
                        );
                        coder.splice(
                            pass.body.stmts.iter().filter(|own| !matches!(own.op, Op::Put { .. })),
                            &mut names,
                        );
                    }
                    names.bind(&stmt.results, [names.get(values[&column])]);
                    places.push(index);
                    left -= 1;
                }
                _ => {
                    stmt.op.map_operands(&|atom| names.get(atom));
                    (stmt.op.is_arithmetic() || stmt.op.stored().is_some())
                        .then(|| coder.stmts.push(stmt))?;
                }
            }
        }
        repeat.body.stmts = coder.stmts;
        repeat.body.walk(&mut |stmt| self.note(stmt));
        let is_in_order =
            places.into_iter().all(|index| self.facts.indices.get(index).as_ref() == Some(&position));
        let puts = repeat.body.any(&mut |stmt| matches!(stmt.op, Op::Put { .. }));
        (left == 0 && is_in_order && !puts).then_some(around)
    }

    /// Has the trips read `param` in place of `target`, if no earlier trip in this `direction` has changed what they read.
    fn read_in_place(
        &self,
        repeat: &mut Loop,
        [target, param]: [Var; 2],
        around: &[(Var, Atom)],
        direction: i64,
    ) -> Option<()> {
        let stored =
            repeat.body.stmts.iter().find_map(|stmt| stmt.op.stored().filter(|store| store.0 == param))?;
        let stored = self.facts.indices.get(stored.1)?;
        let length = match *around {
            [(counter, length)] if stored.split(Symbol::Given(counter)).0.as_constant() == Some(1) => {
                self.facts.indices.get(length)
            }
            _ => None,
        };
        // It is right for any view that ascends. But in a row such reads would chain the trips, and here they meet other columns.
        let width = self.width_if_down_columns(target, &stored, around);
        let is_other_column =
            |by: i64| width.is_some_and(|width| by.signum() == direction || by.unsigned_abs() < width);
        let is_unchanged = |index| {
            let distance = self.facts.indices.get(index).and_then(|own| own.minus(&stored));
            distance.is_some_and(|distance| {
                distance.as_constant().is_some_and(|by| by == 0 || is_other_column(by))
                    || length.as_ref().is_some_and(|length| self.are_whole_rows(target, &distance, length))
            })
        };
        let is_spoilt = repeat.body.any(&mut |stmt| match stmt.op {
            Op::Load { column, index } if column == target => !is_unchanged(index),
            _ => stmt.op.blocks().iter().any(|block| block.yields.contains(&target.into())),
        });
        (!is_spoilt)
            .then(|| repeat.body.substitute(&|atom| if atom == target.into() { param.into() } else { atom }))
    }

    /// The least width of `grid`, if each loop steps `index` along one of its axes, in their order, and none along the last.
    fn width_if_down_columns(&self, grid: Var, index: &Polynomial, around: &[(Var, Atom)]) -> Option<u64> {
        let steps = |extents: &&[Atom]| {
            let mut strides =
                (1..extents.len()).map(|axis| self.facts.indices.product(extents[axis..].iter().copied()));
            around.iter().all(|&(counter, _)| {
                let step = index.split(Symbol::Given(counter)).0;
                strides.any(|stride| stride.as_ref() == Some(&step))
            })
        };
        let width = *self.lengths.of(grid)?.into_iter().find(steps)?.last()?;
        Some(self.facts.least(&self.facts.indices.get(width)?).unwrap_or(0).max(0) as u64)
    }

    /// Whether `distance` is a multiple of something no less than `length`. Two stretches that lie so far apart are the same one, or
    /// have nothing in common.
    fn are_whole_rows(&self, grid: Var, distance: &Polynomial, length: &Polynomial) -> bool {
        let holds = |room: &Polynomial| {
            let counts =
                |symbol: &Symbol| matches!(symbol, Symbol::Given(var) if self.counters.contains(var));
            room.minus(length).is_some_and(|spare| {
                spare.terms().all(|(factors, coefficient)| coefficient > 0 && factors.iter().all(counts))
            })
        };
        let is_checked = |range: &[Atom; 3]| {
            let [start, end, extent] = range.map(|atom| self.facts.indices.get(atom));
            let (room, extent) = (end?.minus(&start?)?, extent?);
            Some(distance.is_multiple_of(&extent) && (holds(&room) || holds(&extent)))
        };
        // A range that was proved to lie within a row has no check.
        let widths = self.lengths.of(grid).into_iter().flatten().filter_map(<[Atom]>::last);
        let ranges = self.checked.iter().rev().take(NEAREST).copied();
        distance.is_multiple_of(length)
            || ranges
                .chain(widths.map(|&width| [ZERO, width, width]))
                .any(|range| is_checked(&range) == Some(true))
    }

    /// Whether `trips` are the rows of `pass`, unless it is empty.
    fn has_rows(&self, pass: &Pass, trips: Atom) -> bool {
        let (rows, least) = (pass.axes[0].extent, trips.var().and_then(|var| self.facts.sided.get(&var)));
        // Its size may be spelled by the extents of another operand.
        let cells = self.facts.indices.product(pass.axes.iter().map(|axis| axis.extent));
        let is_size =
            |&side: &Atom| side == pass.size || cells.is_some() && self.facts.indices.get(side) == cells;
        trips == rows
            || least.is_some_and(|(op, sides)| {
                *op == Binary::Min && sides.contains(&rows) && sides.iter().any(is_size)
            })
    }
}

fn is_view_nest(op: &Op) -> bool {
    op.as_loop().is_some_and(|repeat| repeat.kind == LoopKind::Independent)
}

/// Whether it only computes, checks or reads a scalar.
pub(super) fn is_simple(op: &Op) -> bool {
    op.is_arithmetic() || op.is_check() && !op.is_effect() || op.loaded().is_some()
}

/// Stores element `from` of the source at `offset` in what `paste` covers of a `version` of its column, and gives the next version.
fn paste_one(coder: &mut Coder, paste: &Paste, version: Atom, [from, offset]: [Atom; 2]) -> Atom {
    let (value, index) = (coder.load(paste.source, from), coder.add(paste.at, offset));
    let next = coder.twin(paste.column);
    coder.push(vec![next], Op::Store { column: version.var().unwrap_or(next), index, value });
    next.into()
}

fn innermost(nest: &mut Stmt) -> Option<&mut Loop> {
    let Op::Loop(repeat) = &mut nest.op else { return None };
    match repeat.body.stmts.last()?.op {
        Op::Loop(_) => innermost(repeat.body.stmts.last_mut()?),
        _ => Some(repeat),
    }
}

/// Has each loop of a nest make its trips from the last to the first.
fn reverse(vars: &mut Vars, nest: &mut Stmt) {
    let Op::Loop(repeat) = &mut nest.op else { return };
    let (mut coder, old) = (Coder::new(vars, nest.site), repeat.counter);
    repeat.counter = coder.twin(old);
    let last = coder.sub(repeat.limit.expect("bug in spp: a view has no extent"), ONE);
    coder.push(vec![old], Op::Binary(Binary::Sub, last, repeat.counter.into()));
    repeat.body.stmts.splice(0..0, coder.stmts);
    repeat.body.stmts.last_mut().into_iter().for_each(|inner| reverse(vars, inner));
}

/// A loop for each of `extents`, which carry `state`. `trip` gets the position of a point, with `outer` rows before these.
fn row_major(
    coder: &mut Coder,
    extents: &[Atom],
    outer: Atom,
    state: Vec<Atom>,
    trip: &mut impl FnMut(&mut Coder, Atom, &[Atom]) -> Vec<Atom>,
) -> Vec<Atom> {
    let Some((&extent, inner)) = extents.split_first() else { return trip(coder, outer, &state) };
    let results = coder.fold((LoopKind::Serial, extent), state, |coder, counter, params| {
        let flat = if outer == ZERO { counter.into() } else { coder.offset(outer, extent, counter) };
        row_major(coder, inner, flat, params.iter().map(|&param| param.into()).collect(), trip)
    });
    results.into_iter().map(Atom::from).collect()
}
