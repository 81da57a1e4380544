//! Whether one pass can run inside an earlier one, and the pass that results.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Block, Op, Pass, SinkKind, Stmt, Var};

use super::products::strides;
use crate::kernel::FEWEST_STEPS;

/// Where the body of the later pass goes.
#[derive(Clone, Copy)]
pub enum Joint {
    /// After the earlier body, point for point.
    Alongside,
    /// Where the earlier pass appends to this sink, whose elements are the later one's points.
    AtPut(Var),
}

/// How `later` can join `earlier`, given a test for sizes that are known to be equal.
pub fn joint(earlier: &Stmt, later: &Stmt, equal: impl Fn(Atom, Atom) -> bool) -> Option<Joint> {
    let (Op::Pass(producer), Op::Pass(consumer)) = (&earlier.op, &later.op) else { return None };
    if producer.on != consumer.on || producer.layout != consumer.layout || spoils_tiles(producer, consumer) {
        return None;
    }
    let mut sinks = producer.sinks_with(&earlier.results);
    let counted =
        sinks.find(|(sink, own)| matches!(sink.kind, SinkKind::Append(_)) && consumer.size == own[0].into());
    let (joint, available) = match counted {
        Some((sink, own)) if can_follow_appends(producer, sink.name, consumer) => {
            (Joint::AtPut(sink.name), own[1..].to_vec())
        }
        None if same_points(producer, consumer, equal) => {
            (Joint::Alongside, written(producer, &earlier.results).map(|(column, _)| column).collect())
        }
        _ => return None,
    };
    let mut hidden = earlier.results.clone();
    hidden.extend(matches!(joint, Joint::AtPut(_)).then_some(consumer.index));
    reads_only_own_elements(later, consumer, &available, &hidden).then_some(joint)
}

/// Moves `later` into `earlier`, as [`joint`] allowed.
pub fn merge(earlier: &mut Stmt, later: Stmt, joint: Joint) {
    let (Op::Pass(producer), Op::Pass(mut consumer)) = (&mut earlier.op, later.op) else {
        unreachable!("bug in spp: only passes fuse")
    };
    producer.uneven |= consumer.uneven;
    producer.piecewise |= consumer.piecewise;
    producer.fused.push(later.site);
    producer.fused.append(&mut consumer.fused);
    match joint {
        Joint::Alongside => {
            alongside(producer, &earlier.results, *consumer);
            earlier.results.extend(later.results);
        }
        Joint::AtPut(sink) => at_put(producer, &mut earlier.results, sink, *consumer, &later.results),
    }
}

/// A grid whose points loop may run in tiles, and loops down columns may run side by side. The loops of another pass could prevent
/// either. Beside the work of such loops, fusion saves little.
fn spoils_tiles(a: &Pass, b: &Pass) -> bool {
    let goes_down = |pass: &Pass| pass.body.stmts.iter().any(|stmt| is_long(stmt) && strides(stmt));
    loops(a) && loops(b) && (!(a.axes.is_empty() && b.axes.is_empty()) || goes_down(a) != goes_down(b))
}

pub fn loops(pass: &Pass) -> bool {
    pass.body.stmts.iter().any(is_long)
}

fn is_long(stmt: &Stmt) -> bool {
    match &stmt.op {
        Op::Pass(inner) => inner.size.as_int().is_none_or(|size| size >= FEWEST_STEPS),
        Op::Loop(repeat) => repeat.limit.and_then(Atom::as_int).is_none_or(|trips| trips >= FEWEST_STEPS),
        _ => false,
    }
}

fn same_points(a: &Pass, b: &Pass, equal: impl Fn(Atom, Atom) -> bool) -> bool {
    if a.axes.is_empty() || b.axes.is_empty() {
        return equal(a.size, b.size);
    }
    a.axes.len() == b.axes.len() && a.axes.iter().zip(&b.axes).all(|(a, b)| equal(a.extent, b.extent))
}

fn can_follow_appends(producer: &Pass, name: Var, consumer: &Pass) -> bool {
    let mut puts = 0;
    producer.body.walk(&mut |stmt| puts += usize::from(values_put(stmt, name).is_some()));
    let scans = consumer.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Scan(_)));
    puts == 1 && !scans && consumer.axes.is_empty() && !consumer.uneven
}

/// Whether, its size apart, the pass uses `hidden` only to load its own element of the `available` columns.
fn reads_only_own_elements(stmt: &Stmt, pass: &Pass, available: &[Var], hidden: &[Var]) -> bool {
    let any_hidden =
        |atoms: &[Atom]| atoms.iter().any(|atom| atom.var().is_some_and(|var| hidden.contains(&var)));
    let yields_hidden = |stmt: &Stmt| stmt.op.blocks().iter().any(|block| any_hidden(&block.yields));
    let mut misuses = |inner: &Stmt| match inner.op {
        Op::Load { column, index } if index == pass.index.into() && available.contains(&column) => false,
        _ => any_hidden(&inner.op.operands()) || yields_hidden(inner),
    };
    !any_hidden(&stmt.op.operands()[1..])
        && !yields_hidden(stmt)
        && !stmt.op.blocks().iter().any(|block| block.any(&mut misuses))
}

/// The column and the name of each `Write` sink.
fn written<'a>(pass: &'a Pass, results: &'a [Var]) -> impl Iterator<Item = (Var, Var)> {
    let writes = pass.sinks_with(results).filter(|(sink, _)| matches!(sink.kind, SinkKind::Write));
    writes.map(|(sink, own)| (own[0], sink.name))
}

fn values_put(stmt: &Stmt, name: Var) -> Option<&[Atom]> {
    match &stmt.op {
        Op::Put { sink, values } if *sink == name => Some(values),
        _ => None,
    }
}

fn alongside(producer: &mut Pass, results: &[Var], mut consumer: Pass) {
    if producer.axes.is_empty() {
        producer.axes.clone_from(&consumer.axes);
    }
    let axes = consumer.axes.iter().zip(&producer.axes).map(|(old, new)| (old.index, new.index.into()));
    let renamed = axes.chain([(consumer.index, producer.index.into())]).collect();
    let sinks: FxHashMap<Var, Var> = written(producer, results).collect();
    forward(&mut consumer.body, renamed, |column| producer.written(*sinks.get(&column)?));
    producer.body.stmts.append(&mut consumer.body.stmts);
    producer.sinks.append(&mut consumer.sinks);
}

/// What the consumer wrote becomes more columns of the `Append` sink `name`.
fn at_put(producer: &mut Pass, results: &mut Vec<Var>, name: Var, mut consumer: Pass, its_results: &[Var]) {
    let position =
        producer.sinks.iter().position(|sink| sink.name == name).expect("bug in spp: no such sink");
    let first: usize = producer.sinks[..position].iter().map(|sink| sink.kind.result_count()).sum();
    let columns = first + 1..first + producer.sinks[position].kind.result_count();
    let (new_columns, writes): (Vec<Var>, Vec<Var>) = written(&consumer, its_results).unzip();

    let (block, at) = find_put(&mut producer.body, name).expect("bug in spp: a sink has no put");
    let mut values = block.stmts[at].op.operands();
    let appended: FxHashMap<Var, Atom> =
        results[columns.clone()].iter().copied().zip(values.clone()).collect();
    forward(&mut consumer.body, FxHashMap::default(), |column| appended.get(&column).copied());
    values.extend(writes.iter().filter_map(|&sink| consumer.written(sink)));
    consumer.body.stmts.retain(|stmt| writes.iter().all(|&sink| values_put(stmt, sink).is_none()));
    producer.sinks[position].kind = SinkKind::Append(values.len());
    block.stmts[at].op = Op::Put { sink: name, values: values.into_vec() };
    block.stmts.splice(at..at, consumer.body.stmts);

    results.extend(its_results.iter().filter(|result| !new_columns.contains(result)));
    results.splice(columns.end..columns.end, new_columns);
    producer.sinks.extend(consumer.sinks.into_iter().filter(|sink| !writes.contains(&sink.name)));
}

fn find_put(block: &mut Block, name: Var) -> Option<(&mut Block, usize)> {
    let at = block.stmts.iter().position(|stmt| stmt.any(&mut |inner| values_put(inner, name).is_some()))?;
    if values_put(&block.stmts[at], name).is_some() {
        return Some((block, at));
    }
    block.stmts[at].op.blocks_mut().into_iter().find_map(|inner| find_put(inner, name))
}

/// Applies `renamed` to `body`, and replaces each load of a column whose `element` is at hand.
fn forward(body: &mut Block, mut renamed: FxHashMap<Var, Atom>, element: impl Fn(Var) -> Option<Atom>) {
    body.retain(&mut |stmt| {
        let Op::Load { column, .. } = stmt.op else { return true };
        element(column).map(|value| renamed.insert(stmt.results[0], value)).is_none()
    });
    body.substitute(&|atom| atom.var().and_then(|var| renamed.get(&var).copied()).unwrap_or(atom));
}
