//! Emits the search for the [`Interior`] of a run of points, and what stands for its edge tests there.

use scl_lang::ir::{Atom, Pass, Stmt, Var};
use spp_placement::interior::{Interior, Limit, SHORTEST_RUN};

use super::emitter::Emitter;

impl<'a> Emitter<'a> {
    /// Defines `NEXT_inside`, the interior of the points from `next` up to `end`.
    pub(super) fn find_interior(&mut self, pass: &Pass, interior: &Interior<'a>, next: &str, end: &str) {
        self.line(format!("spp_stretch {next}_inside = {{{next}, {end}, {next} + ({end} - {next}) / 2}};"));
        let lines: Vec<Var> = interior.lines.iter().map(|&(var, _)| var).collect();
        let middles = self.suffixed(&lines, "_middle");
        middles.iter().for_each(|middle| self.line(format!("long {middle} = 0;")));
        self.line(format!("if ({end} - {next} < {SHORTEST_RUN}) {next}_inside.to = {next};"));
        self.braces("else", |this| {
            this.locate(pass, &format!("{next}_inside.middle"));
            interior.probes.iter().for_each(|stmt| this.stmt(stmt, Vec::new()));
            for &Limit { line, slope, relation, other } in &interior.limits {
                let (line, slope, other) = (this.atom(line), this.atom(Atom::int(slope)), this.atom(other));
                this.line(format!("SPP_{relation}(&{next}_inside, {line}, {slope}, {other});"));
            }
            let values = this.names(&lines);
            this.assign_all(&middles, &values);
        });
        self.line(format!(
            "if ({next}_inside.from >= {next}_inside.to) {next}_inside.from = {next}_inside.to = {end};"
        ));
    }

    /// Emits what stands for `stmt` in the interior, and says whether anything does.
    pub(super) fn within_interior(&mut self, stmt: &Stmt) -> bool {
        let Some((index, interior)) = &self.interior else { return false };
        let Some(&result) = stmt.results.first() else { return interior.passes(stmt) };
        let slope = interior.lines.iter().find(|(var, _)| *var == result).map(|&(_, slope)| slope);
        let value = match (interior.outcome(result.into()), slope, *index) {
            (Some(outcome), ..) => outcome.to_string(),
            (None, Some(slope), index) => {
                let (name, index, slope) = (self.name(result), self.name(index), self.atom(Atom::int(slope)));
                format!("{name}_middle + {slope} * ({index} - {index}_next_inside.middle)")
            }
            (None, None, _) => return false,
        };
        self.define(result, value);
        true
    }
}
