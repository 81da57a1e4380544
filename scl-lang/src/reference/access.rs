//! Reads and assigns fields, elements and views, checking every subscript against its own axis.

use super::value::{MOST_AXES, Pick};
use super::{Array, Machine, Outcome, UNSET, Value, fault, position, same_extents};
use crate::fault::FaultKind;
use crate::source::Span;
use crate::tree::{Access, Expr, ExprKind, LocalId, Subscript};
use crate::types::Type;

/// A [`Subscript`] that has been evaluated, but not yet checked.
#[derive(Clone, Copy)]
enum Index {
    At(i64),
    FromEitherEnd(i64),
    Wrapping(i64),
    Range(i64, Option<i64>),
    Stepped([i64; 3]),
}

/// One per axis; those beyond the array's rank mean nothing.
type Indices = [Index; MOST_AXES];

/// An evaluated [`Access`].
enum Step {
    Field(usize),
    Index(Indices, Span),
}

impl Machine<'_> {
    pub(super) fn read(&mut self, whole: &Expr, access: &Access) -> Outcome {
        let whole = self.eval(whole)?;
        match self.step(access)? {
            Step::Field(field) => Ok(whole.fields()[field].clone()),
            Step::Index(mut indices, span) => {
                let array = whole.array();
                if self.periodic.iter().any(|other| array.is_same_as(other)) && !is_view(&indices) {
                    indices = indices.map(Index::wrapping);
                }
                Ok(array.select(&picks(array, &indices, span)?[..array.extents().len()]))
            }
        }
    }

    pub(super) fn assign(&mut self, local: LocalId, path: &[Access], value: &Expr) -> Outcome<()> {
        let new = match &value.kind {
            // In `x = f(x)` the variable lets go of its value, so that the call can change that without a copy.
            ExprKind::Call(function, args) if path.is_empty() => {
                let args = self.eval_all(args)?;
                self.stack[self.frame + local.0] = UNSET;
                self.call(*function, args, value.span)?
            }
            _ => self.eval(value)?,
        };
        let steps = path.iter().map(|access| self.step(access)).collect::<Outcome<Vec<_>>>()?;
        let spread = matches!(steps.last(), Some(Step::Index(indices, _)) if is_view(indices))
            && value.ty
                != path.iter().fold(self.locals[local.0].ty.clone(), |ty, access| part_type(&ty, access));
        write(&mut self.stack[self.frame + local.0], &steps, new, spread)
    }

    fn step(&mut self, access: &Access) -> Outcome<Step> {
        match access {
            Access::Field(field) => Ok(Step::Field(*field)),
            Access::Index(subscripts, span) => {
                let mut indices = [Index::At(0); MOST_AXES];
                for (index, subscript) in indices.iter_mut().zip(subscripts) {
                    *index = self.index(subscript)?;
                }
                Ok(Step::Index(indices, *span))
            }
        }
    }

    fn index(&mut self, subscript: &Subscript) -> Outcome<Index> {
        Ok(match subscript {
            Subscript::At(index) => Index::At(self.int(index)?),
            Subscript::FromEitherEnd(index) => Index::FromEitherEnd(self.int(index)?),
            Subscript::Stepped(bounds) => {
                Index::Stepped([self.int(&bounds[0])?, self.int(&bounds[1])?, self.int(&bounds[2])?])
            }
            Subscript::Range(start, end) => {
                let mut bound =
                    |bound: &Option<Expr>| bound.as_ref().map(|bound| self.int(bound)).transpose();
                Index::Range(bound(start)?.unwrap_or(0), bound(end)?)
            }
        })
    }
}

impl Index {
    fn wrapping(self) -> Index {
        match self {
            Index::At(index) => Index::Wrapping(index),
            other => other,
        }
    }

    fn pick(self, extent: usize, span: Span) -> Outcome<Pick> {
        let length = extent as i64;
        match self {
            Index::Wrapping(index) if length > 0 => Ok(Pick::At(index.rem_euclid(length) as usize)),
            Index::FromEitherEnd(index) if (-length..0).contains(&index) => {
                Ok(Pick::At((index + length) as usize))
            }
            Index::At(index) | Index::Wrapping(index) | Index::FromEitherEnd(index) => {
                position(index, extent, span).map(Pick::At)
            }
            Index::Stepped([.., 0]) => Err(fault(span, FaultKind::ZeroStep, &[])),
            Index::Stepped(bounds) => {
                let [start, end, step] = bounds.map(i128::from);
                let count = (end - start + step - step.signum()) / step;
                if count <= 0 {
                    return Ok(Pick::Range(0, 0, 1));
                }
                let first = position(bounds[0], extent, span)?;
                position((start + (count - 1) * step) as i64, extent, span)?;
                Ok(Pick::Range(first, count as usize, step as isize))
            }
            Index::Range(start, end) => match end.unwrap_or(length) {
                end if 0 <= start && start <= end && end <= length => {
                    Ok(Pick::Range(start as usize, (end - start) as usize, 1))
                }
                end => Err(fault(span, FaultKind::View, &[start, end, length])),
            },
        }
    }
}

fn is_view(indices: &Indices) -> bool {
    indices.iter().any(|index| matches!(index, Index::Range(..) | Index::Stepped(_)))
}

fn picks(array: &Array, indices: &Indices, span: Span) -> Outcome<[Pick; MOST_AXES]> {
    let mut picks = [Pick::At(0); MOST_AXES];
    for (axis, &extent) in array.extents().iter().enumerate() {
        picks[axis] = indices[axis].pick(extent, span)?;
    }
    Ok(picks)
}

/// With `spread`, the steps end in a view, and `new` goes to each of its cells.
fn write(target: &mut Value, steps: &[Step], new: Value, spread: bool) -> Outcome<()> {
    match steps {
        [] => *target = new,
        [Step::Field(field), rest @ ..] => write(&mut target.fields_mut()[*field], rest, new, spread)?,
        [Step::Index(indices, span), rest @ ..] => {
            let array = target.array_mut();
            let picks = &picks(array, indices, *span)?[..array.extents().len()];
            let (extents, mut positions) = array.positions(picks);
            if extents.is_empty() || (spread && rest.is_empty()) {
                return positions.try_for_each(|at| write(array.cell_mut(at), rest, new.clone(), spread));
            }
            let view = if rest.is_empty() {
                same_extents(&extents, new.array().extents(), *span)?;
                new
            } else {
                let mut view = array.select(picks);
                write(&mut view, rest, new, spread)?;
                view
            };
            positions.zip(view.array().iter()).for_each(|(at, cell)| *array.cell_mut(at) = cell.clone());
        }
    }
    Ok(())
}

/// The type of what `access` gives from a value of type `whole`.
fn part_type(whole: &Type, access: &Access) -> Type {
    match (access, whole) {
        (Access::Index(subscripts, _), Type::Array { element, .. }) => {
            match subscripts.iter().filter(|subscript| subscript.is_range()).count() {
                0 => Type::clone(element),
                rank => Type::Array { rank, element: element.clone() },
            }
        }
        (Access::Field(field), _) => whole.fields()[*field].clone(),
        _ => unreachable!("bug in spp: a value of type {whole} is indexed"),
    }
}
