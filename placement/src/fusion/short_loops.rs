//! Writes out the short passes and loops that make or read a short array, such as a vector in space. All its indices are then
//! constants, and the simplifier keeps its elements in scalars.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::ir::{Atom, Block, Op, Pass, Paste, Program, SinkKind, Stmt, Var};

use super::components::width;
use super::origins::Origins;
use super::rectangles::{appends_floats, short_rows};
use crate::coder::{Coder, Names, TRUE};

pub(super) const LONGEST: usize = 16;
/// A longer one that stays where it is made needs no heap either, and may fill vectors by itself.
const LONGEST_LOCAL: usize = 4;
const MOST_STATEMENTS: usize = 1024;

struct Writer {
    /// The short arrays, and the values and sinks of short rows.
    short: FxHashSet<Var>,
    found: bool,
}

/// Gives whether it found any.
pub fn write_out(program: &mut Program) -> bool {
    let ((vars, bodies), mut found) = (program.bodies_mut(), false);
    for body in bodies {
        let Some(site) = body.stmts.first().map(|first| first.site) else { continue };
        let (mut short, mut handed_on) = (FxHashSet::default(), FxHashSet::<Atom>::default());
        body.walk(&mut |stmt| {
            handed_on.extend(stmt.op.blocks().into_iter().flat_map(|block| &block.yields));
            handed_on.extend(stmt.op.as_loop().into_iter().flat_map(|repeat| &repeat.inits));
        });
        body.walk(&mut |stmt| match &stmt.op {
            Op::Literal(items) if items.len() <= LONGEST => short.extend(&stmt.results),
            Op::Pass(pass) => {
                for (sink, results) in pass.sinks_with(&stmt.results) {
                    match sink.kind {
                        SinkKind::Write => {
                            let is_worth =
                                |count| count <= LONGEST_LOCAL || handed_on.contains(&results[0].into());
                            short.extend(trips(&stmt.op).is_some_and(is_worth).then_some(results[0]));
                        }
                        SinkKind::Append(_)
                            if appends_floats(stmt, vars) && width(pass, sink).is_some()
                                || !short_rows(stmt, vars).is_empty() =>
                        {
                            short.extend(results[1..].iter().chain([&sink.name]))
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        });
        if !short.is_empty() {
            let mut writer = Writer { short: Origins::through_stores(body).reached(short), found: false };
            writer.block(&mut Coder::new(vars, site), body, false);
            found |= writer.found;
        }
    }
    found
}

impl Writer {
    /// `is_alone` says that one worker runs all of `block`, and many times.
    fn block(&mut self, coder: &mut Coder, block: &mut Block, is_alone: bool) {
        let stmts = std::mem::take(&mut block.stmts);
        let write = |coder: &mut Coder| {
            for mut stmt in stmts {
                let inside = is_alone || matches!(stmt.op, Op::Pass(_)) || is_sequential(&stmt);
                stmt.op.blocks_mut().into_iter().for_each(|inner| self.block(coder, inner, inside));
                coder.site = stmt.site;
                match (trips(&stmt.op).filter(|&count| is_alone && self.pays(&stmt, count)), &stmt.op) {
                    (Some(count), Op::Pass(pass)) => points(coder, pass, count, &stmt.results),
                    (Some(count), Op::Loop(repeat)) => {
                        let last = coder.unrolled(repeat, count as i64);
                        coder.branch(TRUE, &stmt.results, |_, _| last.clone());
                    }
                    (Some(count), Op::Paste(paste)) => stores(coder, paste, count, &stmt.results),
                    _ => {
                        coder.stmts.push(stmt);
                        continue;
                    }
                }
                self.found = true;
            }
        };
        block.stmts = coder.actions(write).stmts;
    }

    fn pays(&self, stmt: &Stmt, count: usize) -> bool {
        let is_short = |var: Var| self.short.contains(&var);
        // What rests on the counter and on tables alone folds away, and so does an access to a short array there.
        let (mut known, mut size) = (FxHashSet::from_iter(stmt.op.as_loop().map(|repeat| repeat.counter)), 0);
        stmt.walk(&mut |own| {
            let is_known = |atom: Atom| atom.var().is_none_or(|var| known.contains(&var));
            let is_free = match own.op {
                Op::Load { column, index } | Op::Store { column, index, .. } if is_short(column) => {
                    is_known(index)
                }
                _ => false,
            };
            match own.op.blocks().is_empty() && own.op.operands().into_iter().all(is_known) {
                true => known.extend(&own.results),
                false => size += if is_free { 0 } else { count },
            }
        });
        size <= MOST_STATEMENTS
            && stmt.any(&mut |own| match own.op {
                Op::Load { column, .. } | Op::Paste(Paste { source: column, .. }) => is_short(column),
                Op::Put { sink, .. } => is_short(sink),
                _ => own.results.iter().copied().any(is_short),
            })
    }
}

/// Those of a pass, loop or paste that is short, and can be written out.
pub(super) fn trips(op: &Op) -> Option<usize> {
    let count = match op {
        Op::Loop(repeat) => repeat.trips()?,
        Op::Paste(paste) if !paste.truncate => paste.count,
        Op::Pass(pass) => {
            let is_own = |stmt: &Stmt| pass.sinks.iter().any(|sink| stmt.op.put_to(sink.name).is_some());
            let puts_always = pass.body.stmts.iter().all(|own| is_own(own) || !own.any(&mut |it| is_own(it)));
            let has_extents = pass.used_axes().iter().all(|axis| axis.extent.as_int() > Some(0));
            (puts_always && has_extents && pass.on.is_none() && pass.layout.is_none()).then_some(pass.size)?
        }
        _ => return None,
    };
    usize::try_from(count.as_int()?).ok().filter(|count| (1..=LONGEST).contains(count))
}

/// Whether it is a loop in which no pass has work for two.
fn is_sequential(stmt: &Stmt) -> bool {
    let is_light = |own: &Stmt| {
        let is_plain = matches!(own.op, Op::If { .. } | Op::Put { .. } | Op::Literal(_) | Op::Load { .. });
        is_plain || own.op.is_arithmetic() || own.op.is_check() || trips(&own.op).is_some()
    };
    matches!(stmt.op, Op::Loop(_))
        && !stmt.any(&mut |own| matches!(own.op, Op::Pass(_)) && own.any(&mut |inner| !is_light(inner)))
}

fn stores(coder: &mut Coder, paste: &Paste, count: usize, results: &[Var]) {
    let load = |k| {
        let [from, at] = [paste.from, paste.at].map(|first| coder.add(first, Atom::int(k)));
        (at, coder.load(paste.source, from))
    };
    let elements: Vec<_> = (0..count as i64).map(load).collect();
    let last = elements.into_iter().fold(paste.column, |column, (index, value)| {
        let next = coder.twin(column);
        coder.push(vec![next], Op::Store { column, index, value });
        next
    });
    coder.branch(TRUE, results, |_, _| vec![last.into()]);
}

fn points(coder: &mut Coder, pass: &Pass, count: usize, results: &[Var]) {
    let mut puts: FxHashMap<Var, Vec<Vec<Atom>>> =
        pass.sinks.iter().map(|sink| (sink.name, Vec::new())).collect();
    for point in 0..count as i64 {
        let mut names = coder.at_point(pass, Atom::int(point));
        for own in &pass.body.stmts {
            match puts.iter_mut().find_map(|(&sink, list)| Some((list, own.op.put_to(sink)?))) {
                Some((list, values)) => list.push(names.all(values)),
                None => coder.splice([own], &mut names),
            }
        }
    }
    for (sink, mut results) in pass.sinks_with(results) {
        let mut rows = puts.remove(&sink.name).unwrap_or_default();
        if let Some(operator) = sink.kind.operator() {
            rows.insert(0, operator.neutral.clone());
            for k in 1..rows.len() {
                let sides = operator.left.iter().chain(&operator.right).copied();
                rows[k] = coder.inline(&operator.body, Names::of(sides.zip(rows[k - 1..=k].concat())));
            }
        }
        let scalars = match sink.kind {
            SinkKind::Reduce(_) => rows[rows.len() - 1].clone(),
            SinkKind::Append(_) => vec![Atom::int(rows.len() as i64)],
            SinkKind::Write | SinkKind::Scan(_) => Vec::new(),
        };
        coder.branch(TRUE, results.split_off(..scalars.len()).unwrap_or_default(), |_, _| scalars.clone());
        for (k, &column) in results.iter().enumerate() {
            coder.push(vec![column], Op::Literal(rows.iter().map(|row| row[k]).collect()));
        }
    }
}
