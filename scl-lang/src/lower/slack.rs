//! Rows with slack. While a loop changes the lengths of rows, each has a room of its own, so that no other moves.
//!
//! The variable then holds the extents of the array or grid of rows, four *bounds* for each, and the items. The bounds are the row's start
//! and end, and those of its room. So with a stride of four they read as the offsets of an ordinary array of arrays.

use super::Lowerer;
use super::access::{Pick, Step};
use super::assign::Cell;
use super::frame::{Flow, Slot};
use super::survey::{Node, Writes};
use super::value::{Array, FALSE, ONE, Value, ZERO, holds_arrays};
use crate::ir::Atom;
use crate::scalar::Binary;
use crate::tree::{Access, Body, Expr, ExprKind, LocalId, Stmt, StmtKind, Subscript};
use crate::types::Type;

const BOUNDS: Atom = Atom::int(4);

/// A variable, and the fields that lead from it to an array of arrays.
pub type Place = (LocalId, Vec<usize>);

impl<'a> Lowerer<'a> {
    /// Gives slack to the arrays whose rows the loop of `code` may lengthen or shorten, and returns their places.
    pub fn add_slack(&mut self, code: impl Iterator<Item = Node<'a>>) -> Vec<Place> {
        let code: Vec<_> = code.flat_map(Node::descendants).collect();
        let assignments: Vec<_> = code.iter().flat_map(|&node| self.assignments(node)).collect();
        let mut places = Vec::new();
        for &(local, path, value) in &assignments {
            let (fields, rest) = split_fields(path);
            let keeps_rows = |&(other, path, _): &(LocalId, &[Access], _)| {
                let (own, rest) = split_fields(path);
                other != local || !fields.starts_with(&own) || own == fields && picks_row(rest)
            };
            // A call that is not inlined takes its arrays without slack, and so would copy them.
            let passes_on = |node| match node {
                Node::Expr(Expr { kind: ExprKind::Call(_, args), .. }) => {
                    args.iter().any(|arg| matches!(arg.kind, ExprKind::Local(read) if read == local))
                }
                _ => false,
            };
            let place = (local, fields.clone());
            if let Some(mut whole) = self.frame.get(Slot::Local(local)).cloned()
                && rest.len() == 1
                && self.may_resize(value)
                && !self.frame.slack.contains(&place)
                && assignments.iter().all(keeps_rows)
                && (self.recursive.is_empty() || !code.iter().copied().any(passes_on))
            {
                let part = whole.field_mut(&fields);
                *part = self.spaced(part.clone().into_array());
                self.bind(local, whole);
                self.frame.slack.push(place.clone());
                places.push(place);
            }
        }
        places
    }

    pub fn remove_slack(&mut self, places: &[Place]) {
        self.frame.slack.retain(|place| !places.contains(place));
        for (local, fields) in places {
            let mut whole = self.frame.local(*local);
            let part = whole.field_mut(fields);
            *part = Value::Array(self.copy(&rows_of(part)));
            self.bind(*local, whole);
        }
    }

    /// The value of a variable, as the program sees it.
    pub fn read_local(&self, local: LocalId) -> Value {
        let mut whole = self.frame.local(local);
        for (_, fields) in self.frame.slack.iter().filter(|(own, _)| *own == local) {
            let part = whole.field_mut(fields);
            *part = Value::Array(rows_of(part));
        }
        whole
    }

    /// If `path` leads to a row with slack, or into one: the fields before that row.
    pub fn slack_on(&self, local: LocalId, path: &[Access]) -> Option<Vec<usize>> {
        let place = (local, split_fields(path).0);
        self.frame.slack.contains(&place).then_some(place.1)
    }

    /// The value of a call that [updates](Self::updated_param) `local`, whose rows keep their slack.
    pub fn update_spaced(&mut self, local: LocalId, call: &'a Expr) -> Flow<Value> {
        let (ExprKind::Call(id, args), Some((param, _))) = (&call.kind, self.updated_param(local, call))
        else {
            unreachable!("bug in spp: rows with slack are replaced")
        };
        let mut values = self.exprs(&args[..param.0])?;
        values.push(self.frame.local(local));
        values.extend(self.exprs(&args[param.0 + 1..])?);
        let places = self.frame.slack.iter().filter(|place| place.0 == local);
        let slack = places.map(|(_, fields)| (param, fields.clone())).collect();
        Ok(self.at(call.span, |this| this.call_with_slack(*id, values, slack)))
    }

    /// If `value` is an inlined call that always gives back the parameter which `local` becomes: that, and its code.
    fn updated_param(&self, local: LocalId, value: &Expr) -> Option<(LocalId, &'a Expr)> {
        let ExprKind::Call(id, args) = &value.kind else { return None };
        let Body::Code(code @ Expr { kind: ExprKind::Block(block), .. }) = &self.program.functions[id.0].body
        else {
            return None;
        };
        let ExprKind::Local(param) = block.result.as_ref()?.kind else { return None };
        let is_passed = matches!(args.get(param.0)?.kind, ExprKind::Local(own) if own == local);
        (is_passed && !self.recursive.contains(id) && !Writes::of([Node::Expr(code)]).returns)
            .then_some((param, code))
    }

    /// The variable, the path and the value of an assignment. One that is an update stands for those that its call makes.
    fn assignments(&self, node: Node<'a>) -> Vec<(LocalId, &'a [Access], &'a Expr)> {
        let Node::Stmt(Stmt { kind: StmtKind::Assign { local, path, value }, .. }) = node else {
            return Vec::new();
        };
        let Some((param, code)) = self.updated_param(*local, value).filter(|_| path.is_empty()) else {
            return vec![(*local, path, value)];
        };
        let inner = Node::Expr(code).descendants().flat_map(|node| self.assignments(node));
        inner.filter(|own| own.0 == param).map(|(_, path, value)| (*local, path, value)).collect()
    }

    /// `spaced` with a new value at the end of `path`. That of a whole row is the concatenation of `pieces`.
    pub fn assign_spaced(&mut self, spaced: Value, path: &[Step], mut pieces: Vec<Value>) -> Value {
        let rows = rows_of(&spaced);
        let [shape, bounds, items] = parts(&spaced);
        let (bounds, mut items) = (bounds.into_array(), items.into_array());
        let Step::Index(picks, span) = &path[0] else { unreachable!("bug in spp: rows have no fields") };
        let mut index = ZERO;
        for (&pick, &extent) in picks.iter().zip(&rows.extents) {
            let Pick::At(own) = pick else { unreachable!("bug in spp: a view of rows with slack changes") };
            self.at(*span, |this| this.checked_index(own, extent));
            let before = self.binary(Binary::Mul, index, extent);
            index = self.add(before, own);
        }
        let position = self.binary(Binary::Mul, index, BOUNDS);
        if path.len() > 1 {
            let new = pieces.remove(0).map_arrays(&mut |source| self.apart_from(source, &items.columns));
            let cell = Cell { position, end: ZERO };
            items.columns =
                self.assign_cell(&rows.element, &rows.columns, cell, &path[1..], &new).split_off(1);
            return Value::Fields(vec![shape, Value::Array(bounds), Value::Array(items)]);
        }
        let positions = [0, 1, 2, 3].map(|k| self.add(position, Atom::int(k)));
        let room = [2, 3].map(|k| self.load(bounds.columns[0], positions[k]));
        let (items, new) = self.place_row(items, room, pieces.into_iter().map(Value::into_array).collect());
        let columns =
            positions.into_iter().zip(new).fold(bounds.columns.clone(), |columns, (position, bound)| {
                self.assign_cell(
                    &Type::INT,
                    &columns,
                    Cell { position, end: ZERO },
                    &[],
                    &Value::Scalar(bound),
                )
            });
        Value::Fields(vec![shape, Value::Array(Array { columns, ..bounds }), Value::Array(items)])
    }

    /// Lays `pieces` end to end, where the first lies already if its room holds them. It gives the row's bounds too.
    fn place_row(&mut self, items: Array, [low, high]: [Atom; 2], pieces: Vec<Array>) -> (Array, [Atom; 4]) {
        let first = &pieces[0];
        let rest: Vec<_> =
            pieces[1..].iter().map(|piece| self.apart_from(piece.clone(), &items.columns)).collect();
        let length =
            rest.iter().fold(first.length(), |length, piece| self.joint_length(length, piece.length()));
        let is_inside = first.columns == items.columns && first.strides.is_none();
        let end = self.add(first.start, length);
        let (above, below) = (self.at_most(low, first.start), self.at_most(end, high));
        let stays = if is_inside { self.and(above, below) } else { FALSE };
        let state = |items, bounds: [Atom; 3]| {
            Value::Fields([Value::Array(items)].into_iter().chain(bounds.map(Value::Scalar)).collect())
        };
        let moves = |this: &mut Self| {
            let first = this.apart_from(first.clone(), &items.columns);
            // A row that moves gets as much slack again, which pays for the next move.
            let (size, twice) = (this.sub(high, low), this.add(length, length));
            let fits = this.at_most(if is_inside { twice } else { length }, size);
            let (used, more) = (items.length(), this.select(fits, ZERO, twice));
            let blanks = this.collect(&[more], |this, _| this.blank(&items.element));
            let (blanks, total) = (this.run_of(&blanks), this.add(used, more));
            let grown =
                Array { columns: this.append(&items.element, &items.columns, used, blanks), ..items.clone() };
            let (low, high) = (this.select(fits, low, used), this.select(fits, high, total));
            state(Array { extents: vec![total], ..this.written(grown, low, &first) }, [low, low, high])
        };
        let mut placed =
            self.either(stays, |_| state(items.clone(), [first.start, low, high]), moves).into_fields();
        let [start, low, high] = [1, 2, 3].map(|k| placed[k].scalar());
        let (mut items, mut end) = (placed.remove(0).into_array(), self.add(start, first.length()));
        for piece in &rest {
            (items, end) = (self.written(items, end, piece), self.add(end, piece.length()));
        }
        (items, [start, end, low, high])
    }

    fn written(&mut self, items: Array, at: Atom, piece: &Array) -> Array {
        let run = self.run_of(piece);
        Array { columns: self.overwrite(&items.element, &items.columns, at, ZERO, run), ..items }
    }

    /// At first each room is as large as its row.
    fn spaced(&mut self, rows: Array) -> Value {
        let rows = self.owned(rows);
        let rows = self.contiguous(rows);
        let Type::Array { element, .. } = &rows.element else { unreachable!("bug in spp: no rows") };
        // The extents, and then the strides of all axes but the last.
        let (mut shape, mut cells) = (rows.extents.clone(), ONE);
        for &extent in rows.extents[1..].iter().rev() {
            cells = self.binary(Binary::Mul, cells, extent);
            shape.insert(rows.extents.len(), self.binary(Binary::Mul, cells, BOUNDS));
        }
        let cells = self.binary(Binary::Mul, cells, rows.length());
        let count = self.binary(Binary::Mul, cells, BOUNDS);
        let bounds = self.collect(&[count], |this, point| {
            let (row, side) = (this.binary(Binary::Div, point.flat, BOUNDS), this.and(point.flat, ONE));
            let position = [row, side].into_iter().fold(rows.start, |sum, term| this.add(sum, term));
            Value::Scalar(this.load(rows.columns[0], position))
        });
        let last = self.add(rows.start, cells);
        let used = self.load(rows.columns[0], last);
        let items = Array::whole((**element).clone(), rows.columns[1..].to_vec(), vec![used]);
        Value::Fields(vec![
            Value::Fields(shape.into_iter().map(Value::Scalar).collect()),
            Value::Array(bounds),
            Value::Array(items),
        ])
    }

    /// Whether it is a row of plain values that is joined, filtered or cut from others.
    fn may_resize(&self, value: &'a Expr) -> bool {
        let resizes = |node: Node<'_>| {
            matches!(node, Node::Expr(Expr { kind: ExprKind::Form(form), .. }) if form.changes_length())
                || node.own_callees().iter().any(|callee| self.reaching.resizing.contains(callee))
        };
        let is_cut = matches!(&value.kind, ExprKind::Access(_, access)
            if matches!(&**access, Access::Index(picks, _) if matches!(picks[..], [Subscript::Range(..)])));
        matches!(&value.ty, Type::Array { rank: 1, element } if !holds_arrays(element))
            && (is_cut || Node::Expr(value).descendants().any(resizes))
    }
}

fn parts(spaced: &Value) -> [Value; 3] {
    spaced.clone().into_fields().try_into().expect("bug in spp: these are not rows with slack")
}

fn rows_of(spaced: &Value) -> Array {
    let [shape, bounds, items] = parts(spaced);
    let items = items.into_array();
    let columns = [bounds.into_array().columns, items.columns].concat();
    let mut extents: Vec<_> = shape.into_fields().iter().map(Value::scalar).chain([BOUNDS]).collect();
    let strides = Some(extents.split_off(extents.len() / 2));
    let rows = Array::whole(Type::array(items.element), columns, extents);
    Array { strides, borrowed: true, ..rows }
}

fn split_fields(path: &[Access]) -> (Vec<usize>, &[Access]) {
    let field = |access: &Access| if let Access::Field(field) = access { Some(*field) } else { None };
    let fields: Vec<_> = path.iter().map_while(field).collect();
    let rest = &path[fields.len()..];
    (fields, rest)
}

fn picks_row(path: &[Access]) -> bool {
    matches!(path, [Access::Index(picks, _), ..] if picks.iter().all(|pick| matches!(pick, Subscript::At(_))))
}
