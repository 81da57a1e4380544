//! A vector loop, in the explicit types of `support/vectors.h`.
//!
//! A value that is the same in all lanes stays a scalar, and so does one with a constant slope, which holds that of the
//! first lane. Any other is a vector, or several side by side.

use scl_lang::ir::{Atom, Block, Intrinsic, Loop, Op, Stmt, Var};
use scl_lang::scalar::{Binary, Unary};
use scl_lang::types::ScalarType;
use spp_placement::kernel::{Slope, is_per_lane, masked_store};

use super::emitter::{Dialect, Emitter};
use super::scalars::{element_type, literal, scalar_type};

struct Lanes<'e, 'a> {
    out: &'e mut Emitter<'a>,
    lanes: usize,
    vectors: usize,
}

impl<'a> Emitter<'a> {
    /// Each lane has totals of its own, which are combined in pairs at the end.
    pub(super) fn vector_loop(&mut self, repeat: &'a Loop, lanes: usize, vectors: usize) {
        let mut sinks = Vec::new();
        repeat.body.walk(&mut |stmt| match stmt.op {
            Op::Put { sink, .. } if !sinks.contains(&sink) => sinks.push(sink),
            _ => {}
        });
        let totals: Vec<_> = sinks.into_iter().flat_map(|sink| self.components(sink)).collect();
        self.braces("", |out| {
            let mut own = Lanes { out, lanes, vectors };
            totals.iter().for_each(|&(total, _, neutral)| own.define(total, |own, k| own.vector(neutral, k)));
            let head = own.out.loop_head(repeat);
            own.braces(head, |own| own.block(&repeat.body));
            totals.iter().for_each(|&(total, op, _)| own.join_lanes(total, op));
        });
    }

    /// Each total of a sink, with its operation and its neutral element.
    fn components(&self, sink: Var) -> Vec<(Var, Binary, Atom)> {
        let (operator, totals) = self.sinks[&sink];
        let ops =
            operator.components().expect("bug in spp: lanes put into a sink that needs its values in order");
        totals
            .iter()
            .zip(ops)
            .zip(&operator.neutral)
            .map(|((&total, op), &neutral)| (total, op, neutral))
            .collect()
    }
}

impl<'a> Lanes<'_, 'a> {
    fn block(&mut self, block: &'a Block) {
        block.stmts.iter().for_each(|stmt| self.stmt(stmt));
    }

    fn stmt(&mut self, stmt: &'a Stmt) {
        let (vars, operands) = (self.out.vars, stmt.op.operands());
        let is_per_lane = is_per_lane(&stmt.op, vars, |atom| self.slope(atom));
        match &stmt.op {
            op @ &Op::If { condition, .. } if self.slope(condition) != Slope::FIXED => {
                self.store_if(condition, masked_store(op).expect("bug in spp: the lanes of a vector part"))
            }
            Op::If { condition, then, otherwise } => {
                self.declare(&stmt.results);
                for (head, arm) in
                    [(format!("if ({})", self.out.atom(*condition)), then), ("else".into(), otherwise)]
                {
                    self.braces(head, |this| {
                        this.block(arm);
                        this.assign(&stmt.results, &arm.yields);
                    });
                }
            }
            Op::Loop(repeat) => {
                self.declare(&stmt.results);
                self.assign(&stmt.results, &repeat.inits);
                let [enter, again] = [repeat.enter, repeat.body.yields[0]]
                    .map(|own| Some(own).filter(|&own| own != Atom::bool(true)));
                let enter = enter.map(|enter| self.in_any_lane(enter));
                let head = self.out.loop_head_if(repeat, enter);
                self.braces(head, |this| {
                    this.out.heed(repeat);
                    this.declare(&repeat.params);
                    this.assign(
                        &repeat.params,
                        &stmt.results.iter().map(|&var| var.into()).collect::<Vec<_>>(),
                    );
                    this.block(&repeat.body);
                    this.assign(&stmt.results, &repeat.body.yields[1..]);
                    if let Some(again) = again.map(|again| this.in_any_lane(again)) {
                        this.out.line(format!("if (!{again}) break;"));
                    }
                });
            }
            op if op.is_check() && operands.iter().all(|&atom| self.slope(atom) == Slope::FIXED) => {
                self.out.stmt(stmt)
            }
            op if op.is_check() => self.check(stmt),
            Op::Put { sink, values } => {
                for ((total, op, _), &value) in self.out.components(*sink).into_iter().zip(values) {
                    for k in 0..self.vectors {
                        let (place, value) = (self.name(total, k), self.vector(value, k));
                        self.out.line(format!(
                            "{place} = {};",
                            self.binary(op, self.out.scalar(total), &place, &value)
                        ));
                    }
                }
            }
            &Op::Poke { column, index, value } if is_per_lane => {
                for at in 0..self.lanes * self.vectors {
                    let [index, value] = [index, value].map(|atom| self.lane(atom, at));
                    self.out.poke(column, &index, &value);
                }
            }
            &Op::Poke { column, index, value } => {
                let ty = self.out.scalar(column);
                for k in 0..self.vectors {
                    let mut vector = match self.slope(index) {
                        Slope::By(1) => self.vector(value, k),
                        _ => {
                            self.of_lanes(ty, |this, lane| this.lane(value, (k + 1) * this.lanes - 1 - lane))
                        }
                    };
                    if ty == ScalarType::Bool {
                        vector = format!("SPP_CONVERT(uchar{}, -({vector}))", self.lanes);
                    }
                    let place = self.place(column, index, k);
                    self.out.line(format!("SPP_SAVE({place}, {vector});"));
                }
            }
            _ if !self.is_vector(stmt.results[0]) => self.out.stmt(stmt),
            Op::Binary(Binary::Random, seed, index) => {
                for k in 0..self.vectors {
                    let [seed, index] = [seed, index].map(|&atom| self.vector(atom, k));
                    let [seed, index] =
                        [seed, index].map(|own| format!("SPP_AS(ulong{}, {own})", self.lanes));
                    let name = self.name(stmt.results[0], k);
                    self.out.line(format!("ulong{} SPP_MIX({name}_bits, {seed}, {index});", self.lanes));
                }
                let (lanes, result) = (self.lanes, stmt.results[0]);
                self.define(result, |this, k| {
                    format!(
                        "SPP_DOUBLES_OF({lanes}, SPP_AS(long{lanes}, {}_bits)) * 0x1p-53",
                        this.name(result, k)
                    )
                });
            }
            op => self.define(stmt.results[0], |this, k| {
                let whole = (!is_per_lane).then(|| this.expression(op, k)).flatten();
                whole.unwrap_or_else(|| this.by_lanes(op, k))
            }),
        }
    }

    fn store_if(&mut self, condition: Atom, store: &Stmt) {
        let Some((column, index, value)) = store.op.stored() else { return };
        let ty = self.out.scalar(column);
        if self.slope(index) == Slope::By(1) && ty != ScalarType::Bool && self.out.dialect == Dialect::C {
            return (0..self.vectors).for_each(|k| {
                let [mask, value] = [condition, value].map(|atom| self.vector(atom, k));
                let (first, types) =
                    (self.lane(index, k * self.lanes), [ty, ScalarType::Bool].map(|own| self.ty(own)));
                let place = self.out.element(column, &first);
                self.out.line(format!("SPP_SAVE_IF({}, ({mask}), {place}, ({value}));", types.join(", ")));
            });
        }
        for at in 0..self.lanes * self.vectors {
            let [holds, index, value] = [condition, index, value].map(|atom| self.lane(atom, at));
            self.braces(format!("if ({holds})"), |this| this.out.poke(column, &index, &value));
        }
    }

    fn by_lanes(&mut self, op: &Op, k: usize) -> String {
        let ty =
            op.scalar_result(self.out.vars).expect("bug in spp: lanes compute something else than a scalar");
        self.of_lanes(ty, |this, lane| {
            let texts: Vec<_> =
                op.operands().iter().map(|&atom| this.lane(atom, k * this.lanes + lane)).collect();
            this.out.expression(op, &texts)
        })
    }

    /// It tests all lanes at once, and only then looks for the first that fails.
    fn check(&mut self, stmt: &Stmt) {
        let operands = stmt.op.operands();
        let fails = self.any(|this, k| match stmt.op {
            Op::Check { holds, .. } => format!("~{}", this.vector(holds, k)),
            Op::Bounds { index, length } => {
                let [zero, index, length] = [Atom::int(0), index, length].map(|atom| this.vector(atom, k));
                let sides = [(Binary::Lt, &index, &zero), (Binary::Le, &length, &index)];
                sides.map(|(op, a, b)| this.binary(op, ScalarType::Int, a, b)).join(" | ")
            }
            _ => {
                let [a, b] = [0, 1].map(|side| this.vector(operands[side], k));
                this.binary(Binary::Ne, ScalarType::Int, &a, &b)
            }
        });
        self.braces(format!("if (SPP_USUALLY({fails}, false))"), |this| {
            for at in 0..this.lanes * this.vectors {
                let texts: Vec<_> = operands.iter().map(|&atom| this.lane(atom, at)).collect();
                this.out.check(stmt, &texts);
            }
        });
    }

    fn in_any_lane(&mut self, condition: Atom) -> String {
        self.any(|this, k| this.vector(condition, k))
    }

    fn any(&mut self, mut mask: impl FnMut(&mut Self, usize) -> String) -> String {
        let masks: Vec<_> = (0..self.vectors).map(|k| mask(self, k)).collect();
        format!("SPP_ANY({}, {})", self.ty(ScalarType::Bool), masks.join(" | "))
    }

    /// `None` for a function that C has only for scalars. Its compilers make one instruction of those for all lanes.
    fn expression(&mut self, op: &Op, k: usize) -> Option<String> {
        if let &Op::Load { column, index } = op {
            return Some(self.load(column, index, k));
        }
        if let Some((column, index)) = op.loaded() {
            let (mask, first) = (self.vector(op.operands()[2], k), self.lane(index, k * self.lanes));
            if self.out.scalar(column) == ScalarType::Bool {
                // No instruction loads bytes under such a mask. Within the column, it does no harm to read them all.
                let is_whole = self.out.dialect == Dialect::C && !self.out.kernel().private.contains(&column);
                return is_whole.then(|| {
                    let (name, lanes) = (self.out.name(column), self.lanes);
                    let (all, some) = (self.load(column, index, k), self.by_lanes(op, k));
                    format!("{first} >= 0 && {first} <= {name}.length - {lanes} ? {all} & {mask} : {some}")
                });
            }
            let (own, place) = (self.ty(self.out.scalar(column)), self.out.element(column, &first));
            return Some(format!("SPP_LOAD_IF({own}, {mask}, {place}, {})", self.by_lanes(op, k)));
        }
        let (operands, is_device) = (op.operands(), self.out.dialect == Dialect::OpenCl);
        let (ty, texts) = (
            self.out.scalar(operands[0]),
            operands.iter().map(|&atom| self.vector(atom, k)).collect::<Vec<_>>(),
        );
        let (a, own, bits) = (&texts[0], self.ty(ty), self.bits(ty));
        let enclosed: Vec<_> = texts.iter().map(|text| format!("({text})")).collect();
        if let Some(call) = self.out.vector_call(op, &own, &enclosed) {
            return Some(call);
        }
        let magnitude = format!(
            "SPP_ABS({own}, {bits}, {a}, {})",
            if ty == ScalarType::F32 { "0x7fffffff" } else { "LONG_MAX" }
        );
        let zero = format!("SPP_SPLAT({own}, 0L)");
        Some(match *op {
            Op::Unary(Unary::Sqrt, _) | Op::Binary(Binary::Div, ..) if self.out.widens(ty) => return None,
            Op::Unary(Unary::Sqrt | Unary::Floor | Unary::Ceil | Unary::Round, _) if !is_device => {
                return None;
            }
            Op::Unary(Unary::IsFinite, _) if !ty.is_float() => return None,
            Op::Unary(Unary::IsFinite, _) => self.binary(
                Binary::Lt,
                ty,
                &magnitude,
                &format!("SPP_SPLAT({own}, ({})INFINITY)", scalar_type(ty)),
            ),
            Op::Unary(Unary::Convert(ScalarType::F64), _) if !is_device && own == "float8" => {
                format!("SPP_WIDEN_EIGHT({a})")
            }
            Op::Unary(Unary::Convert(ScalarType::F64), _) if !is_device && own == "float4" => {
                format!("SPP_WIDEN_FOUR({a})")
            }
            Op::Unary(Unary::Convert(ScalarType::F64), _) if ty == ScalarType::Int => {
                format!("SPP_DOUBLES_OF({}, {a})", self.lanes)
            }
            Op::Unary(Unary::Convert(to), _) => format!("SPP_CONVERT({}, {a})", self.ty(to)),
            Op::Unary(Unary::Not, _) => format!("~{a}"),
            Op::Unary(Unary::Neg, _) if !ty.is_float() => self.binary(Binary::Sub, ty, &zero, a),
            Op::Unary(Unary::Abs, _) if !ty.is_float() => {
                self.binary(Binary::Max, ty, a, &self.binary(Binary::Sub, ty, &zero, a))
            }
            Op::Unary(Unary::Abs, _) => magnitude,
            Op::Binary(op, ..) => self.binary(op, ty, a, &texts[1]),
            Op::Intrinsic(Intrinsic::Usually, _) => a.clone(),
            Op::Intrinsic(Intrinsic::MulAdd, _) => format!("{a} * {} + {}", texts[1], texts[2]),
            Op::Intrinsic(Intrinsic::MulSub, _) => format!("{a} * {} - {}", texts[1], texts[2]),
            Op::Intrinsic(Intrinsic::SubMul, _) => format!("{} - {a} * {}", texts[2], texts[1]),
            Op::Select(_, chosen, _) => {
                let ty = self.out.scalar(chosen);
                self.select(ty, &resized(a, &bits, &self.bits(ty)), &texts[1], &texts[2])
            }
            _ => self.out.expression(op, &texts),
        })
    }

    fn load(&mut self, column: Var, index: Atom, k: usize) -> String {
        let ty = self.out.scalar(column);
        if ty == ScalarType::Bool {
            // GCC widens these in one instruction, but not a vector of them.
            let own = self.ty(ty);
            let bytes = self.listed(&own, |this, lane| {
                let index = this.lane(index, k * this.lanes + lane);
                this.out.element(column, &index)
            });
            return format!("SPP_AS({own}, {bytes} != 0)");
        }
        let vector = format!("SPP_LOAD({})", self.place(column, index, k));
        if self.slope(index) == Slope::By(1) {
            return vector;
        }
        self.of_lanes(ty, |this, lane| this.component(&vector, ty, this.lanes - 1 - lane))
    }

    fn binary(&self, op: Binary, ty: ScalarType, a: &str, b: &str) -> String {
        let (own, bits, unsigned) = (self.ty(ty), self.bits(ty), format!("ulong{}", self.lanes));
        let test = |a: &str, symbol: &str, b: &str| format!("SPP_AS({bits}, {a} {symbol} {b})");
        let compare = |symbol: &str| resized(&test(a, symbol, b), &bits, &self.ty(ScalarType::Bool));
        let wrapping = |symbol: &str, b: &str| {
            format!("SPP_AS({own}, SPP_AS({unsigned}, {a}) {symbol} SPP_AS({unsigned}, {b}))")
        };
        match op {
            Binary::Add if !ty.is_float() => wrapping("+", b),
            Binary::Sub if !ty.is_float() => wrapping("-", b),
            Binary::Mul if !ty.is_float() => wrapping("*", b),
            Binary::Shl => wrapping("<<", &format!("({b} & 63L)")),
            Binary::Shr => format!("{a} >> ({b} & 63L)"),
            Binary::Div => format!("{a} / {b}"),
            Binary::Rem => format!("{a} % {b}"),
            Binary::Eq => compare("=="),
            Binary::Ne => compare("!="),
            Binary::Lt => compare("<"),
            Binary::Le => compare("<="),
            // A NaN wins, and of equals the first.
            Binary::Min | Binary::Max => {
                let best = self.select(ty, &test(b, if op == Binary::Min { "<" } else { ">" }, a), b, a);
                if ty.is_float() { self.select(ty, &test(b, "!=", b), b, &best) } else { best }
            }
            Binary::Add => format!("{a} + {b}"),
            _ => self.out.arithmetic(op, ty, a, b),
        }
    }

    fn select(&self, ty: ScalarType, mask: &str, a: &str, b: &str) -> String {
        format!("SPP_SELECT({}, {}, {mask}, {a}, {b})", self.ty(ty), self.bits(ty))
    }

    fn join_lanes(&mut self, total: Var, op: Binary) {
        let (ty, first) = (self.out.scalar(total), self.name(total, 0));
        for k in 1..self.vectors {
            let other = self.name(total, k);
            self.out.line(format!("{first} = {};", self.binary(op, ty, &first, &other)));
        }
        let mut half = Lanes { out: self.out, lanes: self.lanes, vectors: 1 };
        let mut rest = first.clone();
        while half.lanes > 2 && ty != ScalarType::Bool {
            half.lanes /= 2;
            let (own, name) = (half.ty(ty), format!("{first}_{}", half.lanes));
            let [low, high] = ["LOW", "HIGH"].map(|side| format!("SPP_{side}({own}, {rest})"));
            half.out.line(format!("{own} {name} = {};", half.binary(op, ty, &low, &high)));
            rest = name;
        }
        let join = |a: String, b: String| format!("({})", half.out.arithmetic(op, ty, &a, &b));
        let joined =
            (0..half.lanes).map(|lane| half.component(&rest, ty, lane)).reduce(join).unwrap_or_default();
        let name = self.out.name(total);
        self.out.line(format!("{name} = {};", self.out.arithmetic(op, ty, &name, &joined)));
    }

    fn slope(&self, atom: impl Into<Atom>) -> Slope {
        atom.into().var().and_then(|var| self.out.kernel().slopes.get(&var).copied()).unwrap_or(Slope::FIXED)
    }

    fn is_vector(&self, atom: impl Into<Atom>) -> bool {
        !matches!(self.slope(atom), Slope::By(_))
    }

    /// Vector number `k` of any value.
    fn vector(&mut self, atom: Atom, k: usize) -> String {
        let (ty, text) = (self.out.scalar(atom), self.out.atom(atom));
        let own = self.ty(ty);
        match (self.slope(atom), atom) {
            (Slope::By(0), _) if ty == ScalarType::Bool => {
                format!("SPP_SPLAT({own}, -({}){text})", self.element(ty))
            }
            (Slope::By(0), _) | (_, Atom::Const(_)) => format!("SPP_SPLAT({own}, {text})"),
            (Slope::By(step), _) => {
                let ramp = self.of_lanes(ty, |this, lane| offset(step, k * this.lanes + lane));
                self.binary(Binary::Add, ty, &format!("SPP_SPLAT({own}, {text})"), &ramp)
            }
            (_, Atom::Var(var)) => self.name(var, k),
        }
    }

    /// The scalar that any value has on one of the trips.
    fn lane(&mut self, atom: Atom, at: usize) -> String {
        let (ty, text) = (self.out.scalar(atom), self.out.atom(atom));
        match (self.slope(atom), atom) {
            (Slope::By(0), _) | (_, Atom::Const(_)) => text,
            (Slope::By(step), _) => {
                format!("({})", self.out.arithmetic(Binary::Add, ty, &text, &offset(step, at)))
            }
            (_, Atom::Var(var)) => {
                let vector = self.name(var, at / self.lanes);
                self.component(&vector, ty, at % self.lanes)
            }
        }
    }

    fn component(&self, vector: &str, ty: ScalarType, lane: usize) -> String {
        let own = if self.out.dialect == Dialect::C {
            format!("{vector}[{lane}]")
        } else {
            format!("{vector}.s{lane:x}")
        };
        if ty == ScalarType::Bool { format!("({own} != 0)") } else { own }
    }

    fn of_lanes(&mut self, ty: ScalarType, mut scalar: impl FnMut(&mut Self, usize) -> String) -> String {
        let element = self.element(ty);
        self.listed(&self.ty(ty), |this, lane| match scalar(this, lane) {
            truth if ty == ScalarType::Bool => format!("-({element})(bool)({truth})"),
            number => number,
        })
    }

    fn listed(&mut self, ty: &str, mut each: impl FnMut(&mut Self, usize) -> String) -> String {
        let list = (0..self.lanes).map(|lane| each(self, lane)).collect::<Vec<_>>().join(", ");
        if self.out.dialect == Dialect::C {
            format!("(({ty}){{{list}}})")
        } else {
            format!("(({ty})({list}))")
        }
    }

    /// What `SPP_LOAD` and `SPP_SAVE` take for vector number `k` of consecutive elements.
    fn place(&mut self, column: Var, index: Atom, k: usize) -> String {
        let lowest = k * self.lanes + if self.slope(index) == Slope::By(1) { 0 } else { self.lanes - 1 };
        let first = if lowest == 0 { self.out.atom(index) } else { self.lane(index, lowest) };
        let (ty, lanes) = (element_type(self.out.scalar(column)), self.lanes);
        format!("{ty}{lanes}, {lanes}, {}", self.out.element(column, &first))
    }

    fn name(&mut self, var: Var, k: usize) -> String {
        format!("{}_{k}", self.out.name(var))
    }

    fn element(&self, ty: ScalarType) -> &'static str {
        match ty {
            ScalarType::Bool
                if usize::from(self.out.kernel().target.vector_bytes) / self.lanes == size_of::<i32>() =>
            {
                "int"
            }
            ScalarType::Bool => "long",
            _ => scalar_type(ty),
        }
    }

    fn ty(&self, ty: ScalarType) -> String {
        format!("{}{}", self.element(ty), self.lanes)
    }

    /// The vector of ints that has the same size.
    fn bits(&self, ty: ScalarType) -> String {
        format!("{}{}", if matches!(self.element(ty), "int" | "float") { "int" } else { "long" }, self.lanes)
    }

    fn define(&mut self, var: Var, mut value: impl FnMut(&mut Self, usize) -> String) {
        for k in 0..self.vectors {
            let (ty, name, value) = (self.ty(self.out.scalar(var)), self.name(var, k), value(self, k));
            self.out.line(format!("{ty} {name} = {value};"));
        }
    }

    fn declare(&mut self, vars: &[Var]) {
        for &var in vars {
            let (ty, names) =
                (self.out.scalar(var), (0..self.vectors).map(|k| self.name(var, k)).collect::<Vec<_>>());
            if self.is_vector(var) {
                self.out.line(format!("{} {};", self.ty(ty), names.join(", ")))
            } else {
                self.out.declare(&[var])
            }
        }
    }

    fn assign(&mut self, vars: &[Var], values: &[Atom]) {
        for (&var, &value) in vars.iter().zip(values) {
            let pairs = match self.is_vector(var) {
                true => (0..self.vectors).map(|k| (self.name(var, k), self.vector(value, k))).collect(),
                false => vec![(self.out.name(var), self.out.atom(value))],
            };
            pairs.into_iter().for_each(|(place, value)| self.out.line(format!("{place} = {value};")));
        }
    }

    fn braces(&mut self, head: String, inside: impl FnOnce(&mut Lanes<'_, 'a>)) {
        let (lanes, vectors) = (self.lanes, self.vectors);
        self.out.braces(head, |out| inside(&mut Lanes { out, lanes, vectors }));
    }
}

fn offset(step: i64, trips: usize) -> String {
    literal(scl_lang::scalar::Scalar::Int(step.wrapping_mul(trips as i64)))
}

/// A mask of one type as one of another.
fn resized(mask: &str, from: &str, to: &str) -> String {
    if from == to { mask.into() } else { format!("SPP_CONVERT({to}, {mask})") }
}
