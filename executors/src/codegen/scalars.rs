//! Scalar types, literals and arithmetic as text. No expression traps, whatever its operands.

use scl_lang::ir::{Atom, Intrinsic, Op};
use scl_lang::scalar::{Binary, Scalar, Unary};
use scl_lang::types::ScalarType;
use spp_placement::kernel::vector_function;

use super::emitter::{Dialect, Emitter};

pub(super) fn scalar_type(ty: ScalarType) -> &'static str {
    match ty {
        ScalarType::Int => "long",
        ScalarType::F64 => "double",
        ScalarType::F32 => "float",
        ScalarType::Bool => "bool",
    }
}

/// How a scalar is stored in a column.
pub(super) fn element_type(ty: ScalarType) -> &'static str {
    if ty == ScalarType::Bool { "uchar" } else { scalar_type(ty) }
}

/// Exact: Rust prints the shortest digits that read back as the same float.
pub(super) fn literal(value: Scalar) -> String {
    let text = match value {
        Scalar::Int(i64::MIN) => "LONG_MIN".into(),
        Scalar::Int(int) => format!("{int}L"),
        Scalar::Bool(truth) => truth.to_string(),
        _ if !value.to_f64().is_finite() => {
            let sign = if value.to_f64() < 0.0 { "-" } else { "" };
            let name = if value.to_f64().is_nan() { "NAN" } else { "INFINITY" };
            format!("{sign}({}){name}", scalar_type(value.ty()))
        }
        Scalar::F64(float) => format!("{float:?}"),
        Scalar::F32(float) => format!("{float:?}f"),
    };
    if text.starts_with('-') { format!("({text})") } else { text }
}

/// The word that [`Scalar::to_bits`] gives.
pub(super) fn to_bits(ty: ScalarType, value: &str) -> String {
    if ty.is_float() { format!("spp_bits_of_{ty}({value})") } else { format!("(ulong){value}") }
}

pub(super) fn from_bits(ty: ScalarType, word: &str) -> String {
    match ty {
        ScalarType::Int => format!("(long){word}"),
        ScalarType::Bool => format!("(bool)(uchar){word}"),
        _ => format!("spp_{ty}_of_bits({word})"),
    }
}

impl Emitter<'_> {
    /// Arithmetic or a load, given the text of each operand, which binds more tightly than any operator.
    pub(super) fn expression(&mut self, op: &Op, texts: &[String]) -> String {
        let ty = self.scalar(op.operands()[0]);
        if let Some(call) = self.vector_call(op, scalar_type(ty), texts) {
            return call;
        }
        match (op, texts) {
            (Op::Unary(op, _), [a]) => self.unary(*op, ty, a),
            (Op::Binary(op @ (Binary::Div | Binary::Rem), _, by), [a, b])
                if by.as_int().is_some_and(|by| by != 0 && by != -1) =>
            {
                format!("{a} {} {b}", if *op == Binary::Div { "/" } else { "%" })
            }
            (Op::Binary(op, ..), [a, b]) => self.arithmetic(*op, ty, a, b),
            (Op::Select(..), [condition, a, b]) => format!("{condition} ? {a} : {b}"),
            (Op::Intrinsic(Intrinsic::Usually, args), [a, usual])
                if matches!(args[1], Atom::Const(Scalar::Bool(_))) =>
            {
                format!("SPP_USUALLY({a}, {usual})")
            }
            (Op::Opaque(_) | Op::Intrinsic(Intrinsic::Usually, _), [a, ..]) => a.clone(),
            (Op::Intrinsic(Intrinsic::MulAdd, _), [a, b, c]) => format!("SPP_FMA({a}, {b}, {c})"),
            (Op::Intrinsic(Intrinsic::MulSub, _), [a, b, c]) => format!("SPP_FMA({a}, {b}, -({c}))"),
            (Op::Intrinsic(Intrinsic::SubMul, _), [a, b, c]) => format!("SPP_FMA(-({a}), {b}, {c})"),
            (Op::Load { column, .. }, [_, index]) => self.element(*column, index),
            (Op::Intrinsic(Intrinsic::LoadIf, args), [_, index, condition]) => {
                format!(
                    "{condition} ? {} : 0",
                    self.element(args[0].var().expect("bug in spp: no column"), index)
                )
            }
            _ => unreachable!("bug in spp: {op:?} is not an expression"),
        }
    }

    /// A call of a function for vectors, on operands of the C type `whole`, if `op` is to make one.
    pub(super) fn vector_call(&self, op: &Op, whole: &str, texts: &[String]) -> Option<String> {
        let name = vector_function(op).filter(|_| self.kernel.is_some_and(|own| own.has_vector_functions))?;
        let (ty, count) = (Some(self.scalar(op.operands()[0])).filter(|ty| ty.is_float())?, texts.len());
        if self.dialect == Dialect::OpenCl {
            // A scalar goes through the vector code too, so that an element has the same bits wherever it falls.
            let is_scalar = whole == scalar_type(ty);
            let widened =
                |text: &String| if is_scalar { format!("({whole}4)({text})") } else { text.clone() };
            let operands: Vec<String> = texts.iter().map(widened).collect();
            return Some(format!("{name}({}){}", operands.join(", "), if is_scalar { ".s0" } else { "" }));
        }
        Some(format!(
            "SPP_FUNCTION({whole}, {}, {name}, {count}, {}, {})",
            scalar_type(ty),
            texts[0],
            texts[count - 1]
        ))
    }

    fn unary(&self, op: Unary, ty: ScalarType, a: &str) -> String {
        let function = match op {
            Unary::Neg if ty == ScalarType::Int => return self.arithmetic(Binary::Sub, ty, "0", a),
            Unary::Abs if ty == ScalarType::Int => return format!("spp_abs({a})"),
            Unary::Neg => return format!("-{a}"),
            Unary::Not => return format!("!{a}"),
            Unary::Convert(ScalarType::F64) if ty == ScalarType::Int && self.dialect == Dialect::OpenCl => {
                return format!("spp_double_of({a})");
            }
            Unary::Convert(ScalarType::F64) if self.sums_by_macro => "SPP_WIDEN",
            Unary::Convert(_) if self.sums_by_macro && ty == ScalarType::F64 => "SPP_NARROW",
            Unary::Convert(to) => return format!("({}){a}", scalar_type(to)),
            Unary::IsFinite if !ty.is_float() => return "true".into(),
            Unary::IsFinite => return format!("{}({a}) < INFINITY", self.math("fabs", ty)),
            Unary::Sqrt if self.widens(ty) => return format!("(float)sqrt(SPP_EXACT({a}))"),
            Unary::Abs => "fabs",
            Unary::Sqrt => "sqrt",
            Unary::Exp => "exp",
            Unary::Ln => "log",
            Unary::Log2 | Unary::Log10 if self.dialect == Dialect::OpenCl => {
                let name = if op == Unary::Log2 { "log2" } else { "log10" };
                return format!("spp_{name}_{}({a})", scalar_type(ty));
            }
            Unary::Log10 => "log10",
            Unary::Sin => "sin",
            Unary::Cos => "cos",
            Unary::Tan => "tan",
            Unary::Asin => "asin",
            Unary::Acos => "acos",
            Unary::Atan => "atan",
            Unary::Sinh => "sinh",
            Unary::Cosh => "cosh",
            Unary::Tanh => "tanh",
            Unary::Log2 => "log2",
            Unary::Log1p => "log1p",
            Unary::Expm1 => "expm1",
            Unary::Round if self.dialect == Dialect::C => "spp_round",
            Unary::Round => "round",
            Unary::Erf => "erf",
            Unary::Floor => "floor",
            Unary::Ceil => "ceil",
        };
        format!("{}({a})", self.math(function, ty))
    }

    /// `op` on two operands of type `ty`, which bind more tightly than any operator.
    pub(super) fn arithmetic(&self, op: Binary, ty: ScalarType, a: &str, b: &str) -> String {
        let infix = |symbol: &str| format!("{a} {symbol} {b}");
        let call = |function: &str| format!("{function}({a}, {b})");
        // C is compiled with -fwrapv, which OpenCL lacks.
        let wrapping = |symbol: &str| match (self.dialect, ty) {
            (Dialect::OpenCl, ScalarType::Int) => format!("SPP_WRAP({a}, {symbol}, {b})"),
            _ => infix(symbol),
        };

        match op {
            Binary::Add if self.sums_by_macro && ty == ScalarType::F64 => call("SPP_ADD"),
            Binary::Add => wrapping("+"),
            Binary::Sub => wrapping("-"),
            Binary::Mul => wrapping("*"),
            Binary::Div if self.widens(ty) => format!("(float)(SPP_EXACT({a}) / {b})"),
            Binary::Div if ty.is_float() => infix("/"),
            Binary::Div => call("spp_div"),
            Binary::Rem if ty.is_float() && self.dialect == Dialect::C => {
                format!("({})spp_fmod({a}, {b})", scalar_type(ty))
            }
            Binary::Rem if ty.is_float() => call("fmod"),
            Binary::Rem => call("spp_rem"),
            Binary::Pow if ty.is_float() && self.dialect == Dialect::OpenCl => {
                call(&format!("spp_pow_{}", scalar_type(ty)))
            }
            Binary::Pow if ty.is_float() => call(&self.math("pow", ty)),
            Binary::Pow => call("spp_pow"),
            Binary::Min if ty.is_float() => call(&format!("spp_min_{}", scalar_type(ty))),
            Binary::Max if ty.is_float() => call(&format!("spp_max_{}", scalar_type(ty))),
            Binary::Min => call("spp_min"),
            Binary::Max => call("spp_max"),
            Binary::Atan2 => call(&self.math("atan2", ty)),
            Binary::Hypot => call(&self.math("hypot", ty)),
            Binary::And => infix("&"),
            Binary::Or => infix("|"),
            Binary::Xor => infix("^"),
            Binary::Shl => call("spp_shl"),
            Binary::Shr => call("spp_shr"),
            Binary::Eq => infix("=="),
            Binary::Ne => infix("!="),
            Binary::Lt => infix("<"),
            Binary::Le => infix("<="),
            Binary::Random => call("spp_random"),
        }
    }

    /// Whether quotients and roots of this type go through `support/reproducible.cl`.
    pub(super) fn widens(&self, ty: ScalarType) -> bool {
        ty == ScalarType::F32 && self.dialect == Dialect::OpenCl && self.plan.tree.reproducible
    }

    /// OpenCL overloads its mathematical functions, where C has a name for each precision.
    fn math(&self, function: &str, ty: ScalarType) -> String {
        let single = self.dialect == Dialect::C && ty == ScalarType::F32;
        format!("{function}{}", if single { "f" } else { "" })
    }
}
