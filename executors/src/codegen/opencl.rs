//! An OpenCL program: for each pass, `spp_step_K` runs its points and `spp_fold_K` combines its records.
//! `support/device.cl` describes their arguments. No kernel uses atomics.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Op, Pass, Var};
use spp_placement::Plan;
use spp_placement::plan::{Repeat, Step};

use super::emitter::{Dialect, Emitter};
use super::scalars::{element_type, from_bits};
use super::sinks::{needs_carry, stored_columns};
use super::{Source, has_layout, record_words, sliced_rows};

const SUPPORT: [&str; 3] = [
    include_str!("support/device.cl"),
    include_str!("support/arithmetic.h"),
    include_str!("support/slices.cl"),
];

/// The parameters of a function, or the arguments that pass them on. Each comes after a comma.
#[derive(Default)]
pub(super) struct Parameters {
    pub declared: String,
    pub passed: String,
}

/// A pass whose kernels are being emitted.
pub(super) struct Kernel<'a> {
    pub number: usize,
    pub step: &'a Step,
    pub pass: &'a Pass,
    /// The number of the queued loop that it stands in.
    pub queued: Option<usize>,
    pub captures: Parameters,
}

/// The kernels that run a step.
#[derive(Clone, Copy)]
pub struct Served {
    /// The position of the first step that does the same.
    pub number: usize,
    /// By how much the step's own faults follow those of that step in the table.
    pub fault_shift: usize,
}

/// A program for `steps`, passes that a device can run, with the kernels of each. `loops[k]`, all of whose passes are
/// among them, has `spp_end_trip_k`. It `takes_runs` if it will be built for one lane.
///
/// Steps that do the same share their kernels, since a driver takes about as long to compile each.
pub fn opencl_source(
    plan: &Plan,
    steps: &[&Step],
    loops: &[&Repeat],
    takes_runs: bool,
) -> (Source, Vec<Served>) {
    let slices = steps.iter().any(|step| sliced_rows(step).is_some());
    let mut emitter = Emitter::new(plan, Dialect::OpenCl, &SUPPORT[..2 + usize::from(slices)]);
    emitter.takes_runs = takes_runs;
    if takes_runs {
        emitter.line(include_str!("support/interior.h"));
    }
    if steps.iter().any(|step| has_layout(step)) {
        emitter.line(include_str!("support/packing.cl"));
    }
    if steps.iter().any(|step| sums_in_software(step)) {
        emitter.line(include_str!("support/sums.cl"));
    }
    if plan.tree.reproducible {
        emitter.line(include_str!("support/reproducible.cl"));
    }
    loops.iter().enumerate().for_each(|(number, repeat)| emitter.queued_loop(number, repeat));
    let (mut known, mut served) = (FxHashMap::default(), Vec::new());
    for (own, &step) in steps.iter().enumerate() {
        let queued = loops.iter().position(|repeat| repeat.queues(step.id));
        let mut draft = Emitter::new(plan, Dialect::OpenCl, &[]);
        (draft.takes_runs, draft.is_anonymous) = (takes_runs, true);
        draft.kernels(0, step, queued);
        let faults = emitter.source.faults.len();
        let &mut (number, first_fault) = known.entry(draft.source.text).or_insert((own, faults));
        if number == own {
            emitter.kernels(number, step, queued);
        } else {
            emitter.begin(step.site(), &[]);
            emitter.line(format!("// The same as spp_step_{number}."));
            emitter.source.faults.extend(draft.source.faults);
        }
        served.push(Served { number, fault_shift: faults - first_fault });
    }
    (emitter.source, served)
}

/// On a device without `f64`, that is.
fn sums_in_software(step: &Step) -> bool {
    step.pass().is_some_and(|(_, plan)| plan.uses_doubles && plan.only_sums_doubles)
}

impl Parameters {
    pub(super) fn add(&mut self, ty: &str, name: &str) {
        self.declared += &format!(",\n    {ty}{name}");
        self.passed += &format!(", {name}");
    }
}

impl<'a> Emitter<'a> {
    fn kernels(&mut self, number: usize, step: &'a Step, queued: Option<usize>) {
        let (pass, _) = step.pass().expect("bug in spp: only a pass runs on a device");
        self.begin(step.site(), std::slice::from_ref(&step.stmt));
        self.sums_by_macro = sums_in_software(step);
        let changes = step.stmt.any(&mut |stmt| matches!(stmt.op, Op::Poke { .. }));
        let captures = self.parameters(&step.captures, if changes { "" } else { "const " });
        let kernel = Kernel { number, step, pass, queued, captures };
        if step.keeps_record() && !needs_carry(pass) {
            self.fold_kernel(&kernel);
        }
        self.step_kernel(&kernel);
        if let Some(rows) = sliced_rows(step) {
            self.long_rows_kernel(&kernel, rows);
        }
    }

    fn step_kernel(&mut self, kernel: &Kernel<'a>) {
        let &Kernel { number, step, pass, ref captures, .. } = kernel;
        let (outputs, appended) = stored_columns(&step.stmt, pass);
        let mut others = self.parameters(&[outputs, appended].concat(), "");
        sliced_rows(step).into_iter().for_each(|rows| self.slice_parameters(rows, &mut others));
        let declared = format!("{}{}", captures.declared, others.declared);
        let (stride, words) = (if pass.may_interleave() { "SPP_LANES" } else { "1" }, record_words(pass));

        // A fault returns from this function, so that its work-item still reaches the barriers.
        let fixed = "long mode, long first, long start, long end, ulong *record";
        self.braces(format!("SPP_INLINE void spp_points_{number}({fixed}{declared})"), |this| {
            this.decode_scalars(&step.captures);
            this.open_sinks(&step.stmt, pass, needs_carry(pass));
            if needs_carry(pass) {
                this.braces("if (mode == SPP_STORE)", |this| this.load_record(pass));
            }
            this.device_rows = sliced_rows(step).map(|rows| (pass, rows));
            this.points(pass, "start", "end", stride);
            this.device_rows = None;
            this.save_record(pass);
        });
        let fixed = "long turn, long turns, long mode, long first, long last, long chunk, long items,\n    \
                     global const long *runs, global ulong *records, long at, local ulong *shared,\n    \
                     global const ulong *registers";
        self.braces(format!("kernel void spp_step_{number}({fixed}{declared})"), |this| {
            let folds = step.keeps_record() && !needs_carry(pass);
            this.line("const long group = get_group_id(0) * turns + turn + get_group_id(1);");
            this.line("const long item = group * SPP_GROUP + get_local_id(0);");
            this.line(format!("if ({} >= items) return;", if folds { "group * SPP_GROUP" } else { "item" }));
            this.open_kernel(kernel, words);
            this.line(format!("long start = spp_first_point(first, chunk, item, {stride});"));
            this.line(format!("long end = spp_min(last, start + chunk * {stride});"));
            if has_layout(step) {
                this.line("if (runs) spp_take_run(runs, item, items, &start, &end);");
            }
            if needs_carry(pass) {
                this.line(format!(
                    "if (mode == SPP_STORE) SPP_COPY(record, records + item * {words}, {words});"
                ));
            }
            let passed = format!("{}{}", captures.passed, others.passed);
            this.line(format!("spp_points_{number}(mode, first, start, end, record{passed});"));
            if folds {
                this.join_group(words, &format!("records + at + group * {words}"), |this| {
                    this.call_combine(kernel)
                });
            } else if needs_carry(pass) {
                this.line(format!("SPP_COPY(records + item * {words}, record, {words});"));
            }
        });
    }

    fn fold_kernel(&mut self, kernel: &Kernel<'a>) {
        let &Kernel { number, step, pass, captures: Parameters { ref declared, ref passed }, .. } = kernel;
        let words = record_words(pass);
        let head =
            format!("SPP_INLINE void spp_combine_{number}(ulong *record, const ulong *other{declared})");
        self.braces(head, |this| {
            this.line("if (record[0]) return;");
            this.decode_scalars(&step.captures);
            this.open_sinks(&step.stmt, pass, false);
            this.braces("if (other)", |this| {
                this.load_record(pass);
                this.absorb_other(pass);
            });
            this.save_record(pass);
        });
        let fixed = "long count, global const ulong *from, global ulong *to, long at,\n    \
                     local ulong *shared, global const ulong *registers";
        self.braces(format!("kernel void spp_fold_{number}({fixed}{declared})"), |this| {
            this.line("if (count == 0) return;");
            this.open_kernel(kernel, words);
            this.line(format!("spp_combine_{number}(record, 0{passed});"));
            this.line(
                "const long each = (count + SPP_GROUP - 1) / SPP_GROUP, start = get_local_id(0) * each;",
            );
            this.braces("for (long k = start; k < spp_min(count, start + each); k++)", |this| {
                this.line(format!("ulong other[{words}];"));
                this.line(format!("SPP_COPY(other, from + k * {words}, {words});"));
                this.call_combine(kernel);
            });
            this.join_group(words, "to + at", |this| this.call_combine(kernel));
        });
    }

    fn call_combine(&mut self, kernel: &Kernel) {
        self.line(format!("spp_combine_{}(record, other{});", kernel.number, kernel.captures.passed));
    }

    /// Defines an empty `record`, and takes the scalars from the registers if the trip is queued.
    pub(super) fn open_kernel(&mut self, kernel: &Kernel, words: usize) {
        self.line(format!("ulong record[{words}] = {{0}};"));
        if let Some(number) = kernel.queued {
            self.braces("if (registers)", |this| this.scalars_from_registers(number, kernel.step));
        }
    }

    /// Combines each work-item's `record` with `other`, a later one, until the group's own can be written `to`.
    pub(super) fn join_group(&mut self, words: usize, to: &str, combine: impl FnOnce(&mut Self)) {
        self.braces("for (uint gap = 1; gap < SPP_GROUP; gap *= 2)", |this| {
            this.line(format!("ulong other[{words}];"));
            this.braces(format!("if (spp_meets(shared, record, other, {words}, gap))"), combine);
        });
        self.line(format!("if (get_local_id(0) == 0) SPP_COPY({to}, record, {words});"));
    }

    fn parameters(&mut self, vars: &[Var], qualifier: &str) -> Parameters {
        let mut parameters = Parameters::default();
        for &var in vars {
            let (name, ty) = (self.name(var), element_type(self.scalar(var)));
            if self.vars.ty(var).is_column() {
                parameters.add(&format!("global {qualifier}{ty} *"), &name);
                parameters.add("long ", &format!("{name}_origin"));
            } else {
                parameters.add("ulong ", &format!("{name}_bits"));
            }
        }
        parameters
    }

    pub(super) fn decode_scalars(&mut self, captures: &[Var]) {
        for &var in captures.iter().filter(|&&var| !self.vars.ty(var).is_column()) {
            let bits = format!("{}_bits", self.name(var));
            self.define(var, from_bits(self.scalar(var), &bits));
        }
    }
}
