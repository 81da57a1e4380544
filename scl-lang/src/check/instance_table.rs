//! The instances of functions so far, by the kinds of their arguments.

use std::collections::VecDeque;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::checker::CallSite;
use super::values::{FunctionKind, Kind};
use crate::tree::{Body, Expr, Function, FunctionId};
use crate::types::Type;

#[derive(Default)]
pub struct Instances<'a> {
    /// `None` until its body has been checked without an error.
    pub functions: Vec<Option<Function>>,
    /// Those that are written where they are used, and give only their body's value.
    pub(super) transparent: FxHashSet<FunctionId>,
    pub(super) known: FxHashMap<Key<'a>, State>,
    pub(super) waiting: VecDeque<(Key<'a>, FunctionId, Vec<CallSite<'a>>)>,
    /// Set once a limit has been reported; nothing more is instantiated.
    pub(super) exhausted: bool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key<'a> {
    pub(super) function: Rc<FunctionKind<'a>>,
    pub(super) args: Vec<Kind<'a>>,
}

pub(super) enum State {
    Inferring,
    Typed(FunctionId, Type),
    Failed,
}

impl Instances<'_> {
    /// Adds a function that the user did not write.
    pub fn add(&mut self, function: Function) -> FunctionId {
        let id = FunctionId(self.functions.len());
        self.functions.push(Some(function));
        self.transparent.insert(id);
        id
    }

    /// The body of a `|…|` or generated function without `return`. Literals that it ends in still count as such.
    pub fn sole_result(&self, id: FunctionId) -> Option<&Expr> {
        match &self.functions[id.0].as_ref().filter(|_| self.transparent.contains(&id))?.body {
            Body::Code(code) => Some(code),
            _ => None,
        }
    }
}
