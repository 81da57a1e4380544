//! The types of generated values, and how they are drawn.

use std::fmt;

use super::Generator;

/// A record's fields take these names, which are out of alphabetical order on purpose.
pub const FIELDS: [&str; 3] = ["w", "a", "m"];
const MOST_NESTING: usize = 3;

#[derive(Clone, PartialEq)]
pub enum Ty {
    Int,
    F64,
    F32,
    Bool,
    Tuple(Vec<Ty>),
    Record(Vec<Ty>),
    /// A grid, unless its rank is 1.
    Array(usize, Box<Ty>),
}

impl Ty {
    pub fn list(&self) -> Ty {
        self.array(1)
    }

    pub fn array(&self, rank: usize) -> Ty {
        Ty::Array(rank, Box::new(self.clone()))
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Ty::Int | Ty::F64 | Ty::F32)
    }

    /// Each field with the name that reads it.
    pub fn fields(&self) -> Vec<(String, &Ty)> {
        match self {
            Ty::Tuple(fields) => fields.iter().enumerate().map(|(k, ty)| (k.to_string(), ty)).collect(),
            Ty::Record(fields) => FIELDS.iter().map(|name| name.to_string()).zip(fields).collect(),
            _ => Vec::new(),
        }
    }

    /// How many levels of arrays it has.
    pub fn nesting(&self) -> usize {
        match self {
            Ty::Array(_, element) => 1 + element.nesting(),
            _ => self.fields().iter().map(|(_, ty)| ty.nesting()).max().unwrap_or(0),
        }
    }

    pub fn can_nest(&self) -> bool {
        self.nesting() < MOST_NESTING
    }

    /// Whether it is `part`, or has a field or element that holds one.
    pub fn holds(&self, part: &Ty) -> bool {
        match self {
            _ if self == part => true,
            Ty::Array(_, element) => element.holds(part),
            _ => self.fields().iter().any(|(_, ty)| ty.holds(part)),
        }
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Ty::Int => f.write_str("int"),
            Ty::F64 => f.write_str("f64"),
            Ty::F32 => f.write_str("f32"),
            Ty::Bool => f.write_str("bool"),
            Ty::Tuple(fields) => write!(f, "({})", commas(fields)),
            Ty::Record(_) => {
                write!(f, "{{ {} }}", commas(self.fields().iter().map(|(name, ty)| format!("{name}: {ty}"))))
            }
            Ty::Array(1, element) => write!(f, "[{element}]"),
            Ty::Array(rank, element) => write!(f, "grid{rank}<{element}>"),
        }
    }
}

pub fn commas(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl Generator {
    /// Often the type of a variable, so that values flow into each other.
    pub fn any_type(&mut self) -> Ty {
        match self.below(10) {
            0..3 => self.pick_recent(&self.variables.clone()).map_or(Ty::Int, |variable| variable.ty),
            3..5 => self.new_type(1),
            _ => self.array_type(),
        }
    }

    pub fn array_type(&mut self) -> Ty {
        let rank = self.pick(&[1, 1, 1, 1, 1, 1, 1, 2, 2, 3]);
        let nesting = if rank == 1 { self.below(MOST_NESTING) } else { self.below(6) / 5 };
        self.new_type(nesting).array(rank)
    }

    /// The element type of an array to compute from: usually that of one in scope.
    pub fn source_element(&mut self, rank: usize) -> Ty {
        let elements = self.variables.iter().filter_map(|variable| match &variable.ty {
            Ty::Array(own, element) if *own == rank => Some(Ty::clone(element)),
            _ => None,
        });
        let known = self.pick_recent(&elements.collect::<Vec<_>>());
        known.filter(|_| self.chance(85)).unwrap_or_else(|| self.new_type(0))
    }

    /// With at most `nesting` levels of arrays.
    pub fn new_type(&mut self, nesting: usize) -> Ty {
        match self.below(20) {
            0..2 => Ty::Tuple(self.field_types(nesting)),
            2..4 => Ty::Record(self.field_types(nesting)),
            4..11 if nesting > 0 => self.new_type(nesting - 1).list(),
            11 if nesting > 0 => self.scalar_type().array(2),
            _ => self.scalar_type(),
        }
    }

    fn scalar_type(&mut self) -> Ty {
        self.pick(&[Ty::Int, Ty::Int, Ty::Int, Ty::Int, Ty::F64, Ty::F64, Ty::F32, Ty::Bool])
    }

    fn field_types(&mut self, nesting: usize) -> Vec<Ty> {
        let count = self.pick(&[2, 2, 2, 3]);
        (0..count)
            .map(|_| if self.chance(20) { self.new_type(nesting) } else { self.scalar_type() })
            .collect()
    }
}
