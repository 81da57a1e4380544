//! Columns. In C one is a counted reference, and is changed in place only by the holder of the last one. On a
//! device it is a window of a buffer. In both, a private column is a plain array.

use scl_lang::fault::FaultKind;
use scl_lang::ir::{Atom, Intrinsic, Paste, Stmt, Var};
use scl_lang::source::Site;
use scl_lang::types::ScalarType;

use super::emitter::{Dialect, Emitter};
use super::scalars::element_type;

impl Emitter<'_> {
    /// An element, to read or to assign.
    pub(super) fn element(&mut self, column: Var, index: &str) -> String {
        let name = self.name(column);
        match self.dialect {
            _ if self.in_groups.is_some_and(|groups| groups.per_item.contains(&column)) => name,
            _ if self.kernel().private.contains(&column) => format!("{name}[{index}]"),
            Dialect::C => format!("{}({name})[{index}]", self.scalar(column).to_string().to_uppercase()),
            Dialect::OpenCl => format!("{name}[{index} - {name}_origin]"),
        }
    }

    /// Any that is not an expression.
    pub(super) fn intrinsic(&mut self, stmt: &Stmt, kind: Intrinsic, args: &[Atom]) {
        let (texts, site) = (self.atoms(args), stmt.site);
        let (first, mut columns) = (&texts[0], args.iter().filter_map(|atom| atom.var()));
        let value = match kind {
            Intrinsic::Poll => format!("spp_poll({first})"),
            Intrinsic::Peek => {
                format!("(ulong){0} < (ulong){first}.length ? INT({first})[{0}] : 0", texts[1])
            }
            Intrinsic::Allocate => {
                format!("spp_allocate({}, {first})", self.allocation(site, stmt.results[0]))
            }
            Intrinsic::Share => format!("spp_share({first})"),
            Intrinsic::Unique => format!("spp_unique({}, {first})", self.allocation(site, stmt.results[0])),
            Intrinsic::WindowAt => format!("spp_window_at(task->sell, {first})"),
            Intrinsic::Window => {
                self.line(format!(
                    "const spp_window *window = ((const spp_sell *)task->sell)->windows + {first};"
                ));
                return self.define_all(&stmt.results, &["window->first".into(), "window->last".into()]);
            }
            Intrinsic::Release => return self.line(format!("spp_release(frame, {first});")),
            Intrinsic::Private => {
                return self.arrays(&stmt.results, &format!("[{}]", args[0].as_int().unwrap_or(0).max(1)));
            }
            Intrinsic::PerItem => return self.arrays(&stmt.results, " = 0"),
            Intrinsic::Local => {
                let (name, ty) = (self.name(stmt.results[0]), element_type(self.scalar(stmt.results[0])));
                return self.line(format!("local {ty} *{name} = (local {ty} *)(shared + {});", texts[1]));
            }
            Intrinsic::Prefetch => {
                let element =
                    columns.next().map(|column| self.element(column, &texts[1])).unwrap_or_default();
                return self.line(format!("__builtin_prefetch(&{element});"));
            }
            Intrinsic::Truncate => {
                return texts[1..].iter().for_each(|name| self.line(format!("{name}.length = {first};")));
            }
            Intrinsic::Reserve => {
                return self.braces(format!("while (SPP_RARELY({first} >= {}.length))", texts[1]), |this| {
                    for (&column, name) in args.iter().zip(&texts).skip(1) {
                        let allocation = this.allocation(site, column);
                        this.line(format!("{name} = spp_lengthen({allocation}, {name});"));
                    }
                });
            }
            _ => unreachable!("bug in spp: {kind:?} is an expression"),
        };
        self.define(stmt.results[0], value);
    }

    /// Declares an array of the elements of each of `vars`, under its name with this suffix, which says how long it is.
    pub(super) fn arrays(&mut self, vars: &[Var], suffix: &str) {
        for (&var, array) in vars.iter().zip(self.suffixed(vars, suffix)) {
            self.line(format!("{} {array};", element_type(self.scalar(var))));
        }
    }

    pub(super) fn literal_column(&mut self, stmt: &Stmt, items: &[Atom]) {
        let column = stmt.results[0];
        let (ty, list) = (element_type(self.scalar(column)), self.atoms(items).join(", "));
        let list = if items.is_empty() { "0" } else { &list };
        if self.kernel().private.contains(&column) {
            let name = self.name(column);
            let is_table = self.dialect == Dialect::C && items.iter().all(|item| item.var().is_none());
            self.line(format!("{}const {ty} {name}[] = {{{list}}};", if is_table { "static " } else { "" }));
        } else {
            let allocation = self.allocation(stmt.site, column);
            self.define(column, format!("spp_literal({allocation}, {}, ({ty}[]){{{list}}})", items.len()));
        }
    }

    pub(super) fn poke(&mut self, column: Var, index: &str, value: &str) {
        let place = self.element(column, index);
        self.line(format!("{place} = {value};"));
    }

    pub(super) fn paste(&mut self, stmt: &Stmt, paste: &Paste) {
        let (allocation, operands) =
            (self.allocation(stmt.site, paste.column), self.atoms(&stmt.op.operands()));
        self.define(
            stmt.results[0],
            format!("spp_paste({allocation}, {}, {})", operands.join(", "), paste.truncate),
        );
    }

    /// The arguments that every allocating function starts with: the frame, a fault and an element's bytes.
    fn allocation(&mut self, site: Site, column: impl Into<Atom>) -> String {
        let fault = self.fault_number(site, FaultKind::OutOfMemory, vec![ScalarType::Int]);
        format!("frame, {fault}, sizeof({})", element_type(self.scalar(column)))
    }
}
