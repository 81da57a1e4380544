//! Writes the IR of the passes that a plan derives from a program.

use scl_lang::data::LeafType;
use scl_lang::ir::{Atom, Block, Op, Pass, Sink, SinkKind, Stmt, Var, Vars};
use scl_lang::scalar::Binary;
use scl_lang::source::Site;
use scl_lang::types::ScalarType;

pub(crate) struct Coder<'v> {
    pub vars: &'v mut Vars,
    pub site: Site,
    pub stmts: Vec<Stmt>,
}

impl<'v> Coder<'v> {
    pub fn new(vars: &'v mut Vars, site: Site) -> Coder<'v> {
        Coder { vars, site, stmts: Vec::new() }
    }

    pub fn scalar(&mut self, ty: ScalarType) -> Var {
        self.vars.add(LeafType::Scalar(ty), None)
    }

    pub fn column(&mut self, ty: ScalarType) -> Var {
        self.vars.add(LeafType::Column(ty), None)
    }

    /// A new variable with the type and the name of `var`.
    pub fn twin(&mut self, var: Var) -> Var {
        self.vars.add(self.vars.ty(var), self.vars.name(var).map(String::from))
    }

    pub fn push(&mut self, results: Vec<Var>, op: Op) {
        self.stmts.push(Stmt { results, op, site: self.site });
    }

    /// Arithmetic, or a load.
    pub fn compute(&mut self, op: Op) -> Atom {
        let result = self.scalar(op.scalar_result(self.vars).expect("bug in spp: not a scalar operation"));
        self.push(vec![result], op);
        result.into()
    }

    pub fn binary(&mut self, op: Binary, a: impl Into<Atom>, b: impl Into<Atom>) -> Atom {
        self.compute(Op::Binary(op, a.into(), b.into()))
    }

    pub fn not(&mut self, flag: Atom) -> Atom {
        self.binary(Binary::Xor, flag, Atom::bool(true))
    }

    pub fn load(&mut self, column: Var, index: impl Into<Atom>) -> Atom {
        self.compute(Op::Load { column, index: index.into() })
    }

    pub fn poke(&mut self, column: Var, index: Atom, value: Atom) {
        self.push(Vec::new(), Op::Poke { column, index, value });
    }

    /// The block of what `body` writes and yields.
    pub fn nest(&mut self, body: impl FnOnce(&mut Self) -> Vec<Atom>) -> Block {
        let outer = std::mem::take(&mut self.stmts);
        let yields = body(self);
        Block { stmts: std::mem::replace(&mut self.stmts, outer), yields }
    }

    /// The same, if it yields nothing.
    pub fn actions(&mut self, body: impl FnOnce(&mut Self)) -> Block {
        self.nest(|this| {
            body(this);
            Vec::new()
        })
    }

    pub fn when(&mut self, condition: Atom, then: impl FnOnce(&mut Self)) {
        let then = self.actions(then);
        self.push(Vec::new(), Op::If { condition, then, otherwise: Block::default() });
    }

    /// Has `visit` write what takes the place of each statement in `block`, after those inside that one.
    pub fn rewrite(&mut self, block: &mut Block, visit: &mut impl FnMut(&mut Self, Stmt)) {
        let stmts = std::mem::take(&mut block.stmts);
        let rewritten = self.actions(|this| {
            for mut stmt in stmts {
                stmt.op.blocks_mut().into_iter().for_each(|inner| this.rewrite(inner, visit));
                visit(this, stmt);
            }
        });
        block.stmts = rewritten.stmts;
    }

    /// A sink that appends values of these types, and its results.
    pub fn appender(&mut self, types: &[ScalarType]) -> (Sink, Vec<Var>) {
        let (name, count) = (self.scalar(ScalarType::Int), self.scalar(ScalarType::Int));
        let results = [count].into_iter().chain(types.iter().map(|&ty| self.column(ty))).collect();
        (Sink { name, kind: SinkKind::Append(types.len()) }, results)
    }

    pub fn statement(&self, results: Vec<Var>, pass: Pass) -> Stmt {
        Stmt { results, op: Op::Pass(Box::new(pass)), site: self.site }
    }
}

/// A pass over an array, with no attributes.
pub(crate) fn plain_pass(size: Var, index: Var, sinks: Vec<Sink>, body: Block) -> Pass {
    let (axes, fused) = Default::default();
    Pass {
        size: size.into(),
        index,
        axes,
        sinks,
        body,
        uneven: false,
        piecewise: false,
        on: None,
        layout: None,
        fused,
    }
}
