//! Fuses a product of floats with the one sum or difference that it enters.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Block, Intrinsic, Loop, Op, Stmt};
use scl_lang::scalar::Binary;

use crate::kernel::nest::{Nest, WhyNot, about, require};

pub fn apply(nest: &mut Nest, stmt: &Stmt, repeat: &Loop) -> Result<(), WhyNot> {
    let mut uses = FxHashMap::default();
    stmt.walk(&mut |inner| {
        let yields = inner.op.blocks().into_iter().flat_map(|block| block.yields.clone());
        inner.op.operands().into_iter().chain(yields).for_each(|atom| *uses.entry(atom).or_insert(0) += 1);
    });
    let mut fused = repeat.clone();
    about(fuse(&mut fused.body, &|product| {
        uses.get(&product) == Some(&1) && nest.type_of(product).is_float()
    }))?;
    require(!nest.context.is_reproducible, "a reproducible program rounds each operation")?;
    require(nest.context.kernel.target.multiplies_and_adds, "the processor has no such instruction")?;
    nest.keep(stmt, fused);
    Ok(())
}

/// Whether there was anything to fuse. The products are left for pruning.
fn fuse(block: &mut Block, may_fuse: &impl Fn(Atom) -> bool) -> bool {
    let (mut products, mut found) = (FxHashMap::default(), false);
    for stmt in &mut block.stmts {
        let (kind, product, other) = match stmt.op {
            Op::Binary(Binary::Mul, a, b) if may_fuse(stmt.results[0].into()) => {
                products.insert(Atom::from(stmt.results[0]), [a, b]);
                continue;
            }
            Op::Binary(Binary::Add, a, b) if products.contains_key(&a) => (Intrinsic::MulAdd, a, b),
            Op::Binary(Binary::Add, a, b) if products.contains_key(&b) => (Intrinsic::MulAdd, b, a),
            Op::Binary(Binary::Sub, a, b) if products.contains_key(&a) => (Intrinsic::MulSub, a, b),
            Op::Binary(Binary::Sub, a, b) if products.contains_key(&b) => (Intrinsic::SubMul, b, a),
            _ => {
                stmt.op.blocks_mut().into_iter().for_each(|inner| found |= fuse(inner, may_fuse));
                continue;
            }
        };
        let [a, b] = products[&product];
        (stmt.op, found) = (Op::Intrinsic(kind, vec![a, b, other]), true);
    }
    found
}
