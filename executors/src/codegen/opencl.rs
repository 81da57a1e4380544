//! An OpenCL program: for each pass, `spp_step_K` runs its points and `spp_fold_K` combines its records.
//! `support/device.cl` describes their arguments. Neither uses barriers, local memory or atomics.

use scl_lang::ir::{Pass, SinkKind, Var};
use spp_placement::Plan;
use spp_placement::plan::Step;

use super::emitter::{Dialect, Emitter};
use super::scalars::{element_type, from_bits};
use super::sinks::{needs_carry, stored_columns};
use super::{Source, may_interleave, record_words};

const SUPPORT: [&str; 2] = [include_str!("support/device.cl"), include_str!("support/arithmetic.h")];

/// A program in which `steps[k]`, a pass that a device can run, is `spp_step_k` and `spp_fold_k`.
pub fn opencl_source(plan: &Plan, steps: &[&Step]) -> Source {
    let mut emitter = Emitter::new(plan, Dialect::OpenCl, &SUPPORT);
    for (number, step) in steps.iter().enumerate() {
        let (pass, pass_plan) = step.pass().expect("bug in spp: only a pass runs on a device");
        let only_writes = pass.sinks.iter().all(|sink| matches!(sink.kind, SinkKind::Write));
        emitter.begin(step.site(), std::slice::from_ref(&step.stmt));
        emitter.step_kernel(number, step, pass, pass_plan.can_fail || !only_writes);
        emitter.fold_kernel(number, step, pass);
    }
    emitter.source
}

impl<'a> Emitter<'a> {
    fn step_kernel(&mut self, number: usize, step: &'a Step, pass: &'a Pass, keeps_record: bool) {
        let (outputs, appended) = stored_columns(&step.stmt, pass);
        let stored = [outputs, appended].concat();
        let params = [self.parameters(&step.captures, "const "), self.parameters(&stored, "")].concat();
        let stride = if may_interleave(pass) { "SPP_LANES" } else { "1" };
        let fixed = "long mode, long first, long last, long chunk, long items, global ulong *records";
        self.braces(format!("kernel void spp_step_{number}({fixed}{params})"), |this| {
            this.line("const long item = get_global_id(0);");
            this.line("if (item >= items) return;");
            this.line(format!("const long start = spp_first_point(first, chunk, item, {stride});"));
            this.line(format!("const long end = spp_min(last, start + chunk * {stride});"));
            this.decode_scalars(&step.captures);
            this.open_sinks(&step.stmt, pass, needs_carry(pass));
            if keeps_record {
                this.line(format!("global ulong *record = records + item * {};", record_words(pass)));
                this.line("record[0] = 0;");
            }
            if needs_carry(pass) {
                this.braces("if (mode == SPP_STORE)", |this| this.load_record(pass));
            }
            this.points(pass, "start", "end", stride);
            this.save_record(pass);
        });
    }

    fn fold_kernel(&mut self, number: usize, step: &'a Step, pass: &'a Pass) {
        let (params, words) = (self.parameters(&step.captures, "const "), record_words(pass));
        let fixed = "long count, long per, global const ulong *from, global ulong *to";
        self.braces(format!("kernel void spp_fold_{number}({fixed}{params})"), |this| {
            this.line("const long item = get_global_id(0);");
            this.line("if (item * per >= count) return;");
            this.line(format!("global ulong *record = to + item * {words};"));
            this.line("record[0] = 0;");
            this.decode_scalars(&step.captures);
            this.open_sinks(&step.stmt, pass, false);
            this.braces("for (long k = item * per; k < spp_min(count, (item + 1) * per); k++)", |this| {
                this.line(format!("global const ulong *other = from + k * {words};"));
                this.absorb_other(pass);
            });
            this.save_record(pass);
        });
    }

    /// Each on a line of its own, after a comma.
    fn parameters(&mut self, vars: &[Var], qualifier: &str) -> String {
        let each = vars.iter().map(|&var| {
            let (name, ty) = (self.name(var), element_type(self.scalar(var)));
            if self.vars.ty(var).is_column() {
                format!(",\n    global {qualifier}{ty} *{name}, long {name}_origin")
            } else {
                format!(",\n    ulong {name}_bits")
            }
        });
        each.collect()
    }

    fn decode_scalars(&mut self, captures: &[Var]) {
        for &var in captures.iter().filter(|&&var| !self.vars.ty(var).is_column()) {
            let bits = format!("{}_bits", self.name(var));
            self.define(var, from_bits(self.scalar(var), &bits));
        }
    }
}
