//! An assignment to all of an array but its edges, as a stencil: one pass that gives a new array. Where it reads its neighbours,
//! a temporary would be written, read and copied back.

use scl_lang::ir::{Atom, Axis, Loop, Op, Pass, Sink, SinkKind, Stmt, Var, Vars};
use scl_lang::scalar::Binary;
use scl_lang::types::ScalarType;

use crate::coder::{Coder, Names, ONE, TRUE, plain_pass};
use crate::loops::{Polynomial, Symbol};

/// The most elements that are left out along an axis, at both ends together.
const WIDEST_EDGES: i64 = 8;

/// An axis of the view: the counter of its loop, its extent, and what lies before it and beside it in all.
#[derive(Clone, Copy)]
struct Side {
    counter: Var,
    inside: Atom,
    before: i64,
    edges: i64,
}

/// `nest` computes what `producer` did, and stores each value in a column of `length` elements.
pub fn as_stencil(
    vars: &mut Vars,
    (nest, producer): (&Stmt, &Pass),
    length: &Polynomial,
    polynomial: &dyn Fn(Atom) -> Option<Polynomial>,
) -> Option<Vec<Stmt>> {
    let loops: Vec<&Loop> =
        std::iter::successors(nest.op.as_loop(), |outer| outer.body.stmts.last()?.op.as_loop()).collect();
    let (targets, innermost) = (&loops[0].inits, loops[loops.len() - 1]);
    let stmts = || loops.iter().flat_map(|own| &own.body.stmts).filter(|stmt| stmt.op.as_loop().is_none());
    let store_to = |(&param, &last): (&Var, &Atom)| {
        stmts().find_map(|stmt| {
            stmt.op.stored().filter(|store| store.0 == param && last == stmt.results[0].into())
        })
    };
    let stores: Vec<_> =
        innermost.params.iter().zip(&innermost.body.yields[1..]).map(store_to).collect::<Option<_>>()?;
    let index = polynomial(stores.first()?.1)?;
    stores.iter().all(|store| polynomial(store.1).as_ref() == Some(&index)).then_some(())?;
    let extents = match loops.len() {
        1 => vec![producer.size],
        _ => producer.axes.iter().map(|axis| axis.extent).collect(),
    };
    let axes: Vec<_> = loops.iter().map(|own| own.counter).zip(extents).collect();
    let sides = sides(&axes, (&index, length), Polynomial::constant(1), polynomial)?;

    let mut coder = Coder::new(vars, nest.site);
    let whole = |side: &Side| Axis {
        index: coder.twin(side.counter),
        extent: coder.add(side.inside, Atom::int(side.edges)),
    };
    let axes: Vec<Axis> = sides.iter().map(whole).collect();
    let size = axes.iter().fold(ONE, |size, axis| coder.mul(size, axis.extent));
    let position = if axes.len() == 1 { axes[0].index } else { coder.scalar(ScalarType::Int) };
    let values = coder.twins(&stores.iter().map(|store| store.2).collect::<Vec<_>>());
    let sinks: Vec<_> =
        values.iter().map(|_| Sink { name: coder.scalar(ScalarType::Int), kind: SinkKind::Write }).collect();
    let body = coder.actions(|coder| {
        let is_inside = sides.iter().zip(&axes).fold(TRUE, |all, (side, axis)| {
            let (first, end) = (Atom::int(side.before), coder.add(side.inside, Atom::int(side.before)));
            let (above, below) =
                (coder.binary(Binary::Le, first, axis.index), coder.binary(Binary::Lt, axis.index, end));
            let own = coder.binary(Binary::And, above, below);
            coder.binary(Binary::And, all, own)
        });
        coder.branch(is_inside, &values, |coder, is_inside| {
            if !is_inside {
                return targets
                    .iter()
                    .filter_map(|target| Some(coder.load(target.var()?, position)))
                    .collect();
            }
            let place =
                |(side, axis): (&Side, &Axis)| (side.counter, coder.sub(axis.index, Atom::int(side.before)));
            let mut names = Names::of(sides.iter().zip(&axes).map(place).collect::<Vec<_>>());
            for mut stmt in stmts().filter(|stmt| stmt.op.stored().is_none()).cloned() {
                if let Op::Load { index: at, .. } = &mut stmt.op
                    && polynomial(*at).as_ref() == Some(&index)
                {
                    *at = position.into();
                }
                coder.splice([&stmt], &mut names);
            }
            stores.iter().map(|store| names.get(store.2)).collect()
        });
        for (sink, &value) in sinks.iter().zip(&values) {
            coder.push(Vec::new(), Op::Put { sink: sink.name, values: vec![value.into()] });
        }
    });
    let axes = if axes.len() == 1 { Vec::new() } else { axes };
    let pass = Pass {
        axes,
        on: producer.on,
        fused: producer.fused.clone(),
        ..plain_pass(size, position, sinks, body)
    };
    coder.push(nest.results.clone(), Op::Pass(Box::new(pass)));
    Some(coder.stmts)
}

/// Those for which `index` is the position of a cell in a grid of `length` cells, if the later axes have `stride` cells.
fn sides(
    axes: &[(Var, Atom)],
    (index, length): (&Polynomial, &Polynomial),
    stride: Polynomial,
    polynomial: &dyn Fn(Atom) -> Option<Polynomial>,
) -> Option<Vec<Side>> {
    let Some((&(counter, inside), earlier)) = axes.split_last() else {
        return (index.as_constant() == Some(0) && *length == stride).then(Vec::new);
    };
    let (along, rest) = index.split(Symbol::Given(counter));
    (along == stride).then_some(())?;
    let mut all = (0..=WIDEST_EDGES)
        .flat_map(|edges| (0..=edges).map(move |before| Side { counter, inside, before, edges }));
    all.find_map(|side| {
        let rest = rest.minus(&stride.times(&Polynomial::constant(side.before))?)?;
        let wider = stride.times(&polynomial(inside)?.plus(&Polynomial::constant(side.edges))?)?;
        Some([sides(earlier, (&rest, length), wider, polynomial)?, vec![side]].concat())
    })
}
