//! Folds rows that a device stores in SELL form (see `support/sell.cl`). A short row is folded by its point. A long one is
//! folded beforehand by a whole work-group, in `spp_long_rows_K`, or in a reproducible program by its first item.

use scl_lang::ir::{Function, Loop, Var};
use spp_placement::kernel::Sell;
use spp_placement::partials::FAULT_WORDS;

use super::emitter::Emitter;
use super::opencl::{Frame, Parameters};
use super::scalars::element_type;
use super::sell::{chosen, scope_in};

impl<'a> Emitter<'a> {
    /// `any_index` is one that is safe to read through.
    pub(super) fn sell_parameters(&mut self, rows: &Sell, parameters: &mut Parameters) {
        parameters.add("global const spp_slice *", "slices");
        parameters.add("global const spp_step *", "steps");
        parameters.add("global const uint *", "indices");
        parameters.add("long ", "any_index");
        parameters.add("global const ulong *", "long_totals");
        for &stream in &rows.streams {
            let ty = format!("global const {} *", element_type(self.scalar(stream)));
            parameters.add(&ty, &format!("{}_sell", self.name(stream)));
        }
    }

    fn sell(&self) -> &'a Sell {
        &self.kernel().sell[0]
    }

    /// The totals are those of the scope around it.
    pub(super) fn fold_row(&mut self, entries: &'a Loop) {
        let totals = &self.sell().totals;
        let point = format!("({} + start)", self.name(self.sell().counter));
        self.line(format!("const spp_slice slice = slices[(ulong)({point} - first) / SPP_SLICE];"));
        self.line(format!("const uint lane = 1u << (uint)({point} - first) % SPP_SLICE;"));
        self.line("uint entry = slice.entry;");
        self.braces("if (slice.long_rows & lane)", |this| {
            let (places, at) = (this.names(totals), this.long_totals_at(&point));
            this.assign_all(&places, &this.totals_in(&format!("({at})"), totals));
        });
        self.braces("else if (SPP_BANDED(slice))", |this| {
            this.fold_steps(entries, totals, &format!("{point} + step.delta"))
        });
        if self.sell().index.is_some() {
            self.braces("else", |this| this.fold_steps(entries, totals, "indices[place]"));
        }
    }

    /// A lane that has no entry at a step folds another's and discards the result, so that no load waits for a branch.
    fn fold_steps(&mut self, entries: &'a Loop, results: &[Var], index: &str) {
        let totals = self.names(results);
        self.braces("for (uint run = 0; run < SPP_STEPS(slice); run += SPP_RUN)", |this| {
            this.line("SPP_UNROLLED");
            this.braces("for (uint k = 0; k < SPP_RUN; k++)", |this| {
                this.line("const spp_step step = steps[slice.step + run + k];");
                this.line("const uint place = entry + popcount(step.mask & (lane - 1));");
                this.line("entry += popcount(step.mask);");
                let kept = this.keep(results, &totals);
                this.fold_entry(
                    (&entries.body.stmts, this.sell()),
                    &format!("step.mask & lane ? {index} : any_index"),
                    false,
                    "place",
                );
                this.assign_all(&totals, &chosen(Some("step.mask & lane"), &totals, &kept));
            });
        });
    }

    /// Each long row covers an entry that no other does among every `SPP_LONG_ROW`-th, which gives it a partial result.
    fn long_totals_at(&mut self, row: &str) -> String {
        let shift = self.atom(self.sell().first);
        let [start, base] =
            [row, "first"].map(|row| self.element(self.sell().offsets, &format!("{row} + {shift}")));
        format!(
            "long_totals + ({start} - {base}) / SPP_LONG_ROW * {}",
            FAULT_WORDS + self.sell().totals.len()
        )
    }

    pub(super) fn long_rows_kernel(&mut self, frame: &Frame<'a>, share: &'a Function) {
        let ((stmt, scope), words) = (scope_in(&share.body.stmts), FAULT_WORDS + share.body.yields.len());
        let fixed = "long first, global const long *long_rows, global ulong *long_totals,\n    \
                     local ulong *shared, global const ulong *registers";
        self.braces(
            format!("kernel void spp_long_rows_{}({fixed}{})", frame.number, frame.captures.declared),
            |this| {
                let is_shared = !this.plan.tree.reproducible;
                this.open_kernel(
                    frame,
                    words,
                    if is_shared { "!long_rows" } else { "!long_rows || get_local_id(0) > 0" },
                );
                this.decode_scalars();
                // A fault here ends the whole group alike, and the point meets it again and reports it.
                let shares = if is_shared { "SPP_GROUP" } else { "1" };
                this.part(
                    share,
                    &["long_rows[get_group_id(0)]", "get_local_id(0)", shares].map(String::from),
                );
                this.save_totals("partial", &share.body.yields);
                let at = this.long_totals_at("long_rows[get_group_id(0)]");
                if !is_shared {
                    return this.line(format!("SPP_COPY({at}, partial, {words});"));
                }
                this.join_group(words, &at, |this| {
                    this.put_all(scope, &this.totals_in("other", &stmt.results));
                    this.save_totals("partial", &share.body.yields);
                });
            },
        );
    }
}
