//! An OpenCL program: for each pass, `spp_step_K` runs its points and `spp_fold_K` combines its partials.
//! `support/device.cl` describes their arguments. No result rests on an atomic operation.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Op, Pass, Var};
use scl_lang::operators::identity;
use scl_lang::scalar::Binary;
use spp_placement::Plan;
use spp_placement::kernel::{Rewrite, Target, Totals};
use spp_placement::partials::{FAULT_WORDS, partial_words};
use spp_placement::plan::{Repeat, Step, StepId};

use super::emitter::{Dialect, Emitter};
use super::scalars::{element_type, from_bits, literal};
use super::source::Source;

/// The parameters of a function, or the arguments that pass them on. Each comes after a comma.
#[derive(Default)]
pub(super) struct Parameters {
    pub declared: String,
    pub passed: String,
}

/// A pass whose kernels are being emitted.
pub(super) struct Frame<'a> {
    pub number: usize,
    pub step: &'a Step,
    pub pass: &'a Pass,
    pub totals: &'a Totals,
    /// The number of the persistent loop that it stands in.
    pub persistent: Option<usize>,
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

/// The name of a variant's kernel, less the number of its step.
pub fn group_kernel(rewrite: Rewrite) -> String {
    format!("spp_{}", rewrite.name())
}

/// A program for `steps`, passes that a device can run, with the kernels of each. `loops[k]`, all of whose passes are
/// among them, has `spp_end_trip_k`.
///
/// Steps that do the same share their kernels, since a driver takes about as long to compile each.
pub fn opencl_source(
    plan: &Plan,
    target: Target,
    steps: &[&Step],
    loops: &[&Repeat],
) -> (Source, Vec<Served>) {
    let kernels: Vec<_> = steps.iter().map(|step| plan.kernel(step.id, target)).collect();
    let support = [
        (true, include_str!("support/device.cl")),
        (true, include_str!("support/arithmetic.h")),
        (target.vector_bytes > 0, include_str!("support/vectors.h")),
        (kernels.iter().any(|kernel| !kernel.sell.is_empty()), include_str!("support/sell.cl")),
        (steps.iter().any(|step| sums_in_software(step)), include_str!("support/sums.cl")),
        (plan.tree.reproducible, include_str!("support/reproducible.cl")),
    ];
    let support: Vec<_> =
        support.into_iter().filter_map(|(is_needed, text)| is_needed.then_some(text)).collect();
    let mut source = Source { text: support.join("\n"), ..Source::default() };
    for (number, repeat) in loops.iter().enumerate() {
        Emitter::new(plan, None, Dialect::OpenCl, &mut source).queued_loop(number, repeat);
    }
    let (mut known, mut served) = (FxHashMap::default(), Vec::new());
    for (own, (&step, kernel)) in steps.iter().zip(&kernels).enumerate() {
        let (persistent, mut draft) =
            (loops.iter().position(|repeat| repeat.queues(step.id)), Source::default());
        let mut anonymous = Emitter::new(plan, Some(kernel), Dialect::OpenCl, &mut draft);
        anonymous.is_anonymous = true;
        anonymous.kernels(0, step, persistent);
        let faults = source.faults.len();
        let &mut (number, first_fault) = known.entry(draft.text).or_insert((own, faults));
        let mut emitter = Emitter::new(plan, Some(kernel), Dialect::OpenCl, &mut source);
        emitter.mark(step.site());
        if number == own {
            emitter.kernels(number, step, persistent);
        } else {
            emitter.line(format!("// The same as spp_step_{number}."));
            source.faults.extend(draft.faults);
        }
        served.push(Served { number, fault_shift: faults - first_fault });
    }
    (source, served)
}

/// The OpenCL of every pass that a device can run, as a GPU gets it, for people to read.
pub fn opencl_text(plan: &Plan) -> String {
    let passes: Vec<&Step> = plan.steps.iter().filter(|step| step.suits_devices()).collect();
    opencl_source(plan, Target::gpu(), &passes, &plan.persistent_loops()).0.text
}

/// The same for the passes of the start, and those of them that have kernels of their own.
pub fn opencl_outline(plan: &Plan) -> (String, Vec<StepId>) {
    let starts = |step: &Step| step.section == spp_placement::plan::Section::START;
    let passes: Vec<&Step> = plan.steps.iter().filter(|step| step.suits_devices() && starts(step)).collect();
    let mut loops = plan.persistent_loops();
    loops.retain(|repeat| starts(&plan.steps[repeat.rest.0]));
    let (source, served) = opencl_source(plan, Target::gpu(), &passes, &loops);
    let firsts = passes.iter().zip(served).enumerate().filter(|(own, (_, served))| served.number == *own);
    (source.text, firsts.map(|(_, (step, _))| step.id).collect())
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
    fn kernels(&mut self, number: usize, step: &'a Step, persistent: Option<usize>) {
        let kernel = self.kernel();
        let ((pass, _), totals) =
            step.pass().zip(kernel.totals.as_ref()).expect("bug in spp: only a pass runs on a device");
        self.sums_by_macro = sums_in_software(step);
        let changes = step.stmt.any(&mut |stmt| matches!(stmt.op, Op::Poke { .. }));
        let captures = self.parameters(&kernel.captures, if changes { "" } else { "const " });
        let frame = Frame { number, step, pass, totals, persistent, captures };
        let joins_carries = pass.needs_carry() && kernel.target.lanes > 1;
        if step.has_partial() && !pass.needs_carry() || joins_carries {
            self.fold_kernel(&frame);
        }
        if joins_carries {
            self.carry_kernel(&frame);
        }
        self.step_kernel(&frame);
        self.copies_kernels(&frame);
        kernel.long_rows.iter().for_each(|share| self.long_rows_kernel(&frame, share));
    }

    fn step_kernel(&mut self, frame: &Frame<'a>) {
        let (&Frame { number, step, pass, ref captures, .. }, kernel) = (frame, self.kernel());
        let mut others = self.parameters(&kernel.outputs, "");
        kernel.sell.iter().for_each(|sell| self.sell_parameters(sell, &mut others));
        let declared = format!("{}{}", captures.declared, others.declared);
        let (stride, words) = (kernel.stride, partial_words(pass));

        let passed = format!("{}{}", captures.passed, others.passed);
        let points = |this: &mut Self, name: &str, more: &str| {
            let fixed = "long mode, long variant, long first, long start, long end, ulong *partial";
            this.braces(format!("SPP_INLINE void {name}_{number}({fixed}{more}{declared})"), |this| {
                this.decode_scalars();
                let given = ["start", "end", "variant", "mode == SPP_STORE"].map(String::from);
                let carries =
                    this.totals_in("partial", kernel.main.params.get(given.len()..).unwrap_or_default());
                this.part(&kernel.main, &[&given[..], &carries].concat());
                this.save_totals("partial", &kernel.main.body.yields);
            })
        };
        let fixed = "long turn, long turns, long mode, long variant, long first, long last, long chunk,\n    \
                     long items, global const long *runs, global ulong *partials, long at, local ulong *shared,\n    \
                     global const ulong *registers";
        for groups in &kernel.groups {
            let name = group_kernel(groups.rewrite);
            self.in_groups = Some(groups);
            points(self, &format!("{name}_points"), ", long group, long groups, local ulong *shared");
            self.in_groups = None;
            self.braces(format!("kernel void {name}_{number}({fixed}{declared})"), |this| {
                this.run_in_groups(frame, &name, &passed)
            });
        }
        // A fault returns from this function, so that its work-item still reaches the barriers.
        points(self, "spp_points", "");
        self.braces(format!("kernel void spp_step_{number}({fixed}{declared})"), |this| {
            let folds = step.has_partial() && !pass.needs_carry();
            this.line("const long group = get_group_id(0) * turns + turn + get_group_id(1);");
            this.line("const long item = group * SPP_GROUP + get_local_id(0);");
            this.open_kernel(
                frame,
                words,
                if folds { "group * SPP_GROUP >= items" } else { "item >= items" },
            );
            this.line(format!("long start = spp_first_point(first, chunk, item, {stride});"));
            this.line(format!("long end = spp_min(last, start + chunk * {stride});"));
            this.line(format!("if (runs) spp_take_run(runs, item, items, {stride}, &start, &end);"));
            for (column, _) in this.combined(step) {
                let name = this.name(column);
                this.line(format!("{name} += item * {name}_origin, {name}_origin = 0;"));
            }
            if pass.needs_carry() {
                this.line(format!(
                    "if (mode == SPP_STORE) SPP_COPY(partial, partials + item * {words}, {words});"
                ));
            }
            this.line(format!("spp_points_{number}(mode, variant, first, start, end, partial{passed});"));
            if folds {
                this.join_group(words, &format!("partials + at + group * {words}"), |this| {
                    this.call_combine(frame)
                });
            } else if pass.needs_carry() {
                this.line(format!("SPP_COPY(partials + item * {words}, partial, {words});"));
            }
        });
    }

    /// As the kernel knows them.
    fn combined(&self, step: &Step) -> Vec<(Var, Binary)> {
        let combined = step.pass().into_iter().flat_map(|(_, plan)| &plan.combined);
        combined.map(|&(var, op)| (self.kernel().captures[step.slot(var)], op)).collect()
    }

    fn copies_kernels(&mut self, &Frame { number, step, .. }: &Frame<'a>) {
        for (k, (column, op)) in self.combined(step).into_iter().enumerate() {
            let ty = self.scalar(column);
            let (element, joined) = (element_type(ty), self.arithmetic(op, ty, "total", "copies[at]"));
            let parameters = format!(
                "long cells, long first, long all, global {element} *copies, global {element} *totals"
            );
            self.braces(format!("kernel void spp_copies_{k}_{number}({parameters})"), |this| {
                this.line("const long cell = get_global_id(0);");
                this.line(format!(
                    "if (!totals && cell < all) copies[cell] = {};",
                    literal(identity(op, ty))
                ));
                this.line("if (!totals || cell >= cells) return;");
                this.line(format!("{element} total = totals[cell];"));
                this.line(format!("for (long at = first + cell; at < all; at += cells) total = {joined};"));
                this.line("totals[cell] = total;");
            });
        }
    }

    /// In a pass that scans or appends, all items have the group's totals, and only their faults differ.
    fn run_in_groups(&mut self, frame: &Frame<'a>, name: &str, passed: &str) {
        let (&Frame { number, step, pass, .. }, words) = (frame, partial_words(frame.pass));
        self.line("const long group = get_group_id(0) * turns + turn + get_group_id(1), groups = items / SPP_GROUP;");
        self.open_kernel(frame, words, "group >= groups");
        let own = format!("partials + at + group * {words}");
        if pass.needs_carry() {
            self.line(format!(
                "if (mode == SPP_STORE && get_local_id(0) == 0) SPP_COPY(shared, {own}, {words});"
            ));
            self.line("barrier(CLK_LOCAL_MEM_FENCE);");
            self.line(format!("if (mode == SPP_STORE) SPP_COPY(partial, shared, {words});"));
            self.line("barrier(CLK_LOCAL_MEM_FENCE);");
        }
        let can_fail = step.pass().is_some_and(|(_, plan)| plan.can_fail);
        if can_fail {
            self.line("spp_none_failed(shared);");
        }
        self.line(format!(
            "{name}_points_{number}(mode, variant, first, first, last, partial, group, groups, shared{passed});"
        ));
        if step.has_partial() {
            self.line("barrier(CLK_LOCAL_MEM_FENCE);");
        }
        if pass.needs_carry() {
            if can_fail {
                self.meet(FAULT_WORDS, |this| {
                    this.line(format!("if (!partial[0]) SPP_COPY(partial, other, {FAULT_WORDS});"))
                });
            }
            self.line(format!(
                "if (mode != SPP_STORE && get_local_id(0) == 0) SPP_COPY({own}, partial, {words});"
            ));
        } else if step.has_partial() {
            self.join_group(words, &own, |this| this.call_combine(frame));
        }
    }

    /// One work-group replaces each partial by the combination of `start` and those before it.
    fn carry_kernel(&mut self, frame: &Frame<'a>) {
        let (&Frame { number, captures: Parameters { ref declared, ref passed }, .. }, words) =
            (frame, partial_words(frame.pass));
        let fixed = "long count, global ulong *partials, global const ulong *start, long at,\n    \
                     local ulong *shared, global const ulong *registers";
        self.braces(format!("kernel void spp_carry_{number}({fixed}{declared})"), |this| {
            let each_own = "for (long k = own * each; k < spp_min(count, (own + 1) * each); k++)";
            let absorb = |this: &mut Self, from: &str, before: &str| {
                this.line(format!("SPP_COPY(other, {from} + k * {words}, {words});{before}"));
                this.call_combine(frame);
            };
            this.line("const long own = get_local_id(0), each = (count + SPP_GROUP - 1) / SPP_GROUP;");
            this.line(format!("ulong partial[{words}] = {{0}}, other[{words}];"));
            this.line(format!("spp_combine_{number}(partial, 0{passed});"));
            this.braces(each_own, |this| absorb(this, "partials", ""));
            // Only later items read it, and a group of one has no room for it.
            let leave = format!("SPP_COPY(shared + own * {words}, partial, {words});");
            this.line(format!("if ((own + 1) * each < count) {leave}"));
            this.line("barrier(CLK_LOCAL_MEM_FENCE);");
            this.line("if (own * each >= count) return;");
            this.line(format!("SPP_COPY(partial, start, {words});"));
            this.braces("for (long k = 0; k < own; k++)", |this| absorb(this, "shared", ""));
            let replace = format!(" SPP_COPY(partials + k * {words}, partial, {words});");
            this.braces(each_own, |this| absorb(this, "partials", &replace));
        });
    }

    fn fold_kernel(&mut self, frame: &Frame<'a>) {
        let &Frame { number, pass, totals, captures: Parameters { ref declared, ref passed }, .. } = frame;
        let words = partial_words(pass);
        let head =
            format!("SPP_INLINE void spp_combine_{number}(ulong *partial, const ulong *other{declared})");
        self.braces(head, |this| {
            this.line("if (partial[0]) return;");
            this.decode_scalars();
            this.braces("if (other)", |this| this.absorb_other(totals));
            this.braces("else", |this| this.save_totals("partial", &totals.neutral));
        });
        let fixed = "long count, global const ulong *from, global ulong *to, long at,\n    \
                     local ulong *shared, global const ulong *registers";
        self.braces(format!("kernel void spp_fold_{number}({fixed}{declared})"), |this| {
            this.open_kernel(frame, words, "count == 0");
            this.line(format!("spp_combine_{number}(partial, 0{passed});"));
            this.line(
                "const long each = (count + SPP_GROUP - 1) / SPP_GROUP, start = get_local_id(0) * each;",
            );
            this.braces("for (long k = start; k < spp_min(count, start + each); k++)", |this| {
                this.line(format!("ulong other[{words}];"));
                this.line(format!("SPP_COPY(other, from + k * {words}, {words});"));
                this.call_combine(frame);
            });
            this.join_group(words, "to + at", |this| this.call_combine(frame));
        });
    }

    fn call_combine(&mut self, frame: &Frame) {
        self.line(format!("spp_combine_{}(partial, other{});", frame.number, frame.captures.passed));
    }

    /// Defines an empty `partial`, and takes the scalars from the registers if the trip is queued. An `idle` item returns. It does
    /// so in one place, since PoCL miscompiles barriers that follow several returns.
    pub(super) fn open_kernel(&mut self, frame: &Frame, words: usize, idle: &str) {
        self.line(format!("bool is_idle = {idle};"));
        self.line(format!("ulong partial[{words}] = {{0}};"));
        if let Some(number) = frame.persistent {
            self.braces("if (registers)", |this| this.scalars_from_registers(number, frame.step));
        }
        self.line("if (is_idle) return;");
    }

    /// Combines each work-item's `partial` with `other`, a later one, until the group's own can be written `to`.
    pub(super) fn join_group(&mut self, words: usize, to: &str, combine: impl FnOnce(&mut Self)) {
        self.meet(words, combine);
        self.line(format!("if (get_local_id(0) == 0) SPP_COPY({to}, partial, {words});"));
    }

    fn meet(&mut self, words: usize, combine: impl FnOnce(&mut Self)) {
        self.braces("for (uint gap = 1; gap < SPP_GROUP; gap *= 2)", |this| {
            this.line(format!("ulong other[{words}];"));
            this.braces(format!("if (spp_meets(shared, partial, other, {words}, gap))"), combine);
        });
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

    pub(super) fn decode_scalars(&mut self) {
        for var in self.scalars_among(&self.kernel().captures) {
            let bits = format!("{}_bits", self.name(var));
            self.define(var, from_bits(self.scalar(var), &bits));
        }
    }
}
