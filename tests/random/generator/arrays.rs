//! Expressions that give an array of rank 1.

use std::slice;

use super::Generator;
use super::scalars::{COMPOSE, TO_MAP};
use super::types::{Ty, commas};

impl Generator {
    pub fn list(&mut self, element: &Ty) -> String {
        match self.below(10) {
            0..3 => self.built(1, element),
            3..7 => self.rearranged(element),
            _ => self.special(element).unwrap_or_else(|| self.dealt(element)),
        }
    }

    /// The forms that work on an array of any elements.
    fn rearranged(&mut self, element: &Ty) -> String {
        let ty = element.list();
        let item = slice::from_ref(element);
        match self.below(13) {
            0..2 => format!("filter({}, {})", self.value(&ty), self.function(item, &Ty::Bool)),
            2 => format!("concat({}, {})", self.value(&ty), self.value(&ty)),
            3 => format!("concat([{}], {}, {})", self.value(element), self.value(&ty), self.constant(&ty)),
            4 => format!("rotate({}, {})", self.value(&ty), self.value(&Ty::Int)),
            5 => {
                let key = self.pick(&[Ty::Int, Ty::F64, Ty::Tuple(vec![Ty::Int, Ty::F32])]);
                format!("sort_by({}, {})", self.value(&ty), self.function(item, &key))
            }
            6..8 if ty.can_nest() => format!("clip(flatten({}), 211)", self.value(&ty.list())),
            8 => format!("flatten({})", self.value(&element.array(2))),
            9 => self.with_value(&ty, |this, xs| format!("gather({xs}, {})", this.indices_into(xs))),
            10 => self.with_value(&ty, |this, xs| format!("{xs}[{}]", this.range(&format!("len({xs})")))),
            11 => self.with_value(&element.array(2), |this, grid| {
                let (axis, line) = this.pick(&[(0, "k, .."), (1, ".., k")]);
                let (extent, index, other) =
                    (format!("shape({grid}).{axis}"), this.index(), this.constant(&ty));
                let view = format!("let k = abs({index} % {extent}); {grid}[{line}]");
                format!("(if {extent} > 0 {{ {view} }} else {{ {other} }})")
            }),
            _ => format!("[{}]", commas((0..self.between(1, 3)).map(|_| self.value(element)))),
        }
    }

    /// The forms that need a certain kind of element.
    fn special(&mut self, element: &Ty) -> Option<String> {
        let ty = element.list();
        Some(match (element, self.below(8)) {
            (Ty::Int, 0) => format!("scan({}, {})", self.value(&ty), self.int_operator()),
            (Ty::Int, 1) => format!("map(scan(map({}, {TO_MAP}), {COMPOSE}), |f| f.1)", self.value(&ty)),
            (Ty::Int, 2) => self.with_value(&ty, |this, xs| {
                format!("({xs} {} rotate({xs}, 1) * {})", this.pick(&["+", "-", "*"]), this.value(element))
            }),
            (Ty::Int, 3) => format!("(iota({}) - {})", self.length(), self.value(element)),
            (Ty::F64 | Ty::F32, 0..4) => {
                let zero = if *element == Ty::F32 { "to_f32(0.0)" } else { "0.0" };
                format!("map(scan({}, {zero}, add), |x| x % 32.0)", self.value(&ty))
            }
            (Ty::Bool, 0..4) => format!("scan({}, false, |a, b| a != b)", self.value(&ty)),
            (_, 4..6) if element.is_number() => self.scattered(element),
            (_, 6) if element.is_number() => format!("sort({})", self.value(&ty)),
            (Ty::Tuple(fields), 0..2) if fields.iter().all(Ty::is_number) => {
                format!("sort({})", self.value(&ty))
            }
            (Ty::Tuple(fields), 2..7) if fields.len() == 2 => self
                .with_value(&fields[0].list(), |this, xs| {
                    format!("zip({xs}, map({xs}, {}))", this.function(&fields[..1], &fields[1]))
                }),
            (Ty::Array(1, inner), 0..7) => self.nested(inner),
            (_, 7) if ty.can_nest() => {
                let empty = format!("fill(0, {})", self.constant(element));
                format!("reduce(clip({}, 13), {empty}, |a, b| concat(a, b))", self.value(&ty.list()))
            }
            _ => return None,
        })
    }

    /// An array of arrays of `inner`, from a flat one.
    fn nested(&mut self, inner: &Ty) -> String {
        let ty = inner.list();
        let rows = self.pick(&[1, 2, 3, 5, 13][..if self.level == 0 { 5 } else { 3 }]);
        match self.below(3) {
            0 => format!("split({}, {rows})", self.value(&ty)),
            1 => {
                let key = |this: &mut Self, _: &[String]| format!("abs({} % {rows})", this.value(&Ty::Int));
                format!(
                    "group_by({}, {rows}, {})",
                    self.value(&ty),
                    self.function_with(slice::from_ref(inner), key)
                )
            }
            _ => self.with_value(&ty, |this, xs| {
                format!("segment({xs}, uneven_lengths(len({xs}), {rows}, {}))", this.below(100))
            }),
        }
    }

    fn scattered(&mut self, element: &Ty) -> String {
        let on_ints = self.int_operator().split_once(", ").map_or("add", |(_, op)| op);
        let op = if *element == Ty::Int { on_ints } else { self.pick(&["max", "min", "|old, new| new"]) };
        self.with_value(&element.list(), |this, xs| {
            let indices = this.indices_into(xs);
            this.naming(indices, |this, indices| {
                let values = this.function(&[Ty::Int, Ty::Int], element);
                format!("scatter({xs}, {indices}, imap({indices}, {values}), {op})")
            })
        })
    }

    /// The task forms that equal a map.
    fn dealt(&mut self, element: &Ty) -> String {
        let source = [self.source_element(1)];
        let items = self.value(&source[0].list());
        match self.below(5) {
            4 => self.naming(items, |this, xs| this.in_spmd(xs, &source, element)),
            0 => format!("teamsplit({items}, {})", self.function(&source, element)),
            1 => {
                let middle = [self.new_type(1)];
                let first = self.function(&source, &middle[0]);
                let first = if self.chance(50) { format!("farm({first})") } else { first };
                format!("pipe({items}, {first}, {})", self.function(&middle, element))
            }
            _ => format!("farm({items}, {})", self.function(&source, element)),
        }
    }

    /// A map over `xs` by the workers of an `spmd`, which gives the same for any number of them.
    fn in_spmd(&mut self, xs: &str, source: &[Ty], element: &Ty) -> String {
        let own = format!("farm(split({xs}, team().size)[me], {})", self.function(source, element));
        match self.below(4) {
            0 => format!("flatten(spmd(|me| {own}))"),
            1 => format!("spmd(|me| allreduce({own}, |a, b| concat(a, b)))[0]"),
            2 => format!(
                "spmd(|me| {{ let own = {own}; flatten(tabulate(team().size, |w| broadcast(own, w))) }})[0]"
            ),
            _ => format!(
                "flatten(spmd(|me| {{ let own = {own}; split_team(me % 2, |k| {{ barrier(); own }}) }}))"
            ),
        }
    }

    /// An array of indices within `xs`, with repeats.
    fn indices_into(&mut self, xs: &str) -> String {
        let index = |this: &mut Self, _: &[String]| format!("abs({} % len({xs}))", this.value(&Ty::Int));
        format!(
            "tabulate(if len({xs}) > 0 {{ {} }} else {{ 0 }}, {})",
            self.length(),
            self.function_with(&[Ty::Int], index)
        )
    }

    /// A range that lies within `extent`.
    pub fn range(&mut self, extent: &str) -> String {
        match self.below(4) {
            0 => format!("min({}, {extent})..", self.between(1, 3)),
            1 => format!("..{extent} / 2"),
            2 => format!("{extent} / 3..{extent} - {extent} / 4"),
            _ => "..".into(),
        }
    }

    pub fn with_value(&mut self, ty: &Ty, write: impl FnOnce(&mut Self, &str) -> String) -> String {
        let value = self.value(ty);
        self.naming(value, write)
    }
}
