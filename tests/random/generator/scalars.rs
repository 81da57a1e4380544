//! Expressions that give a scalar, among them the reductions.

use super::Generator;
use super::types::Ty;

/// Operators on ints, each after a start.
const INT_OPERATORS: [&str; 15] = [
    "0, add",
    "1, mul",
    "INT_MIN, max",
    "INT_MAX, min",
    "0, |a, b| a ^ b",
    // These do not commute.
    "0, |a, b| if b != 0 { b } else { a }",
    "0, |a, b| if a != 0 { a } else { b }",
    // The start is not neutral.
    "7, add",
    "2, |a, b| a + b + a * b",
    // These are not associative.
    "3, |t, x| t - x * x",
    "0, |k, x| if x % 3 == 0 { k + 1 } else { k }",
    "1, |h, x| 31 * h + x",
    "0, |t, x| min(t + x, 50)",
    "5, |t, x| x - t / 2",
    "0, |t, x| if t > 100 { x } else { t + x }",
];
/// Composes maps `x -> a x + b`, which depends on the position of every one.
pub const COMPOSE: &str = "(1, 0), |f, g| (f.0 * g.0, f.1 * g.0 + g.1)";
pub const TO_MAP: &str = "|x| (2 * x + 3, x)";

impl Generator {
    pub fn int(&mut self) -> String {
        let int = |this: &mut Self| this.value(&Ty::Int);
        match self.below(22) {
            0..6 => {
                format!("({} {} {})", int(self), self.pick(&["+", "+", "-", "*", "^", "&", "|"]), int(self))
            }
            6..8 => format!("({} {} {})", int(self), self.pick(&["/", "%"]), self.pick(&[2, 3, 7, 10, -4])),
            8 => {
                let divisor = int(self);
                self.naming(divisor, |this, d| {
                    format!("(if {d} != 0 {{ {} / {d} }} else {{ 1 }})", int(this))
                })
            }
            9 => format!("({} {} ({} & 7))", int(self), self.pick(&["<<", ">>", "**"]), int(self)),
            10 => format!("{}({}, {})", self.pick(&["min", "max"]), int(self), int(self)),
            11 => format!("({}({}))", self.pick(&["abs", "-"]), int(self)),
            12 => {
                let float = self.pick(&[Ty::F64, Ty::F32]);
                format!("to_int({} * 2.0)", self.value(&float))
            }
            13 => format!("to_int(100.0 * random({}, {}))", self.below(9), int(self)),
            14 => {
                let element = self.source_element(1);
                format!("len({})", self.value(&element.list()))
            }
            15..17 => format!("sum({})", self.reducible(&Ty::Int)),
            17..19 => format!("reduce({}, {})", self.reducible(&Ty::Int), self.int_operator()),
            19..21 => format!("reduce(map({}, {TO_MAP}), {COMPOSE}).1", self.reducible(&Ty::Int)),
            _ => {
                let (xs, form) = (self.value(&Ty::Int.list()), self.pick(&["argmin", "argmax"]));
                self.naming(xs, |_, xs| format!("(if len({xs}) > 0 {{ {form}({xs}) }} else {{ -1 }})"))
            }
        }
    }

    /// Whatever could grow is brought back below 32 by a remainder, which is exact.
    pub fn float(&mut self, ty: &Ty) -> String {
        let float = |this: &mut Self| this.value(ty);
        let convert = if *ty == Ty::F32 { "to_f32" } else { "to_float" };
        match self.below(12) {
            0..3 => format!("(({} {} {}) % 32.0)", float(self), self.pick(&["+", "-"]), float(self)),
            3 => format!("(({}({}) * {}) % 32.0)", self.pick(&["floor", "ceil"]), float(self), float(self)),
            4 => format!("(({} * ({} % 5)) % 32.0)", float(self), self.value(&Ty::Int)),
            5 => format!("{}({}, {})", self.pick(&["min", "max"]), float(self), float(self)),
            6 => format!("({}({}))", self.pick(&["abs", "-"]), float(self)),
            7 => format!("({convert}({} % 100) / 4.0)", self.value(&Ty::Int)),
            8 => format!("{convert}({})", self.value(if *ty == Ty::F32 { &Ty::F64 } else { &Ty::F32 })),
            9 => format!("max({}, maximum({}))", self.constant(ty), self.reducible(ty)),
            _ => format!("(sum({}) % 32.0)", self.reducible(ty)),
        }
    }

    pub fn condition(&mut self) -> String {
        match self.below(10) {
            0..4 => {
                let ty = self.pick(&[Ty::Int, Ty::Int, Ty::F64, Ty::F32]);
                let comparison = self.pick(&["<", "<=", ">", ">=", "==", "!="]);
                format!("({} {comparison} {})", self.value(&ty), self.value(&ty))
            }
            4..7 => format!("({} % {} == 0)", self.value(&Ty::Int), self.between(2, 4)),
            7 => format!(
                "({} {} !{})",
                self.value(&Ty::Bool),
                self.pick(&["&&", "||", "=="]),
                self.value(&Ty::Bool)
            ),
            _ => format!("{}({})", self.pick(&["any", "all"]), self.reducible(&Ty::Bool)),
        }
    }

    /// A start and its operator, as two arguments.
    pub fn int_operator(&mut self) -> &'static str {
        self.pick(&INT_OPERATORS)
    }

    fn reducible(&mut self, element: &Ty) -> String {
        let rank = self.pick(&[1, 1, 1, 1, 1, 2]);
        if self.chance(40) { self.mapped(rank, element) } else { self.value(&element.array(rank)) }
    }
}
