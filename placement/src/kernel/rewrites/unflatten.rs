//! Cuts a loop that divides its counter, as in `(p / m, p % m)`, into stretches in which each quotient is fixed and each remainder
//! counts up. Those divide once, and read along memory.

use scl_lang::ir::{Atom, Loop, LoopKind, Op, Stmt, Var};
use scl_lang::scalar::Binary;

use crate::coder::{Names, ONE, TRUE, ZERO};
use crate::kernel::nest::{Nest, WhyNot, about, arithmetic, trips};
use crate::kernel::{Affine, Slope};

/// Shorter stretches take longer to find than their divisions do. By a constant those are cheaper.
const SHORTEST: i64 = 16;
const SHORTEST_CONSTANT: i64 = 32;
const MOST_STATEMENTS: usize = 120;

struct Division {
    result: Var,
    is_quotient: bool,
    dividend: Atom,
    divisor: Atom,
}

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let count = trips(repeat)?;
    about(repeat.kind == LoopKind::Independent && nest.context.kernel.target.vector_bytes > 0)?;
    about(
        repeat.body.size() <= MOST_STATEMENTS && count.as_int().is_none_or(|count| count > SHORTEST_CONSTANT),
    )?;
    let divisions = divisions(repeat);
    // A remainder alone is mostly a wrap at an edge.
    about(divisions.iter().any(|own| own.is_quotient))?;

    let at_trip = |nest: &mut Nest, trip: Atom| {
        let mut names = Names::of([(repeat.counter, trip)]);
        nest.splice(arithmetic(repeat), &mut names);
        names
    };
    let first = at_trip(nest, ZERO);
    let are_long = divisions.iter().fold(TRUE, |all, own| {
        let is_long = nest.binary(Binary::Le, Atom::int(SHORTEST), first.get(own.divisor));
        nest.binary(Binary::And, all, is_long)
    });
    let stretch = |nest: &mut Nest, done: Atom| {
        let (start, left) = (at_trip(nest, done), nest.sub(count, done));
        let length = divisions.iter().fold(left, |length, own| {
            let room = room(nest, start.get(own.dividend), start.get(own.divisor));
            nest.binary(Binary::Min, length, room)
        });
        nest.each_of(repeat, (LoopKind::Independent, length), |nest, trip| {
            let mut names = Names::of([(repeat.counter, nest.add(done, trip))]);
            for own in &repeat.body.stmts {
                let Some(division) = divisions.iter().find(|division| own.results == [division.result])
                else {
                    nest.splice([own], &mut names);
                    continue;
                };
                let value = nest
                    .add(start.get(division.result), if division.is_quotient { ZERO } else { trip.into() });
                names.bind(&own.results, [value]);
            }
        });
        nest.add(done, length)
    };
    let stretches = |nest: &mut Nest| {
        let mut goes_on = TRUE;
        nest.fold((LoopKind::Scalar, count), vec![ZERO], |nest, _, done| {
            let next = stretch(nest, done[0].into());
            goes_on = nest.binary(Binary::Lt, next, count);
            vec![next]
        });
        nest.end_unless(goes_on);
    };
    nest.instead_of(are_long, stretches, stmt);
    Ok(())
}

fn divisions(repeat: &Loop) -> Vec<Division> {
    let (mut affine, mut found) = (Affine::entering(repeat), Vec::new());
    for own in arithmetic(repeat) {
        match own.op {
            Op::Binary(op @ (Binary::Div | Binary::Rem), dividend, divisor)
                if affine.slope(dividend) == Slope::By(1)
                    && affine.is_fixed(divisor)
                    && divisor.as_int().is_none_or(|by| by >= SHORTEST_CONSTANT) =>
            {
                let (result, is_quotient) = (own.results[0], op == Binary::Div);
                affine.assume(result, Slope::By((!is_quotient).into()));
                found.push(Division { result, is_quotient, dividend, divisor });
            }
            _ => affine.follow(own),
        }
    }
    found
}

/// The trips until the quotient changes, or just one where an operand is negative or near the end of the ints.
fn room(nest: &mut Nest, dividend: Atom, divisor: Atom) -> Atom {
    let (rest, bits) =
        (nest.binary(Binary::Rem, dividend, divisor), nest.binary(Binary::Or, dividend, divisor));
    let (room, top) = (nest.sub(divisor, rest), nest.binary(Binary::Shr, bits, Atom::int(62)));
    let (is_usual, room) = (nest.binary(Binary::Eq, top, ZERO), nest.binary(Binary::Max, room, ONE));
    nest.select(is_usual, room, ONE)
}
