//! Long runs of arithmetic as C functions of their own. A C compiler takes quadratic time over one such run.

use rustc_hash::FxHashSet;
use scl_lang::ir::{Atom, Block, Stmt, Var};
use spp_placement::kernel::LONGEST_RUN;

use super::c::POSITION;
use super::emitter::{Dialect, Emitter};

impl<'a> Emitter<'a> {
    /// The statements of `block`.
    pub(super) fn statements(&mut self, block: &'a Block) {
        let mut done = 0;
        for run in block.stmts.chunk_by(|a, b| a.op.is_arithmetic() && b.op.is_arithmetic()) {
            if run.len() <= LONGEST_RUN || self.dialect == Dialect::OpenCl {
                run.iter().for_each(|stmt| self.stmt(stmt));
                done += run.len();
                continue;
            }
            for piece in run.chunks(LONGEST_RUN / 4) {
                done += piece.len();
                let later = block.stmts[done..].iter().flat_map(|stmt| stmt.free_vars());
                self.outline(
                    piece,
                    &later.chain(block.yields.iter().filter_map(|atom| atom.var())).collect(),
                );
            }
        }
    }

    /// Calls a function that does `piece`, and that stands before the one in hand.
    fn outline(&mut self, piece: &'a [Stmt], needed: &FxHashSet<Var>) {
        let results = || piece.iter().flat_map(|stmt| stmt.results.iter().copied());
        let mut known: FxHashSet<Var> = results().collect();
        let operands = piece.iter().flat_map(|stmt| stmt.op.operands()).filter_map(Atom::var);
        let given: Vec<Var> = operands.filter(|&var| known.insert(var)).collect();
        let kept: Vec<Var> = results().filter(|var| needed.contains(var)).collect();
        let mut params: Vec<String> = given.iter().map(|&var| self.declaration(var)).collect();
        params.extend(kept.iter().map(|&var| format!("{} *to_{}", self.type_name(var), self.name(var))));

        let (name, end, names) =
            (format!("spp_piece_{}_{POSITION}", self.start), self.source.text.len(), self.names(&kept));
        let depth = std::mem::take(&mut self.depth);
        self.braces(format!("static __attribute__((noinline)) void {name}({})", params.join(", ")), |out| {
            piece.iter().for_each(|stmt| out.stmt(stmt));
            names.iter().for_each(|name| out.line(format!("*to_{name} = {name};")));
        });
        let function = self.source.text.split_off(end);
        self.source.text.insert_str(self.start, &function);
        (self.start, self.depth) = (self.start + function.len(), depth);

        self.declare(&kept);
        let args = self.names(&given).into_iter().chain(names.iter().map(|name| format!("&{name}")));
        self.line(format!("{name}({});", args.collect::<Vec<_>>().join(", ")));
    }
}
