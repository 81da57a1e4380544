//! Folds rows that a device stores in slices (see `support/slices.cl`). A short row is folded by its point. A long
//! one is folded beforehand by a whole work-group, in `spp_long_rows_K`, or in a reproducible program by its first item.
//!
//! Both leave out the checks of the rows' indices, which have been made once for all.

use scl_lang::ir::{Op, Pass};
use spp_placement::access::Rows;

use super::emitter::Emitter;
use super::opencl::{Kernel, Parameters};
use super::record_words;
use super::scalars::element_type;
use super::sliced::{Fold, chosen};

impl<'a> Emitter<'a> {
    /// `slices` is null if the rows are to be read as they are. `any_index` is one that is safe to read through.
    pub(super) fn slice_parameters(&mut self, rows: &Rows, parameters: &mut Parameters) {
        parameters.add("global const spp_slice *", "slices");
        parameters.add("global const spp_step *", "steps");
        parameters.add("global const uint *", "indices");
        parameters.add("long ", "any_index");
        parameters.add("global const ulong *", "long_totals");
        for &stream in &rows.streams {
            let ty = format!("global const {} *", element_type(self.scalar(stream)));
            parameters.add(&ty, &format!("{}_sliced", self.name(stream)));
        }
    }

    /// Whether `inner` is the fold of rows that may be in slices. If so, emits an `if` that folds a row from there.
    pub(super) fn fold_if_sliced(&mut self, inner: &Pass) -> bool {
        let Some((pass, rows)) = self.device_rows else { return false };
        let fold = Fold::of(pass, rows);
        if fold.pass.index != inner.index {
            return false;
        }
        let point = self.name(pass.index);
        self.braces("if (slices)", |this| {
            this.line(format!("const spp_slice slice = slices[(ulong)({point} - first) / SPP_SLICE];"));
            this.line(format!("const uint lane = 1u << (uint)({point} - first) % SPP_SLICE;"));
            this.line("uint entry = slice.entry;");
            this.braces("if (slice.long_rows & lane)", |this| {
                let at = this.long_totals_at(fold, &point);
                for (sink, totals) in this.recorded(fold.pass, &format!("({at})")) {
                    this.assign_all(&sink.state, &totals);
                }
            });
            this.braces("else if (SPP_BANDED(slice))", |this| {
                this.fold_steps(fold, &format!("{point} + step.delta"))
            });
            if rows.index.is_some() {
                this.braces("else", |this| this.fold_steps(fold, "indices[place]"));
            }
        });
        true
    }

    /// A lane that has no entry at a step folds another's and discards the result, so that no load waits for a branch.
    fn fold_steps(&mut self, fold: Fold<'a>, index: &str) {
        let (totals, kept) = (self.names(&fold.stmt.results), self.suffixed(&fold.stmt.results, "_kept"));
        self.braces("for (uint run = 0; run < SPP_STEPS(slice); run += SPP_RUN)", |this| {
            this.line("SPP_UNROLLED");
            this.braces("for (uint k = 0; k < SPP_RUN; k++)", |this| {
                this.line("const spp_step step = steps[slice.step + run + k];");
                this.line("const uint place = entry + popcount(step.mask & (lane - 1));");
                this.line("entry += popcount(step.mask);");
                for (&result, (total, kept)) in fold.stmt.results.iter().zip(totals.iter().zip(&kept)) {
                    this.line(format!("const {} {kept} = {total};", this.type_name(result)));
                }
                this.fold_entry(fold, &format!("step.mask & lane ? {index} : any_index"), false, "place");
                this.assign_all(&totals, &chosen(Some("step.mask & lane"), &totals, &kept));
            });
        });
    }

    /// Each long row covers an entry that no other does among every `SPP_LONG_ROW`-th, which gives it a record.
    fn long_totals_at(&mut self, fold: Fold, row: &str) -> String {
        let [start, base] = [row, "first"].map(|row| self.element(fold.rows.offsets, row));
        format!("long_totals + ({start} - {base}) / SPP_LONG_ROW * {}", record_words(fold.pass))
    }

    pub(super) fn long_rows_kernel(&mut self, kernel: &Kernel<'a>, rows: &'a Rows) {
        let (fold, number) = (Fold::of(kernel.pass, rows), kernel.number);
        let words = record_words(fold.pass);
        let fixed = "long first, global const long *long_rows, global ulong *long_totals,\n    \
                     local ulong *shared, global const ulong *registers";
        self.braces(format!("kernel void spp_long_rows_{number}({fixed}{})", kernel.captures.declared), |this| {
            this.line("if (!long_rows) return;");
            this.open_kernel(kernel, words);
            this.decode_scalars(&kernel.step.captures);
            this.define(kernel.pass.index, "long_rows[get_group_id(0)]");
            // A fault here ends the whole group alike, and the point meets it again and reports it.
            this.before_fold(kernel.pass, rows);
            this.open_sinks(fold.stmt, fold.pass, false);
            let (entry, size) = (this.name(fold.pass.index), this.atom(fold.pass.size));
            let shared = !this.plan.tree.reproducible;
            let head = if !shared {
                this.line("if (get_local_id(0) > 0) return;");
                format!("for (long {entry} = 0; {entry} < {size}; {entry}++)")
            } else if fold.pass.may_interleave() {
                format!("for (long {entry} = get_local_id(0); {entry} < {size}; {entry} += SPP_GROUP)")
            } else {
                this.line(format!("const long each = ({size} + SPP_GROUP - 1) / SPP_GROUP, own = get_local_id(0);"));
                format!("for (long {entry} = own * each; {entry} < spp_min({size}, (own + 1) * each); {entry}++)")
            };
            this.braces(head, |this| {
                let unchecked = fold.pass.body.stmts.iter().filter(|stmt| !matches!(stmt.op, Op::Bounds { .. }));
                unchecked.for_each(|stmt| this.stmt(stmt, Vec::new()));
            });
            this.save_record(fold.pass);
            let row = this.name(kernel.pass.index);
            let at = this.long_totals_at(fold, &row);
            if !shared {
                return this.line(format!("SPP_COPY({at}, record, {words});"));
            }
            this.join_group(words, &at, |this| {
                this.absorb_totals(fold.pass);
                this.save_record(fold.pass);
            });
        });
    }
}
