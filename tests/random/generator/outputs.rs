//! The top level of a program, and checksums that change when any element changes or moves.

use super::types::{Ty, commas};
use super::values::extent;
use super::{Generator, Variable};

impl Generator {
    pub fn top_level(&mut self) -> String {
        let mut lines = Vec::new();
        self.depth = 1;
        for ty in [Ty::Int.list(), self.array_type()] {
            lines.push(self.declaration(&ty));
        }
        for number in 0..self.between(6, 10) as usize {
            self.depth = 1;
            lines.extend(number.is_multiple_of(3).then(|| self.first_call(number / 3)).flatten());
            self.depth = self.pick(&[1, 2, 2, 2, 2]);
            lines.push(self.statement());
        }
        let variables = self.variables[self.lengths.len()..].to_vec();
        lines.extend(variables.iter().filter_map(|variable| self.output(variable)));
        let last = variables.last().expect("a program declares variables");
        lines.push(format!("output last = {};\n", last.name));
        lines.join("\n")
    }

    /// Some variables get none, which leaves the compiler free to fuse them away.
    fn output(&mut self, Variable { name, ty, .. }: &Variable) -> Option<String> {
        match self.below(10) {
            0..3 => None,
            3 => Some(format!("output {name};")),
            _ => Some(format!("output sum_of_{name} = {};", self.checksum(name, ty))),
        }
    }

    fn checksum(&mut self, value: &str, ty: &Ty) -> String {
        match ty {
            Ty::Int => value.to_owned(),
            Ty::F64 | Ty::F32 => format!("to_int({value} * 4.0)"),
            Ty::Bool => format!("(if {value} {{ 3 }} else {{ 1 }})"),
            Ty::Tuple(_) | Ty::Record(_) => {
                let fields =
                    ty.fields().into_iter().map(|(name, ty)| self.checksum(&format!("{value}.{name}"), ty));
                mix(fields)
            }
            Ty::Array(rank, element) => {
                let indices: Vec<_> = (0..*rank).map(|_| self.fresh("i")).collect();
                let (cell, factor) = (self.fresh("e"), 2 * self.between(1, 500));
                // The weights are odd, so that none of them wipes out a difference when the product wraps.
                let term = format!(
                    "({factor} * {} + 1) * {}",
                    mix(indices.iter().cloned()),
                    self.checksum(&cell, element)
                );
                let total = format!("sum(imap({value}, |{}, {cell}| {term}))", commas(&indices));
                mix((0..*rank).map(|axis| extent(value, *rank, axis)).chain([total]))
            }
        }
    }
}

fn mix(terms: impl Iterator<Item = String>) -> String {
    terms.reduce(|mixed, term| format!("({mixed} * 1000003 + {term})")).unwrap_or_default()
}
