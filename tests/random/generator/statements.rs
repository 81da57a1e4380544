//! Statements: declarations, aliases, assignments to variables and their parts, branches, loops and jumps.

use super::types::Ty;
use super::{Generator, MOST_LEVELS, Variable};

impl Generator {
    /// From one statement to `most`, on one line.
    pub fn statements(&mut self, most: usize) -> String {
        (0..=self.below(most)).map(|_| self.statement()).collect::<Vec<_>>().join(" ")
    }

    pub fn statement(&mut self) -> String {
        let can_nest = self.depth > 0 && self.level < MOST_LEVELS;
        // Inside a loop, only an assignment has an effect.
        let first = if self.in_loop { 6 } else { 0 };
        let statement = match first + self.below(24 - first) {
            0..8 => None,
            8 => self.alias(),
            9 => self.swap(),
            10..13 => self.reassignment(),
            13..17 => self.target(|_| true).map(|target| self.update(&target.name, &target.ty)),
            17..19 if can_nest => self.element_loop(),
            19..22 if can_nest => Some(self.general_loop()),
            22 if can_nest => {
                Some(format!("if {} {} else {}", self.small(&Ty::Bool), self.body(), self.body()))
            }
            _ => self.jump(),
        };
        statement.unwrap_or_else(|| {
            let ty = self.any_type();
            self.declaration(&ty)
        })
    }

    pub fn declaration(&mut self, ty: &Ty) -> String {
        let value = self.value(ty);
        match ty {
            Ty::Tuple(fields) if self.chance(40) => {
                let names: Vec<_> = fields.iter().map(|field| self.declare("v", field, true)).collect();
                format!("let ({}) = {value};", names.join(", "))
            }
            _ if self.chance(20) => format!("let {}: {ty} = {value};", self.declare("v", ty, true)),
            _ => format!("let {} = {value};", self.declare("v", ty, true)),
        }
    }

    fn target(&mut self, fits: impl Fn(&Variable) -> bool) -> Option<Variable> {
        let own =
            self.variables[self.first_own..].iter().filter(|variable| variable.assignable && fits(variable));
        self.pick_recent(&own.cloned().collect::<Vec<_>>())
    }

    fn small(&mut self, ty: &Ty) -> String {
        self.at_depth(self.depth.min(1), |this| this.value(ty))
    }

    /// A second name for a value, and a change to one of the two that must leave the other alone.
    fn alias(&mut self) -> Option<String> {
        let Variable { name, ty, .. } = self.target(|variable| variable.ty.nesting() > 0)?;
        let alias = self.declare("v", &ty, true);
        let changed = if self.chance(50) { &alias } else { &name };
        Some(format!("let {alias} = {name}; {}", self.update(changed, &ty)))
    }

    fn swap(&mut self) -> Option<String> {
        let Variable { name: a, ty, .. } = self.target(|_| true)?;
        let b = self.target(|other| other.ty == ty && other.name != a)?.name;
        Some(format!("({a}, {b}) = ({b}, {a});"))
    }

    /// The new value may be computed from the whole of the old one, even in a loop.
    fn reassignment(&mut self) -> Option<String> {
        let Variable { name, ty, .. } = self.target(|_| true)?;
        let value = self.scoped(|this| {
            this.variables.push(Variable {
                name: name.clone(),
                ty: ty.clone(),
                level: this.level,
                assignable: false,
            });
            this.value(&ty)
        });
        Some(format!("{name} = {value};"))
    }

    /// An assignment to `place` or to a part of it, under the guards that the part needs.
    fn update(&mut self, place: &str, ty: &Ty) -> String {
        match ty {
            Ty::Array(2, element) if self.chance(35) => {
                let (along, across, line) = self.pick(&[(1, 0, "0, .."), (0, 1, ".., 0")]);
                let f = self.function(&[Ty::Int], element);
                let cells = format!("tabulate(shape({place}).{along}, {f})");
                format!("if shape({place}).{across} > 0 {{ {place}[{line}] = {cells}; }}")
            }
            Ty::Array(1, _) if self.chance(15) => {
                format!("{place}[..len({place}) / 2] = {place}[len({place}) - len({place}) / 2..];")
            }
            Ty::Array(1, element) if self.chance(15) => {
                format!("{place} = concat({place}, [{}]);", self.small(element))
            }
            Ty::Array(rank, element) => {
                let (guard, subscripts) = self.guarded_subscripts(place, *rank);
                format!("if {guard} {{ {} }}", self.store(&format!("{place}[{subscripts}]"), element))
            }
            Ty::Tuple(_) | Ty::Record(_) => {
                let (name, field) = self.pick(&ty.fields());
                self.store(&format!("{place}.{name}"), field)
            }
            Ty::Int => format!("{place} {} {};", self.pick(&["+=", "+=", "-=", "*=", "="]), self.small(ty)),
            _ => format!("{place} = {};", self.small(ty)),
        }
    }

    fn store(&mut self, place: &str, ty: &Ty) -> String {
        if self.chance(40) { format!("{place} = {};", self.small(ty)) } else { self.update(place, ty) }
    }

    /// A loop over the indices of an array that assigns its elements, perhaps from their neighbours.
    fn element_loop(&mut self) -> Option<String> {
        let level = self.level;
        let array =
            self.target(|variable| matches!(variable.ty, Ty::Array(1, _)) && variable.level == level)?;
        let (xs, Ty::Array(_, element)) = (array.name, array.ty) else { return None };
        let forwards = self.chance(70);
        let range = if forwards { format!("1..len({xs})") } else { format!("range(len({xs}) - 1, 0, -1)") };
        Some(self.repeated(|this| {
            let i = this.declare("i", &Ty::Int, false);
            // A row that is computed from the row before it could double in every trip.
            let from = if element.nesting() == 0 && this.chance(50) { format!("{i} - 1") } else { i.clone() };
            let old = this.declare("old", &element, false);
            format!(
                "for {i} in {range} {{ let {old} = {xs}[{from}]; {} }}",
                this.store(&format!("{xs}[{i}]"), &element)
            )
        }))
    }

    fn general_loop(&mut self) -> String {
        let element = self.source_element(1);
        let (item, sequence) = match self.below(5) {
            0 => {
                let (count, most) = (self.declare("k", &Ty::Int, false), self.between(1, 4));
                let (condition, body) = (self.small(&Ty::Bool), self.repeated(Self::loop_statements));
                let test = format!("{count} < 2 || {count} <= {most} && {condition}");
                return format!("let {count} = 0; while {test} {{ {count} += 1; {body} }}");
            }
            1 => (element.clone(), format!("clip({}, 5)", self.small(&element.list()))),
            2 => (Ty::Int, self.pick(&["range(5, -1, -2)", "range(0, 7, 3)", "range(3, 3, 1)"]).to_owned()),
            3 => (Ty::Int, format!("0..{} % 5", self.int_variable())),
            _ => (Ty::Int, format!("{}..{}", self.below(2), self.between(2, 4))),
        };
        self.repeated(|this| {
            format!("for {} in {sequence} {{ {} }}", this.declare("i", &item, false), this.loop_statements())
        })
    }

    fn loop_statements(&mut self) -> String {
        let outer = std::mem::replace(&mut self.in_loop, true);
        let text = self.at_depth(self.depth - 1, |this| {
            let mut statements = vec![this.statements(2)];
            statements.extend(this.jump().filter(|_| this.chance(40)));
            statements.push(this.statement());
            statements.join(" ")
        });
        self.in_loop = outer;
        text
    }

    fn body(&mut self) -> String {
        self.scoped(|this| this.at_depth(this.depth - 1, |this| format!("{{ {} }}", this.statements(2))))
    }

    fn jump(&mut self) -> Option<String> {
        let jump = match self.result.clone() {
            Some(result) if !self.in_loop || self.chance(40) => format!("return {}", self.small(&result)),
            _ if self.in_loop => self.pick(&["break", "continue"]).to_owned(),
            _ => return None,
        };
        Some(format!("if {} {{ {jump}; }}", self.small(&Ty::Bool)))
    }
}
