//! A plan in words: each step under its source line, with where it runs, what it touches and what must move.

mod costs;
mod kernels;
mod loops;
mod tasks;

use std::collections::BTreeSet;

pub use kernels::kernels;
use scl_lang::ir::{self, Op, SinkKind, Var};
use scl_lang::operators::{Grouping, Verdict};
use scl_lang::source::{Site, Span};
use scl_lang::tree::{self, UnitKind};
use spp_placement::access::{Pattern, Read};
use spp_placement::plan::{Action, Body, PassPlan, PersistentLoop, Step, StepKind};
use spp_placement::team::Team;
use spp_placement::{Placement, Plan, UnitName, spread};
pub use tasks::{has_tasks, teamwork};

pub fn explain(plan: &Plan, placement: &Placement) -> String {
    let mut writer = Writer { plan, placement, text: String::new(), depth: 0, form: None };
    writer.layout();
    writer.section("Preparing the inputs", &plan.prepare.body);
    writer.section("Running", &plan.run.body);
    for (function, routine) in plan.program.functions.iter().zip(&plan.functions) {
        if let Some(routine) = routine {
            writer.section(&format!("In the recursive skeleton {}", function.name), &routine.body);
        }
    }
    writer.kernels();
    writer.operators();
    writer.text + costs::listing(plan).as_str()
}

struct Writer<'a> {
    plan: &'a Plan,
    placement: &'a Placement,
    text: String,
    depth: usize,
    /// The task form around, whose own reads and literals only wrap the values of its tasks.
    form: Option<Site>,
}

impl Writer<'_> {
    fn layout(&mut self) {
        let placement = self.placement;
        self.line(format!("The plan on {placement}"));
        if placement.ranks > 1 {
            self.detail(format!(
                "unless it says otherwise, a pass is cut along its first axis into {} equal blocks",
                placement.ranks
            ));
        }
        if placement.units.len() > 1 {
            let shares = placement.shares().into_iter().map(|share| format!("{:.0}%", 100.0 * share));
            self.detail(format!("the units take consecutive shares of {}", list(shares)));
        }
    }

    fn section(&mut self, title: &str, body: &Body) {
        if has_steps(body) {
            self.line(format!("\n{title}"));
            self.nested(body);
        }
    }

    fn nested(&mut self, body: &Body) {
        self.depth += 1;
        for node in &body.nodes {
            match &node.action {
                Action::Step(id) => self.step(&self.plan.steps[id.0]),
                Action::Loop(repeat) if repeat.whole.is_some() => self.loop_or_trips(node.site, repeat),
                Action::Loop(repeat) => {
                    self.heading(node.site, "a loop, one trip after another");
                    repeat
                        .obstacle
                        .filter(|_| repeat.fine_grained)
                        .into_iter()
                        .for_each(|why| self.in_order(why));
                    repeat.persistent.iter().for_each(|persistent| self.steady_loop(persistent));
                    if repeat.renumbering.is_some() && !self.placement.uses_opencl() {
                        self.detail("a large mesh whose links lead far is numbered anew for it".into());
                    }
                    self.nested(&repeat.body);
                }
                Action::If { then, otherwise, .. } => {
                    let words = match self.plan.sources.text(node.site.user_span()).starts_with("if") {
                        true => ["if the condition holds", "if the condition fails"],
                        false => ["one way, which is chosen while it runs", "the other way"],
                    };
                    for (words, branch) in words.into_iter().zip([then, otherwise]) {
                        if has_steps(branch) {
                            self.heading(node.site, words);
                            self.nested(branch);
                        }
                    }
                }
                Action::Call { function, .. } => {
                    let name = &self.plan.program.functions[*function].name;
                    self.heading(
                        node.site,
                        &format!("a call of {name}, on one thread if its arguments are small"),
                    );
                }
                Action::Tasks(tasks) => self.tasks(tasks),
                Action::Scalar(_) => {}
            }
        }
        self.depth -= 1;
    }

    fn step(&mut self, step: &Step) {
        if let Some((pass, plan)) = step.pass() {
            return self.pass(step, pass, plan);
        }
        let what = match (&step.kind, &step.stmt.op) {
            _ if step.hybrid.is_some() => return self.hybrid_loop(step),
            (StepKind::Propagate(frontier), Op::Propagate(propagate)) => {
                return self.propagation(step, propagate, frontier);
            }
            (StepKind::Sequential { rare: true, .. }, _) => "compiled code on one CPU thread, seldom reached",
            (StepKind::Sequential { .. }, _) => "compiled code on one CPU thread",
            (_, Op::Literal(_) | Op::Load { .. }) if self.form == Some(step.site()) => return,
            (_, Op::Literal(_)) => "an array literal",
            (_, Op::Load { .. }) => "a read of one element",
            (_, Op::Store { .. }) => "a write of one element",
            (_, Op::Sort { .. }) => "a sample sort, between ranks and then on threads",
            (_, Op::Group { .. }) => "a grouping by key",
            (_, Op::Print { label, .. }) if label.is_path => "a save",
            (_, Op::Print { .. }) => "a print",
            _ => "a copy",
        };
        self.heading(step.site(), what);
        if let Some(why) = step.fallback() {
            self.detail(format!("fallback: {why}"));
        }
        self.rewrites(step);
    }

    fn pass(&mut self, step: &Step, pass: &ir::Pass, plan: &PassPlan) {
        let (units, several_parts) = self.units(pass, plan);
        self.heading(step.site(), &format!("a parallel pass on {units}"));
        if !pass.fused.is_empty() {
            self.detail(self.fusion(pass, step.site()));
        }
        if let Some(why) = plan.cpu_only {
            self.detail(format!("a device cannot run it: {why}"));
        }
        pass.layout.iter().for_each(|layout| self.spread(pass, &layout.rule));
        self.reads(&plan.accesses.reads, several_parts);
        for (sink, results) in pass.sinks_with(&step.stmt.results) {
            let in_place = plan.in_place.iter().any(|own| results.contains(&own.result));
            let joined = if several_parts { "; a collective joins the parts in order" } else { "" };
            self.detail(match sink.kind {
                SinkKind::Write => {
                    format!("writes {}{}", self.names(results), if in_place { " in place" } else { "" })
                }
                SinkKind::Reduce(_) => format!("reduces to {}{joined}", self.names(results)),
                SinkKind::Scan(_) => format!("scans into {}{joined}", self.names(results)),
                SinkKind::Append(_) => format!("appends to {}{joined}", self.names(&results[1..])),
            });
        }
        if plan.uneven || plan.is_triangular {
            self.detail("its points may differ in cost, so threads take them as they come free".into());
        }
        self.rewrites(step);
    }

    fn rewrites(&mut self, step: &Step) {
        kernels::rewrites(self.plan, step, self.placement).into_iter().for_each(|line| self.detail(line));
    }

    fn steady_loop(&mut self, persistent: &PersistentLoop) {
        let team = Team::new(self.placement, 1);
        if team.is_one_memory() {
            self.detail(
                "its trips are alike, so each thread follows them by itself and keeps its points".into(),
            );
        } else if team.is_device_alone() && persistent.waits {
            self.detail(
                "its trips are alike, so they are persistent on the device, which keeps the scalars".into(),
            );
        }
        if persistent.only_sweeps && !team.has_device() {
            self.detail(
                "sweeps with narrow halos over more than the caches hold run several trips at a time".into(),
            );
        }
    }

    fn spread(&mut self, pass: &ir::Pass, rule: &ir::LayoutRule) {
        if let Some(why) = spread::obstacle(pass, &Team::new(self.placement, 1)) {
            return self.detail(format!("its layout and topology have no effect: {why}"));
        }
        let arranged = match rule.topology {
            ir::Topology::Chosen => "in a line, or as a mesh if it has few rows",
            ir::Topology::Line => "in a line",
            ir::Topology::Mesh => "as a mesh",
            ir::Topology::Function(_) => "as the given function says",
        };
        let dealt = match rule.owner {
            ir::Owner::Blocks => "in blocks",
            ir::Owner::Cyclic(_) => "cyclically",
            ir::Owner::Function(_) => "by the given function",
        };
        self.detail(format!(
            "the units of all ranks are arranged {arranged}, and indices are dealt to them {dealt}"
        ));
        if rule.incomplete {
            self.detail(
                "a function of its attributes is passed over, since it uses arrays or recursion".into(),
            );
        }
    }

    /// An array with several columns is listed once, under the dearest way in which any of them is read.
    fn reads(&mut self, reads: &[Read], several_parts: bool) {
        let vars = &self.plan.program.vars;
        let is_dearest = |read: &&Read| {
            let name = vars.name(read.column);
            name.is_none()
                || !reads.iter().any(|other| vars.name(other.column) == name && other.pattern > read.pattern)
        };
        for (pattern, how, movement) in READS {
            let listed = reads.iter().filter(|read| read.pattern == pattern).filter(is_dearest);
            let columns: Vec<_> = listed.map(|read| read.column).collect();
            let movement = if several_parts { movement } else { "" };
            if !columns.is_empty() {
                self.detail(format!("reads {} {how}{movement}", self.names(&columns)));
            }
        }
    }

    /// The kinds of unit that share a pass, and whether that makes several parts.
    fn units(&self, pass: &ir::Pass, plan: &PassPlan) -> (&'static str, bool) {
        let all = &self.placement.units;
        let devices = all.iter().filter(|choice| matches!(choice.unit, UnitName::OpenCl { .. })).count();
        let has_cpu = devices < all.len();
        let (units, parts) = match pass.on {
            _ if devices == 0 || plan.cpu_only.is_some() => ("cpu", 1),
            Some(UnitKind::Cpu) if has_cpu => ("cpu", 1),
            None if has_cpu => ("cpu and opencl", all.len()),
            _ => ("opencl", devices),
        };
        (units, parts * self.placement.ranks > 1)
    }

    fn fusion(&self, pass: &ir::Pass, own: Site) -> String {
        let sites = pass.fused.iter().chain([&own]);
        let mut lines: Vec<_> = sites.map(|site| self.plan.sources.position(site.user_span()).line).collect();
        lines.sort_unstable();
        lines.dedup();
        let noun = if lines.len() == 1 { "line" } else { "lines" };
        format!(
            "fuses {} forms, from {noun} {}",
            pass.fused.len() + 1,
            list(lines.iter().map(usize::to_string))
        )
    }

    fn kernels(&mut self) {
        let mut verdicts = Vec::new();
        for function in &self.plan.tree.functions {
            let verdict = match &function.body {
                tree::Body::Code(_) => continue,
                tree::Body::Extern(_) => "is extern, and runs on CPUs".into(),
                tree::Body::Kernel { code: Ok(_), .. } => "is compiled".into(),
                tree::Body::Kernel { code: Err(obstacle), .. } => {
                    format!("is interpreted, on CPUs: {} ({})", obstacle.why, self.position(obstacle.span))
                }
            };
            verdicts.push(format!("{}  {} {verdict}", self.position(function.span), function.name));
        }
        if !verdicts.is_empty() {
            self.line(format!("\nKernels\n  {}", verdicts.join("\n  ")));
        }
    }

    fn operators(&mut self) {
        let telling = self.plan.tree.operators.values().filter(|verdict| !verdict.reason.is_empty());
        let describe = |verdict: &Verdict| {
            let how =
                if verdict.grouping == Grouping::InOrder { "runs in order" } else { "may run in parallel" };
            (verdict.span, format!("  {}  {how}: {}", self.position(verdict.span), verdict.reason))
        };
        let lines: BTreeSet<(Span, String)> = telling.map(describe).collect();
        if !lines.is_empty() {
            self.line("\nOperators".into());
            lines.into_iter().for_each(|(_, line)| self.line(line));
        }
    }

    /// Each name once: an array of records has a column per field, under one name.
    fn names(&self, vars: &[Var]) -> String {
        let mut names = Vec::new();
        for name in vars.iter().map(|&var| self.plan.program.vars.name(var).unwrap_or("a temporary")) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names.join(", ")
    }

    fn position(&self, span: Span) -> String {
        self.plan.sources.position(span).to_string()
    }

    fn heading(&mut self, site: Site, what: &str) {
        self.line(format!("{}  {what}", self.position(site.user_span())));
    }

    fn detail(&mut self, text: String) {
        self.line(format!("    {text}"));
    }

    fn line(&mut self, text: String) {
        self.text += &format!("{}{text}\n", "  ".repeat(self.depth));
    }
}

/// Each way to read, and what it makes a part fetch from the others.
const READS: [(Pattern, &str, &str); 5] = [
    (Pattern::Own, "element by element", ""),
    (Pattern::Row, "row by row", ""),
    (Pattern::Computed, "at computed indices", "; a part fetches the halo that it lacks"),
    (Pattern::Indirect, "through an index array", "; a part fetches the ghosts that an inspector lists"),
    (Pattern::Whole, "anywhere", "; every part fetches all of it"),
];

fn has_steps(body: &Body) -> bool {
    body.nodes.iter().any(|node| !matches!(node.action, Action::Scalar(_)))
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}
