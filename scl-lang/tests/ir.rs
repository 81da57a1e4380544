//! The IR's printer and verifier.

use scl_lang::check::{Request, check};
use scl_lang::ir::{Atom, Block, Op, Program, verify};
use scl_lang::lower::lower;
use scl_lang::simplify::simplify;

fn doubling() -> Program {
    let text = "input xs: [f64]; output ys = map(xs, |x| x + x);".to_owned();
    let checked = check(&Request { text, loaded: vec!["xs".to_owned()], ..Request::default() });
    let mut program = lower(&checked.program.unwrap(), &checked.sources).unwrap();
    simplify(&mut program);
    program
}

/// What the verifier says once `damage` has been done to the body of the pass: a load, an add and a put.
fn complaint(damage: impl FnOnce(&mut Block)) -> String {
    let mut program = doubling();
    assert_eq!(verify(&program), Ok(()));
    damage(program.run.body.stmts[0].op.blocks_mut().remove(0));
    verify(&program).unwrap_err()
}

#[test]
fn variables_are_printed_with_their_names() {
    let expected = "\
fn prepare(%0: int, xs%1: [f64]):
  yield %0, xs%1
fn run(%2: int, xs%3: [f64]):
  ys%7: [f64] = pass %4 < %2 | write %8:
    x%5: f64 = xs%3[%4]
    %6: f64 = add(x%5, x%5)
    put %8(%6)
  yield %2, ys%7
";
    assert_eq!(doubling().to_string(), expected);
}

#[test]
fn the_verifier_names_the_broken_rule() {
    assert!(complaint(|body| body.stmts.swap(0, 1)).contains("%5 is not in scope"));
    assert!(complaint(|body| body.stmts.insert(0, body.stmts[0].clone())).contains("%5 is defined twice"));
    assert!(complaint(|body| body.stmts[1].op = Op::Opaque(Atom::int(1))).contains("expected [Scalar(Int)]"));
    assert!(complaint(|body| body.stmts.truncate(2)).contains("one direct put"));
}
