//! Scalar promotion: a loop carries in variables the few elements of a column that all its trips update. Later rewrites then see
//! a sum or a recurrence, and trips around it that store once. The loop may also go along other elements of that column, as in a triangular
//! solve, if a test finds that it stays clear of those few.

use rustc_hash::FxHashSet;
use scl_lang::ir::{Atom, Block, Loop, Op, Stmt, Var};
use scl_lang::scalar::{Binary, Scalar};

use crate::coder::{Names, ONE, TRUE, ZERO, atoms, needed, uses};
use crate::kernel::Affine;
use crate::kernel::nest::{Nest, WhyNot, about, arithmetic, require, trips};
use crate::kernel::product::only_reads;

const MOST_ELEMENTS: usize = 8;

type Element = (Var, Atom);

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let count = trips(repeat)?;
    about(!nest.is_over_points(repeat) && !nest.is_whole_step(stmt))?;
    let (repeat, results) = nest.in_place(stmt, repeat)?;
    let streams = streams(&repeat);
    let elements = updated(nest, &repeat, &streams);
    about((1..=MOST_ELEMENTS).contains(&elements.len()))?;
    require(
        guards(&repeat.body, &elements).is_some(),
        "what it checks before it reads the element cannot be checked ahead",
    )?;
    let is_clear = stays_clear(nest, &repeat, count, &streams, &elements);
    if is_clear == TRUE {
        carry(nest, (repeat, count), results, &elements);
        return Ok(());
    }
    let plain = Stmt { results: results.clone(), op: Op::Loop(Box::new(repeat.clone())), site: stmt.site };
    nest.branch(is_clear, &results, |nest, is_clear| {
        let mut names = Names::default();
        if is_clear {
            let own = nest.twins(&results);
            names.bind(&results, own.iter().copied());
            carry(nest, (repeat.clone(), count), own, &elements);
        } else {
            nest.splice([&plain], &mut names);
        }
        names.all(&results)
    });
    Ok(())
}

/// What `repeat` reads along memory, if it reads nothing that moves in another way.
fn streams(repeat: &Loop) -> Vec<Element> {
    let (affine, stmts) = (Affine::along(repeat), &repeat.body.stmts);
    let moving = stmts.iter().filter_map(|own| own.op.loaded()).filter(|&(_, index)| !affine.is_fixed(index));
    let is_plain = repeat.params.is_empty() && stmts.iter().all(|own| own.op.blocks().is_empty());
    let computed: FxHashSet<Atom> =
        arithmetic(repeat).iter().map(|own| own.results[0]).chain([repeat.counter]).map(Atom::from).collect();
    let is_computed = |index: Atom| affine.slope(index).is_unit() && computed.contains(&index);
    if is_plain && moving.clone().all(|(_, index)| is_computed(index)) {
        moving.collect()
    } else {
        Vec::new()
    }
}

/// Writes the test that each of `elements` lies to one side of the `streams` in its column.
fn stays_clear(
    nest: &mut Nest,
    repeat: &Loop,
    count: Atom,
    streams: &[Element],
    elements: &[Element],
) -> Atom {
    let pairs = streams
        .iter()
        .flat_map(|stream| elements.iter().filter(|own| own.0 == stream.0).map(|own| (stream.1, own.1)));
    let pairs: Vec<_> = pairs.collect();
    if pairs.is_empty() {
        return TRUE;
    }
    let ends = [ZERO, nest.sub(count, ONE)].map(|trip| {
        let mut names = Names::of([(repeat.counter, trip)]);
        nest.splice(arithmetic(repeat), &mut names);
        names
    });
    pairs.into_iter().fold(TRUE, |all, (index, element)| {
        let [least, most] =
            [Binary::Min, Binary::Max].map(|op| nest.binary(op, ends[0].get(index), ends[1].get(index)));
        let (is_before, is_after) =
            (nest.binary(Binary::Lt, element, least), nest.binary(Binary::Lt, most, element));
        let is_clear = nest.binary(Binary::Or, is_before, is_after);
        nest.binary(Binary::And, all, is_clear)
    })
}

/// Writes `repeat`, of `count` trips, with `elements` in variables.
fn carry(nest: &mut Nest, (mut repeat, count): (Loop, Atom), results: Vec<Var>, elements: &[Element]) {
    let guards = guards(&repeat.body, elements);
    let neutral: Vec<Atom> =
        elements.iter().map(|&(column, _)| Atom::Const(Scalar::zero(nest.type_of(column)))).collect();
    let [firsts, params, lasts] = [(); 3].map(|()| nest.twins(&neutral));
    let stored = take_stores(nest, elements);
    let runs = if stored.is_some() { TRUE } else { nest.binary(Binary::Lt, ZERO, count) };
    let read = |nest: &mut Nest| -> Vec<Atom> {
        let start = repeat.params.iter().copied().zip(repeat.inits.clone()).chain([(repeat.counter, ZERO)]);
        nest.splice(guards.iter().flatten().copied(), &mut Names::of(start));
        elements.iter().map(|&(column, index)| nest.load(column, index)).collect()
    };
    let inits = match stored {
        Some(values) => values,
        None if runs == TRUE => read(nest),
        None => {
            nest.branch(runs, &firsts, |nest, runs| if runs { read(nest) } else { neutral.clone() });
            atoms(&firsts)
        }
    };
    let (mut values, mut names) = (atoms(&params), Names::default());
    let mut visit = |nest: &mut Nest, own: Stmt, values: &mut Vec<Atom>| match (
        elements.iter().position(|&element| accessed(&own) == Some(element)),
        own.op.stored(),
    ) {
        (Some(k), Some((.., value))) => values[k] = value,
        (Some(k), None) => names.bind(&own.results, [names.get(values[k])]),
        (None, _) => nest.stmts.push(own),
    };
    let Block { stmts, yields } = std::mem::take(&mut repeat.body);
    repeat.body = nest.nest(|nest| {
        nest.thread(stmts, &mut values, &mut visit);
        [yields, values].concat()
    });
    repeat.body.substitute(&|atom| names.get(atom));
    repeat.params.extend(params);
    repeat.inits.extend(inits);
    nest.push([results, lasts.clone()].concat(), Op::Loop(Box::new(repeat)));
    let write = |nest: &mut Nest| {
        elements.iter().zip(lasts).for_each(|(&(column, index), last)| nest.poke(column, index, last.into()))
    };
    if runs == TRUE { write(nest) } else { nest.when(runs, write) }
}

/// Takes back the stores that have just been written, if those are to `elements`, and gives their values.
fn take_stores(nest: &mut Nest, elements: &[Element]) -> Option<Vec<Atom>> {
    let is_store =
        |own: &Stmt| own.op.stored().is_some() && accessed(own).is_some_and(|at| elements.contains(&at));
    let first =
        nest.stmts.iter().rposition(|own| !is_store(own) && !own.op.is_arithmetic()).map_or(0, |at| at + 1);
    let value = |&element: &Element| {
        nest.stmts[first..].iter().rfind(|own| accessed(own) == Some(element))?.op.stored()
    };
    let values = elements.iter().map(|element| Some(value(element)?.2)).collect::<Option<_>>()?;
    let rest = nest.stmts.split_off(first);
    nest.stmts.extend(rest.into_iter().filter(|own| !is_store(own)));
    Some(values)
}

fn accessed(stmt: &Stmt) -> Option<Element> {
    match stmt.op {
        Op::Load { column, index } | Op::Poke { column, index, .. } => Some((column, index)),
        _ => None,
    }
}

/// The elements that every trip reads and writes, of the columns of which it touches nothing else but `streams`.
fn updated(nest: &Nest, repeat: &Loop, streams: &[Element]) -> Vec<Element> {
    let (stmts, outside, uses) = (&repeat.body.stmts, repeat.body.free_vars(), uses(&repeat.body));
    let is_given =
        |var: Var| var != repeat.counter && !repeat.params.contains(&var) && outside.contains(&var);
    let mut elements = Vec::new();
    for (column, index) in stmts.iter().filter(|own| matches!(own.op, Op::Poke { .. })).filter_map(accessed) {
        let is_read = stmts.iter().any(|own| own.op.loaded() == Some((column, index)));
        if is_read
            && is_given(column)
            && index.var().is_none_or(is_given)
            && !elements.contains(&(column, index))
        {
            elements.push((column, index));
        }
    }
    let is_kept_to = |column: Var| {
        let own: Vec<Element> = elements.iter().copied().filter(|element| element.0 == column).collect();
        let differ = |k: usize| {
            own[..k].iter().all(|other| {
                Affine::default().through(&nest.stmts).distance(other.1, own[k].1).is_some_and(|by| by != 0)
            })
        };
        let streamed = streams.iter().filter(|stream| stream.0 == column).count();
        uses[&column] == accesses(&repeat.body, &own) + streamed && (0..own.len()).all(differ)
    };
    elements.iter().copied().filter(|element| is_kept_to(element.0)).collect()
}

/// Those to `elements` outside inner loops.
fn accesses(block: &Block, elements: &[Element]) -> usize {
    let within = |stmt: &Stmt| match &stmt.op {
        Op::If { then, otherwise, .. } => accesses(then, elements) + accesses(otherwise, elements),
        _ => usize::from(accessed(stmt).is_some_and(|own| elements.contains(&own))),
    };
    block.stmts.iter().map(within).sum()
}

/// The checks on which reading `elements` may rely, with all that they need, if the first trip's can be made ahead of it.
fn guards<'b>(body: &'b Block, elements: &[Element]) -> Option<Vec<&'b Stmt>> {
    let first_access = |&element: &Element| body.stmts.iter().position(|own| accessed(own) == Some(element));
    let before = &body.stmts[..elements.iter().filter_map(first_access).max()?];
    let guards = needed(before, &mut FxHashSet::default(), |own| own.any(&mut |inner| inner.op.is_check()));
    let is_changed =
        |var: &Var| body.any(&mut |inner| inner.op.stored().is_some_and(|store| store.0 == *var));
    guards.iter().all(|own| only_reads(own) && !own.free_vars().iter().any(is_changed)).then_some(guards)
}
