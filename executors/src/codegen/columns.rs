//! Columns. In C one is a counted reference, and is changed in place only by the holder of the last one. On a
//! device it is a window of a buffer. In both, a private column is a plain array.

use scl_lang::fault::FaultKind;
use scl_lang::ir::{Atom, Loop, Paste, Stmt, Var};
use scl_lang::source::Site;
use scl_lang::types::ScalarType;
use spp_placement::lifetimes::moves;

use super::emitter::{Dialect, Emitter};
use super::scalars::element_type;
use super::unique::updated_in_place;

impl Emitter<'_> {
    /// An element, to read or to assign.
    pub(super) fn element(&mut self, column: Var, index: &str) -> String {
        let name = self.name(column);
        match self.dialect {
            _ if self.private.contains(&column) => format!("{name}[{index}]"),
            Dialect::C => format!("{}({name})[{index}]", self.scalar(column).to_string().to_uppercase()),
            Dialect::OpenCl => format!("{name}[{index} - {name}_origin]"),
        }
    }

    pub(super) fn release(&mut self, columns: &[Var]) {
        for &column in columns {
            if !self.private.contains(&column) {
                let name = self.name(column);
                self.line(format!("spp_release(frame, {name});"));
            }
        }
    }

    /// An expression for each atom that gives its receiver a reference of its own.
    pub(super) fn hand_over(&mut self, atoms: &[Atom], moved: &[bool]) -> Vec<String> {
        let each = atoms.iter().zip(moved).map(|(&atom, &moved)| {
            let text = self.atom(atom);
            if self.vars.type_of(atom).is_column() && !moved { format!("spp_share({text})") } else { text }
        });
        each.collect()
    }

    /// The arguments that every allocating function starts with: the frame, a fault and an element's bytes.
    pub(super) fn allocation(&mut self, site: Site, column: Var) -> String {
        let fault = self.fault_number(site, FaultKind::OutOfMemory, vec![ScalarType::Int]);
        format!("frame, {fault}, sizeof({})", element_type(self.scalar(column)))
    }

    /// Defines a column of `size + extra` elements, none of them set.
    pub(super) fn allocate(&mut self, site: Site, column: Var, size: Atom, extra: i64) {
        if let Some(size) = size.as_int().filter(|_| self.private.contains(&column)) {
            let (ty, name) = (element_type(self.scalar(column)), self.name(column));
            return self.line(format!("{ty} {name}[{}];", (size + extra).max(1)));
        }
        let extra = if extra == 0 { String::new() } else { format!(" + {extra}") };
        let value = format!("spp_allocate({}, {}{extra})", self.allocation(site, column), self.atom(size));
        self.define(column, value);
    }

    pub(super) fn literal_column(&mut self, stmt: &Stmt, items: &[Atom]) {
        let column = stmt.results[0];
        let (ty, list) = (element_type(self.scalar(column)), self.atoms(items).join(", "));
        if items.is_empty() {
            self.allocate(stmt.site, column, Atom::int(0), 0);
        } else if self.private.contains(&column) {
            let name = self.name(column);
            self.line(format!("const {ty} {name}[] = {{{list}}};"));
        } else {
            let allocation = self.allocation(stmt.site, column);
            self.define(column, format!("spp_literal({allocation}, {}, ({ty}[]){{{list}}})", items.len()));
        }
    }

    pub(super) fn store(&mut self, stmt: &Stmt, column: Var, index: Atom, value: Atom, dying: &mut Vec<Var>) {
        let moved = moves(&[column.into()], dying);
        let mut target = self.hand_over(&[column.into()], &moved).remove(0);
        if !(moved[0] && self.unique.contains(&column)) {
            target = format!("spp_unique({}, {target})", self.allocation(stmt.site, column));
        }
        self.define(stmt.results[0], target);
        self.poke(stmt.results[0], index, value);
    }

    pub(super) fn poke(&mut self, column: Var, index: Atom, value: Atom) {
        let (index, value) = (self.atom(index), self.atom(value));
        let place = self.element(column, &index);
        self.line(format!("{place} = {value};"));
        self.keep(&place);
    }

    pub(super) fn paste(&mut self, stmt: &Stmt, paste: &Paste, dying: &mut Vec<Var>) {
        let column = [paste.column.into()];
        // A column that is its own source must outlive the paste.
        let moved = if paste.source == paste.column { vec![false] } else { moves(&column, dying) };
        let target = self.hand_over(&column, &moved).remove(0);
        let rest = self.atoms(&[paste.at, paste.source.into(), paste.from, paste.count]).join(", ");
        let allocation = self.allocation(stmt.site, paste.column);
        self.define(
            stmt.results[0],
            format!("spp_paste({allocation}, {target}, {rest}, {})", paste.truncate),
        );
    }

    /// Makes each column that the loop updates in place unique once, before it, so that no store need ask.
    /// Gives the columns that this adds to the unique ones.
    pub(super) fn hoist_uniqueness(&mut self, stmt: &Stmt, repeat: &Loop) -> Vec<Var> {
        let mut added = Vec::new();
        for (position, &param) in repeat.params.iter().enumerate() {
            if !self.vars.ty(param).is_column() || self.unique.contains(&param) {
                continue;
            }
            if let Some(versions) = updated_in_place(repeat, position, self.vars) {
                self.unique.extend(&versions);
                added.extend(versions);
                let (state, allocation) =
                    (self.name(stmt.results[position]), self.allocation(stmt.site, param));
                self.line(format!("{state} = spp_unique({allocation}, {state});"));
            }
        }
        added
    }
}
