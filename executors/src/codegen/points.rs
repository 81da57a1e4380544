//! The loops over the points of a pass, in a shape that a C compiler can vectorise without relaxing arithmetic.

use scl_lang::ir::{Block, Op, Pass, SinkKind};
use scl_lang::scalar::{Binary, Unary};
use spp_placement::interior::Interior;

use super::emitter::{Dialect, Emitter};
use super::scalars::element_type;

/// A loop of at most this many trips, fixed in the source, is left for the C compiler to unroll.
const FEW: i64 = 32;

impl<'a> Emitter<'a> {
    /// Runs every `stride`-th point of `first..last`, with the pass's sinks open.
    pub(super) fn points(&mut self, pass: &'a Pass, first: &str, last: &str, stride: &str) {
        let index = self.name(pass.index);
        self.line(format!("long {index}_next = {first};"));
        let Some((across, down)) = pass.used_axes().split_last() else {
            return self.stretch(pass, last, stride);
        };
        let (width, height) = (self.atom(across.extent), down.get(1).map(|rows| self.atom(rows.extent)));
        let one_row = |this: &mut Self| {
            this.line(format!("long {index}_start = {index}_row * {width};"));
            this.line(format!("long {index}_end = spp_min({last}, {index}_start + {width});"));
            let places = if height.is_some() { &["plane", "line"][..] } else { &["row"] };
            down.iter()
                .zip(places)
                .for_each(|(axis, place)| this.define(axis.index, format!("{index}_{place}")));
            this.stretch(pass, &format!("{index}_end"), stride);
        };
        self.braces(format!("while ({index}_next < {last})"), |this| {
            this.line(format!("long {index}_row = spp_div({index}_next, {width});"));
            if let Some(height) = &height {
                this.line(format!("long {index}_plane = spp_div({index}_row, {height});"));
                this.line(format!("long {index}_line = spp_rem({index}_row, {height});"));
            }
            if stride != "1" && !this.takes_runs {
                return one_row(this);
            }
            // Counting spares a short row the divisions, which take as long as dozens of its points.
            this.braces(format!("for (; {index}_next < {last}; {index}_row++)"), |this| {
                one_row(this);
                if let Some(height) = &height {
                    this.line(format!("if (++{index}_line == {height}) {index}_line = 0, {index}_plane++;"));
                }
            });
        });
    }

    /// The points from the next one up to `end`, which lie in one row if the pass is over a grid.
    fn stretch(&mut self, pass: &'a Pass, end: &str, stride: &str) {
        let Some(interior) = self.vector_interior(pass) else { return self.alike_points(pass, end, stride) };
        let next = format!("{}_next", self.name(pass.index));
        self.find_interior(pass, &interior, &next, end);
        self.braces(
            format!("for (long {next}_edge = {next}_inside.from; {next} < {end}; {next}_edge = {end})"),
            |this| {
                this.braces(format!("for (; {next} < {next}_edge; {next}++)"), |this| {
                    this.line("SPP_PLAIN_LOOP");
                    this.point(pass, &next);
                });
                this.line(format!("const long {next}_limit = {next}_inside.to;"));
                this.interior = Some((pass.index, interior));
                this.alike_points(pass, &format!("{next}_limit"), stride);
                this.interior = None;
            },
        );
    }

    /// The interior of the pass, if it has one that vectorises.
    fn vector_interior(&mut self, pass: &'a Pass) -> Option<Interior<'a>> {
        if !self.takes_runs
            || self.dialect == Dialect::OpenCl && self.sums_floats(pass)
            || pass.piecewise
            || has_few_points(pass)
            || !pass.may_interleave()
            || self.interior.is_some()
        {
            return None;
        }
        self.interior = Some((pass.index, Interior::of(pass, self.vars)?));
        let vectorises = self.suits_vectors(&pass.body, pass);
        self.interior.take().filter(|_| vectorises).map(|(_, interior)| interior)
    }

    /// The same, in one loop.
    fn alike_points(&mut self, pass: &'a Pass, end: &str, stride: &str) {
        let next = format!("{}_next", self.name(pass.index));
        // Its vector form would have masked loads from unmapped addresses, which some processors take 50 ns for.
        let stays_scalar = pass.piecewise && self.dialect == Dialect::C;
        let vectorises = !stays_scalar && pass.may_interleave() && self.suits_vectors(&pass.body, pass);
        let regroups = self.dialect == Dialect::C && !self.plan.tree.reproducible;
        let multi_accumulator = vectorises && regroups && !has_few_points(pass) && self.sums_floats(pass);
        if multi_accumulator {
            self.braces(format!("if ({end} - {next} >= 2 * SPP_TOTALS)"), |this| {
                this.in_lanes(pass, &next, end)
            });
        } else if vectorises && (self.dialect == Dialect::C || !self.sums_floats(pass)) {
            // A device's compiler would also take it as leave to regroup floats.
            self.line("SPP_INDEPENDENT");
        }
        self.keeping(pass.along(), &pass.body, |this| {
            this.braces(format!("for (; {next} < {end}; {next} += {stride})"), |this| {
                if multi_accumulator || stays_scalar {
                    this.line("SPP_PLAIN_LOOP");
                }
                this.point(pass, &next);
            })
        });
    }

    fn point(&mut self, pass: &'a Pass, position: &str) {
        self.locate(pass, position);
        self.block(&pass.body, &[]);
        self.write_outputs(pass);
    }

    /// Defines the indices that change along a row.
    pub(super) fn locate(&mut self, pass: &Pass, position: &str) {
        self.define(pass.index, position);
        if let Some(across) = pass.used_axes().last() {
            let index = self.name(pass.index);
            self.define(across.index, format!("{index} - {index}_start"));
        }
    }

    /// Takes whole groups of points, each point of a group into a total of its own. The compiler may not regroup
    /// a sum of floats by itself, and this order is the same at every vector width.
    fn in_lanes(&mut self, pass: &'a Pass, next: &str, end: &str) {
        const EACH_LANE: &str = "for (long lane = 0; lane < SPP_TOTALS; lane++)";
        let plain = self.open(pass);
        for (sink, open) in pass.sinks.iter().zip(&plain) {
            let Some(operator) = sink.kind.operator() else { continue };
            let mut multi_accumulator = open.clone();
            for ((total, &result), &neutral) in
                multi_accumulator.state.iter_mut().zip(open.results).zip(&operator.neutral)
            {
                self.line(format!("{} {total}_lanes[SPP_TOTALS];", element_type(self.scalar(result))));
                *total += "_lanes[lane]";
                let neutral = self.atom(neutral);
                self.line(format!("{EACH_LANE} {total} = {neutral};"));
            }
            self.sinks.insert(sink.name, multi_accumulator);
        }
        self.braces(format!("for (; {next} <= {end} - SPP_TOTALS; {next} += SPP_TOTALS)"), |this| {
            this.line("SPP_ACROSS_LANES");
            this.braces(EACH_LANE, |this| this.point(pass, &format!("{next} + lane")));
        });
        for (sink, open) in pass.sinks.iter().zip(plain) {
            let multi_accumulator = self.sinks.insert(sink.name, open.clone());
            if let (Some(operator), Some(multi_accumulator)) = (sink.kind.operator(), multi_accumulator) {
                self.braces(EACH_LANE, |this| {
                    this.combine(operator, &open.state, &multi_accumulator.state, &open.state)
                });
            }
        }
    }

    fn sums_floats(&self, pass: &Pass) -> bool {
        pass.sinks.iter().any(|sink| match &sink.kind {
            SinkKind::Reduce(operator) => operator.neutral.iter().any(|&atom| self.scalar(atom).is_float()),
            _ => false,
        })
    }

    /// Whether each statement in `block` has a vector form, and changes no memory but the point's own.
    fn suits_vectors(&self, block: &Block, pass: &Pass) -> bool {
        use Unary::{Abs, Ceil, Convert, Floor, IsFinite, Neg, Not, Sqrt};
        let interior = self.interior.as_ref().map(|(_, interior)| interior);
        block.stmts.iter().all(|stmt| match &stmt.op {
            _ if self.is_tiled(stmt) => true,
            Op::Unary(op, _) => matches!(op, Neg | Not | Abs | Sqrt | Floor | Ceil | IsFinite | Convert(_)),
            Op::Binary(op, ..) => !matches!(op, Binary::Pow | Binary::Atan2),
            Op::Select(..) | Op::Opaque(_) | Op::Load { .. } => true,
            Op::If { condition, then, otherwise } => {
                let outcome = interior.and_then(|interior| interior.outcome(*condition));
                stmt.results.iter().all(|&result| !self.vars.ty(result).is_column())
                    && (outcome == Some(false) || self.suits_vectors(then, pass))
                    && (outcome == Some(true) || self.suits_vectors(otherwise, pass))
            }
            Op::Pass(inner) => self.already_folded(inner).is_some(),
            Op::Put { sink, .. } => pass.sinks.iter().any(|own| own.name == *sink),
            _ => interior.is_some_and(|interior| interior.passes(stmt)),
        })
    }
}

fn has_few_points(pass: &Pass) -> bool {
    pass.used_axes().last().map_or(pass.size, |axis| axis.extent).as_int().is_some_and(|count| count <= FEW)
}
