//! Expressions that exist for every type: variables and their parts, conditionals, blocks and calls.

use super::types::{FIELDS, Ty, commas};
use super::{Generator, MOST_LEVELS, Variable};

impl Generator {
    /// An expression that is safe to put anywhere: whatever has an operator comes in parentheses.
    pub fn value(&mut self, ty: &Ty) -> String {
        if self.depth == 0 || self.level > MOST_LEVELS {
            return self.leaf(ty);
        }
        self.at_depth(self.depth - 1, |this| match this.below(30) {
            0..2 => format!(
                "(if {} {{ {} }} else {{ {} }})",
                this.value(&Ty::Bool),
                this.value(ty),
                this.value(ty)
            ),
            2 if this.depth > 0 => {
                this.sealed(|this| format!("({{ {} {} }})", this.statements(2), this.value(ty)))
            }
            3..6 => this.call(ty).unwrap_or_else(|| this.specific(ty)),
            6 if this.depth > 0 => {
                format!("twice({}, {})", this.function(std::slice::from_ref(ty), ty), this.value(ty))
            }
            _ => this.specific(ty),
        })
    }

    /// A variable or a part of one, if there is one that fits; otherwise a plain new value.
    pub fn leaf(&mut self, ty: &Ty) -> String {
        let holders = self.candidates(|other| other.holds(ty));
        let exact: Vec<_> = holders.iter().filter(|variable| variable.ty == *ty).cloned().collect();
        let options = if !exact.is_empty() && self.chance(55) { exact } else { holders };
        match self.pick_recent(&options).filter(|_| self.chance(90)) {
            Some(variable) => self.read(&variable, ty),
            None => self.plain(ty),
        }
    }

    /// An index that is often near a loop's counter, and may be out of range.
    pub fn index(&mut self) -> String {
        let base = self.int_variable();
        match self.below(5) {
            _ if self.lengths.contains(&base) => format!("({base} % {})", self.between(2, 6)),
            0 | 1 => base,
            2 | 3 => format!("({base} + {})", self.between(-2, 2)),
            _ => format!("({base} * {} % 23)", self.between(2, 7)),
        }
    }

    pub fn int_variable(&mut self) -> String {
        let ints = self.candidates(|ty| *ty == Ty::Int);
        self.pick_recent(&ints).map_or("1".into(), |variable| variable.name)
    }

    /// A condition, and subscripts of `array` that are in range when it holds.
    pub fn guarded_subscripts(&mut self, array: &str, rank: usize) -> (String, String) {
        let (guards, subscripts): (Vec<_>, Vec<_>) = (0..rank)
            .map(|axis| match (extent(array, rank, axis), self.index()) {
                (extent, index) if self.chance(50) => {
                    (format!("{extent} > 0"), format!("abs({index} % {extent})"))
                }
                (extent, index) => (format!("0 <= {index} && {index} < {extent}"), index),
            })
            .unzip();
        (guards.join(" && "), commas(subscripts))
    }

    /// The variables whose type fits. Usually only the innermost ones, so that a function uses its
    /// parameters.
    fn candidates(&mut self, fits: impl Fn(&Ty) -> bool) -> Vec<Variable> {
        let mut found: Vec<_> =
            self.variables.iter().filter(|variable| fits(&variable.ty)).cloned().collect();
        if let Some(innermost) = found.last().map(|variable| variable.level).filter(|_| self.chance(70)) {
            found.retain(|variable| variable.level == innermost);
        }
        found
    }

    fn specific(&mut self, ty: &Ty) -> String {
        match ty {
            Ty::Int => self.int(),
            Ty::F64 | Ty::F32 => self.float(ty),
            Ty::Bool => self.condition(),
            Ty::Tuple(fields) if self.chance(15) => {
                format!("partition({})", commas(fields.iter().map(|field| self.function(&[], field))))
            }
            Ty::Tuple(_) | Ty::Record(_) => self.composite(ty, Self::value),
            Ty::Array(1, element) => self.list(element),
            Ty::Array(rank, element) => self.grid(*rank, element),
        }
    }

    /// A loop sees only a few elements of an array from outside it, so that the work does not multiply.
    fn read(&mut self, variable: &Variable, ty: &Ty) -> String {
        let part = self.part(&variable.name, &variable.ty, ty);
        match ty {
            _ if variable.level == self.level || ty.nesting() == 0 => part,
            Ty::Array(1, _) if self.level == 1 && ty.nesting() == 1 && self.chance(25) => part,
            Ty::Array(1, _) => format!("window({part}, {})", self.index()),
            Ty::Array(2, _) => format!("corner({part})"),
            _ => self.plain(ty),
        }
    }

    fn part(&mut self, whole: &str, whole_ty: &Ty, ty: &Ty) -> String {
        match whole_ty {
            _ if whole_ty == ty => whole.to_owned(),
            Ty::Array(rank, element) => {
                let (guard, subscripts) = self.guarded_subscripts(whole, *rank);
                let cell = format!("{whole}[{subscripts}]");
                let part = match element.nesting() > ty.nesting() {
                    true => self.naming(cell, |this, cell| this.part(cell, element, ty)),
                    false => self.part(&cell, element, ty),
                };
                format!("(if {guard} {{ {part} }} else {{ {} }})", self.constant(ty))
            }
            _ => {
                let fields: Vec<_> =
                    whole_ty.fields().into_iter().filter(|(_, field)| field.holds(ty)).collect();
                let (name, field) = self.pick(&fields);
                self.part(&format!("{whole}.{name}"), field, ty)
            }
        }
    }

    /// A new value that varies with the ints in scope.
    fn plain(&mut self, ty: &Ty) -> String {
        let varied =
            format!("({} * {} % {})", self.int_variable(), self.between(1, 40), self.pick(&[5, 11, 29]));
        match ty {
            Ty::Int if self.chance(15) => self.constant(ty),
            Ty::Int => format!("({varied} - {})", self.below(6)),
            Ty::F64 => format!("({varied} * 0.25)"),
            Ty::F32 => format!("to_f32({varied})"),
            Ty::Bool => format!("({varied} < 3)"),
            Ty::Tuple(_) | Ty::Record(_) => self.composite(ty, Self::leaf),
            Ty::Array(rank, element) => {
                let shape = self.shape(*rank);
                format!(
                    "tabulate({shape}, {})",
                    self.function_with(&vec![Ty::Int; *rank], |this, _| this.plain(element))
                )
            }
        }
    }

    pub fn constant(&mut self, ty: &Ty) -> String {
        match ty {
            Ty::Int if self.chance(5) => {
                self.pick(&["INT_MAX", "INT_MIN", "4294967296", "9007199254740993"]).into()
            }
            Ty::Int => format!("({})", self.between(-9, 20)),
            Ty::F64 => format!("({:?})", self.between(-40, 40) as f64 / 4.0),
            Ty::F32 => format!("to_f32{}", self.constant(&Ty::F64)),
            Ty::Bool => self.chance(50).to_string(),
            Ty::Tuple(_) | Ty::Record(_) => self.composite(ty, Self::constant),
            Ty::Array(1, element) if self.chance(50) => format!("[{}]", self.constant(element)),
            Ty::Array(rank, element) => {
                format!("fill({}, {})", tuple(vec![self.below(3); *rank]), self.constant(element))
            }
        }
    }

    fn composite(&mut self, ty: &Ty, field: fn(&mut Self, &Ty) -> String) -> String {
        let values: Vec<_> = ty.fields().into_iter().map(|(_, ty)| field(self, ty)).collect();
        match ty {
            Ty::Record(_) => {
                format!(
                    "(#{{ {} }})",
                    commas(FIELDS.iter().zip(values).map(|(name, value)| format!("{name}: {value}")))
                )
            }
            _ => tuple(values),
        }
    }
}

/// With one item, just that item.
pub fn tuple(items: impl IntoIterator<Item = impl ToString>) -> String {
    format!("({})", commas(items))
}

pub fn extent(array: &str, rank: usize, axis: usize) -> String {
    if rank == 1 { format!("len({array})") } else { format!("shape({array}).{axis}") }
}
