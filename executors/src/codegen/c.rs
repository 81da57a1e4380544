//! The C of a step: the recursive functions that it reaches, and an entry point `spp_step_K`.
//! `support/runtime.h` describes how one is called.

use scl_lang::data::LeafType;
use scl_lang::ir::{Atom, Var};
use spp_placement::Plan;
use spp_placement::kernel::{DIA_ROWS, SELL_ROWS, Target, Totals};
use spp_placement::partials::FAULT_WORDS;
use spp_placement::plan::Step;

use super::emitter::{Dialect, Emitter, identifier};
use super::scalars::from_bits;
use super::source::Source;

/// The first parameters of a kernel, if it has any.
const LAUNCH: [&str; 3] = ["task->first", "task->last", "task->variant"];

const SUPPORT: [&str; 5] = [
    include_str!("support/runtime.h"),
    include_str!("support/arithmetic.h"),
    include_str!("support/vectors.h"),
    include_str!("support/functions.h"),
    include_str!("support/sell.h"),
];

/// It stands in each global name of a step for that step's position in its unit.
pub(super) const POSITION: char = '@';

/// Anonymous steps that do the same have the same text, and so can share a function. Their tables differ.
pub fn c_step(plan: &Plan, step: &Step, is_anonymous: bool) -> Source {
    let (kernel, mut source) = (plan.kernel(step.id, Target::cpu()), Source::default());
    let mut emit = |part: &dyn Fn(&mut Emitter)| {
        let mut out = Emitter::new(plan, Some(&kernel), Dialect::C, &mut source);
        out.is_anonymous = is_anonymous;
        part(&mut out)
    };
    kernel.reached.iter().for_each(|&number| emit(&|out| out.prototype(number)));
    kernel.reached.iter().for_each(|&number| emit(&|out| out.function(number)));
    emit(&|out| out.step());
    source
}

/// A self-contained unit in which step `k` of these is `spp_step_k`.
pub fn c_unit<'s>(steps: impl IntoIterator<Item = &'s Source>) -> String {
    let head = format!("#define SPP_SLICE {SELL_ROWS}\n#define SPP_BAND {DIA_ROWS}\n{}", SUPPORT.join("\n"));
    steps
        .into_iter()
        .enumerate()
        .fold(head, |text, (k, step)| text + step.text.replace(POSITION, &k.to_string()).as_str())
}

/// The C of every step that has any, for people to read.
pub fn c_text(plan: &Plan) -> String {
    let compiled = plan.steps.iter().filter(|step| step.is_compiled());
    c_unit(&compiled.map(|step| c_step(plan, step, false)).collect::<Vec<_>>())
}

impl<'a> Emitter<'a> {
    /// The initialiser of an `spp_value`.
    pub(super) fn pack(&mut self, atom: Atom) -> String {
        match self.vars.type_of(atom) {
            LeafType::Scalar(_) => format!("{{.bits = {}}}", self.bits(atom)),
            LeafType::Column(_) => format!("{{.column = {}}}", self.atom(atom)),
        }
    }

    /// The values for `vars` in an array of `spp_value`.
    pub(super) fn unpack(&self, vars: &[Var], array: &str) -> Vec<String> {
        let each = vars.iter().enumerate().map(|(k, &var)| match self.vars.ty(var) {
            LeafType::Scalar(ty) => from_bits(ty, &format!("{array}[{k}].bits")),
            LeafType::Column(_) => format!("{array}[{k}].column"),
        });
        each.collect()
    }

    pub(super) fn function_name(&self, function: usize) -> String {
        format!("{}_{POSITION}", identifier('f', function, Some(&self.kernel().functions[function].name)))
    }

    fn prototype(&mut self, number: usize) {
        let yields = self.kernel().functions[number].body.yields.iter().enumerate();
        let fields: String = yields.map(|(k, &atom)| format!("{} r{k}; ", self.type_name(atom))).collect();
        self.line(format!("typedef struct {{ {fields}}} {}_results;", self.function_name(number)));
        let signature = self.signature(number);
        self.line(format!("{signature};"));
    }

    fn signature(&mut self, number: usize) -> String {
        let params = self.kernel().functions[number].params.iter();
        let params: String = params.map(|&param| format!(", {}", self.declaration(param))).collect();
        let name = self.function_name(number);
        format!("static {name}_results {name}(spp_frame *frame, long depth{params})")
    }

    fn function(&mut self, number: usize) {
        let (function, signature) = (&self.kernel().functions[number], self.signature(number));
        self.mark(function.site);
        self.braces(signature, |this| {
            let values = this.block(&function.body).join(", ");
            this.line(format!("return ({}_results){{{values}}};", this.function_name(number)));
        });
    }

    fn step(&mut self) {
        let kernel = self.kernel();
        self.mark(kernel.main.site);
        self.braces(
            format!("static void step_{POSITION}(spp_frame *frame, spp_task *task, ulong *partial)"),
            |this| {
                if !kernel.reached.is_empty() {
                    this.line("const long depth = 0;");
                }
                this.define_all(&kernel.captures, &this.unpack(&kernel.captures, "task->args"));
                match &kernel.totals {
                    Some(totals) => this.pass_modes(totals),
                    None => {
                        this.part(&kernel.main, &LAUNCH.map(String::from));
                        this.give_results(&kernel.main.body.yields, 0);
                    }
                }
            },
        );
        self.line(format!(
            "void spp_step_{POSITION}(spp_task *task) {{ spp_enter(task, step_{POSITION}); }}"
        ));
    }

    fn give_results(&mut self, results: &[Atom], first: usize) {
        for (position, &result) in (first..).zip(results) {
            let value = self.pack(result);
            self.line(format!("task->results[{position}] = (spp_value){value};"));
        }
    }

    fn pass_modes(&mut self, totals: &'a Totals) {
        let (kernel, launch) = (self.kernel(), LAUNCH.map(String::from));
        let bind_outputs = |this: &mut Self| {
            this.define_all(&kernel.outputs, &this.unpack(&kernel.outputs, "task->results"))
        };
        self.braces("if (task->mode == SPP_RUN)", |this| {
            bind_outputs(this);
            this.part(&kernel.main, &launch);
            let (own, appended) = kernel.main.body.yields.split_at(totals.neutral.len());
            this.save_totals("partial", own);
            this.give_results(appended, kernel.outputs.len());
        });
        self.braces("if (task->mode == SPP_NEUTRAL)", |this| this.save_totals("partial", &totals.neutral));
        self.braces("if (task->mode == SPP_COMBINE)", |this| {
            this.line("const ulong *other = task->other;");
            this.absorb_other(totals);
        });
        if let Some(carry) = &totals.carry {
            self.braces("if (task->mode == SPP_CARRY)", |this| {
                bind_outputs(this);
                this.part(
                    carry,
                    &[&launch[..2], &this.totals_in("task->other", &carry.params[2..])].concat(),
                );
            });
        }
        if let Some(share) = &kernel.long_rows {
            self.line("const spp_sell *sell = task->sell;");
            self.braces(
                "for (long k = 0; task->mode == SPP_LONG_ROWS && k < sell->long_count; k++)",
                |this| {
                    this.part(
                        share,
                        &["sell->long_rows[k]", "task->first", "sell->shares"].map(String::from),
                    );
                    let words = FAULT_WORDS + share.body.yields.len();
                    this.save_totals(&format!("((ulong *)task->results + k * {words})"), &share.body.yields);
                },
            );
        }
    }

    /// Extends `partial` by `other`, which stands for later points, or reports its fault.
    pub(super) fn absorb_other(&mut self, Totals { combine, neutral, .. }: &'a Totals) {
        self.line("if (other[0]) SPP_FAIL(other[0], other[1], other[2], other[3]);");
        self.part(
            combine,
            &["partial", "other"].map(|side| self.totals_in(side, &combine.params[..neutral.len()])).concat(),
        );
        self.save_totals("partial", &combine.body.yields);
    }
}
