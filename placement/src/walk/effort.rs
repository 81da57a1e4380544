//! Estimates the work of a task's stages before they run, by following the sizes in one task from stage to stage.

use rustc_hash::FxHashMap;
use scl_lang::ir::{Atom, Block, Op, SinkKind, Stmt, Tasks, Var};
use scl_lang::scalar::Scalar;

use super::{Driver, Value, arithmetic};
use crate::plan;

#[derive(Clone, Copy, Debug)]
pub struct Effort {
    /// In simple operations.
    pub work: u64,
    /// Whether every size and trip count in it is known.
    pub certain: bool,
}

pub struct Estimator<'d, D: Driver> {
    driver: &'d mut D,
    values: FxHashMap<Var, Value<D::Column>>,
    literals: FxHashMap<Var, Vec<Option<Scalar>>>,
    certain: bool,
}

impl<'d, D: Driver> Estimator<'d, D> {
    /// `captures` are those of the step.
    pub fn new(driver: &'d mut D, captures: impl Iterator<Item = (Var, Value<D::Column>)>) -> Self {
        Estimator { driver, values: captures.collect(), literals: FxHashMap::default(), certain: true }
    }

    /// Of each stage, for the task in the middle of `count`.
    pub fn stages(mut self, tasks: &Tasks, count: usize) -> Result<Vec<Effort>, D::Error> {
        let mut input: Vec<Atom> = tasks.item_columns().map(Atom::from).collect();
        let mut efforts = Vec::new();
        for stage in &tasks.stages {
            self.bind(&stage.params, &[&[Atom::int(count as i64 / 2)], &input[..]].concat());
            self.certain = true;
            self.block(&stage.body)?;
            let work = plan::work(&stage.body, &|atom| self.scalar(atom).map(Scalar::to_int), None);
            efforts.push(Effort { work, certain: self.certain });
            input.clone_from(&stage.body.yields);
        }
        Ok(efforts)
    }

    fn scalar(&self, atom: Atom) -> Option<Scalar> {
        match atom {
            Atom::Const(value) => Some(value),
            Atom::Var(var) => self.values.get(&var)?.scalar(),
        }
    }

    fn bind(&mut self, vars: &[Var], atoms: &[Atom]) {
        for (&var, &atom) in vars.iter().zip(atoms) {
            let value = atom.var().and_then(|source| self.values.get(&source).cloned());
            self.values.insert(var, value.unwrap_or(self.scalar(atom).into()));
            let items = atom.var().and_then(|source| self.literals.get(&source).cloned());
            self.literals.extend(items.map(|items| (var, items)));
        }
    }

    fn block(&mut self, block: &Block) -> Result<(), D::Error> {
        block.stmts.iter().try_for_each(|stmt| self.stmt(stmt))
    }

    /// What a loop carries is taken to stay as it starts, and a filter to keep everything: these are mostly lengths.
    fn stmt(&mut self, stmt: &Stmt) -> Result<(), D::Error> {
        match &stmt.op {
            Op::Literal(items) => {
                let items = items.iter().map(|&item| self.scalar(item)).collect();
                self.literals.insert(stmt.results[0], items);
            }
            Op::Load { column, index } => {
                let element = self.element(*column, *index)?;
                self.values.insert(stmt.results[0], element.into());
            }
            Op::If { condition, then, otherwise } => {
                self.block(then).and_then(|()| self.block(otherwise))?;
                let taken =
                    self.scalar(*condition).map(|holds| if holds.is_true() { then } else { otherwise });
                self.bind(&stmt.results, taken.map_or(&[], |arm| &arm.yields));
            }
            Op::Loop(repeat) => {
                self.certain &= repeat.limit.is_some_and(|limit| self.scalar(limit).is_some());
                self.block(&repeat.body)?;
                self.bind(&stmt.results, &repeat.inits);
            }
            Op::Pass(pass) => {
                self.certain &= self.scalar(pass.size).is_some();
                self.block(&pass.body)?;
                let appends = pass.sinks_with(&stmt.results);
                let appends = appends.filter(|(sink, _)| matches!(sink.kind, SinkKind::Append(_)));
                appends.for_each(|(_, results)| self.bind(results, &[pass.size]));
            }
            Op::Tasks(tasks) => self.block(&tasks.alone)?,
            Op::Call { .. }
            | Op::Interpret { .. }
            | Op::Extern { .. }
            | Op::Sort { .. }
            | Op::Propagate(_) => self.certain = false,
            op => {
                let value = arithmetic(op, |&atom| self.scalar(atom));
                self.values.extend(value.map(|value| (stmt.results[0], Value::Scalar(value))));
            }
        }
        Ok(())
    }

    /// Nothing has checked the index yet.
    fn element(&mut self, column: Var, index: Atom) -> Result<Option<Scalar>, D::Error> {
        let Some(index) = self.scalar(index).and_then(|index| usize::try_from(index.to_int()).ok()) else {
            return Ok(None);
        };
        match self.values.get(&column).and_then(Value::column) {
            Some(column) if index < self.driver.length(column) => {
                Ok(self.driver.elements(column, index..index + 1)?[0])
            }
            _ => Ok(self.literals.get(&column).and_then(|items| *items.get(index)?)),
        }
    }
}
