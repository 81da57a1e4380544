//! The scalars of a loop whose trips are queued on a device.
//!
//! A buffer of *registers* holds the scalars that a trip starts from, and the partial of each of its passes. Every
//! kernel works out the scalars that it needs from those, and does nothing once the loop has ended or failed.

use scl_lang::ir::{Atom, Var};
use spp_placement::Plan;
use spp_placement::partials::{FAULT_WORDS, partial_offsets, partial_words};
use spp_placement::plan::{Item, PersistentLoop, Repeat, Step, StepId};

use super::emitter::Emitter;
use super::scalars::from_bits;

/// Where things lie among the registers, which start with the head of a partial for a fault.
pub struct Registers {
    partials: Vec<(StepId, usize)>,
    pub words: usize,
}

impl Registers {
    /// Whether the loop makes another trip.
    pub const GOING: usize = FAULT_WORDS;
    pub const COUNTER: usize = Self::GOING + 1;
    /// The first of [`PersistentLoop::scalars`].
    pub const SCALARS: usize = Self::COUNTER + 1;

    pub fn of(plan: &Plan, persistent: &PersistentLoop) -> Registers {
        let mut words = Self::SCALARS + persistent.scalars.len();
        let mut partials = Vec::new();
        for step in persistent.passes().map(|id| &plan.steps[id.0]).filter(|step| step.has_partial()) {
            partials.push((step.id, words));
            words += step.pass().map_or(0, |(pass, _)| partial_words(pass));
        }
        Registers { partials, words }
    }

    /// Where the partial of a pass starts, if it keeps one.
    pub fn partial(&self, step: StepId) -> Option<usize> {
        self.partials.iter().find(|(other, _)| *other == step).map(|&(_, at)| at)
    }
}

impl<'a> Emitter<'a> {
    pub(super) fn queued_loop(&mut self, number: usize, repeat: &'a Repeat) {
        let persistent = repeat.persistent.as_ref().expect("bug in spp: a loop cannot be queued");
        let yields = repeat.body.yields.iter().map(|operand| operand.atom);
        let yields: Vec<Atom> = yields.filter(|&atom| !self.vars.type_of(atom).is_column()).collect();
        self.mark(self.plan.loops[repeat.id.0].0);
        self.trip_function(number, repeat.counter, persistent, &yields);
        self.braces(format!("kernel void spp_end_trip_{number}(global ulong *registers)"), |this| {
            let (going, counter, scalars) = (Registers::GOING, Registers::COUNTER, Registers::SCALARS);
            this.line(format!("if (!registers || !registers[{going}]) return;"));
            this.line(format!("ulong partial[{FAULT_WORDS}] = {{0}}, values[{}] = {{0}};", yields.len()));
            this.line(format!("spp_trip_{number}(registers, -1, partial, values);"));
            this.line(format!("SPP_COPY(registers, partial, {FAULT_WORDS});"));
            this.line(format!("registers[{going}] = values[0];"));
            this.line(format!("registers[{counter}]++;"));
            this.line(format!("SPP_COPY(registers + {scalars}, values + 1, {});", yields.len() - 1));
        });
    }

    /// Follows a trip up to the pass `until` and gives the scalars that it captures, or else those of `yields`.
    fn trip_function(
        &mut self,
        number: usize,
        counter: Var,
        persistent: &'a PersistentLoop,
        yields: &[Atom],
    ) {
        let (plan, registers) = (self.plan, Registers::of(self.plan, persistent));
        let fixed = "global const ulong *registers, long until, ulong *partial, ulong *values";
        self.braces(format!("SPP_INLINE void spp_trip_{number}({fixed})"), |this| {
            let given = std::iter::once(&counter).chain(&persistent.scalars);
            given.zip(Registers::COUNTER..).for_each(|(&var, at)| this.read_register(var, at));
            for item in &persistent.items {
                match item {
                    Item::Scalar(stmt) => this.stmt(stmt),
                    Item::Pass(id) => this.pass_in_trip(&plan.steps[id.0], registers.partial(*id)),
                }
            }
            this.give_values(yields);
        });
    }

    fn pass_in_trip(&mut self, step: &Step, partial: Option<usize>) {
        self.braces(format!("if (until == {})", step.id.0), |this| {
            let scalars: Vec<Atom> = this.scalars_among(&step.captures).into_iter().map(Atom::from).collect();
            this.give_values(&scalars);
            this.line("return;");
        });
        let (Some(at), Some((pass, plan))) = (partial, step.pass()) else { return };
        if plan.can_fail {
            let head: Vec<String> = (at..at + FAULT_WORDS).map(|at| format!("registers[{at}]")).collect();
            self.line(format!("if ({}) SPP_FAIL({});", head[0], head.join(", ")));
        }
        for ((sink, results), word) in pass.sinks_with(&step.stmt.results).zip(partial_offsets(pass)) {
            let totals = results.iter().filter(|_| sink.kind.operator().is_some());
            totals.zip(at + word..).for_each(|(&var, at)| self.read_register(var, at));
        }
    }

    /// Replaces the scalar parameters of a kernel of `step`, and finds it idle if it is not to run.
    pub(super) fn scalars_from_registers(&mut self, number: usize, step: &Step) {
        let scalars = self.scalars_among(&self.kernel().captures);
        self.line(format!("ulong values[{}] = {{0}};", scalars.len().max(1)));
        self.line(format!("spp_trip_{number}(registers, {}, partial, values);", step.id.0));
        self.line(format!("is_idle |= !registers[{}] | (partial[0] != 0);", Registers::GOING));
        for (k, var) in scalars.into_iter().enumerate() {
            let name = self.name(var);
            self.line(format!("{name}_bits = values[{k}];"));
        }
    }

    pub(super) fn scalars_among(&self, vars: &[Var]) -> Vec<Var> {
        vars.iter().copied().filter(|&var| !self.vars.ty(var).is_column()).collect()
    }

    fn read_register(&mut self, var: Var, at: usize) {
        self.define(var, from_bits(self.scalar(var), &format!("registers[{at}]")));
    }

    fn give_values(&mut self, atoms: &[Atom]) {
        for (k, &atom) in atoms.iter().enumerate() {
            let bits = self.bits(atom);
            self.line(format!("values[{k}] = {bits};"));
        }
    }
}
