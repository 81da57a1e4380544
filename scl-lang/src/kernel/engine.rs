//! A Rhai engine with SCL's arithmetic and no way to reach the outside world.

use std::any::TypeId;
use std::collections::BTreeSet;

use rhai::packages::{Package, StandardPackage};
use rhai::{Array, Dynamic, Engine, EvalAltResult, OptimizationLevel, Position};

use super::arithmetic::{ASSIGNING, Action, OPERATIONS, Operation, SCALARS};
use super::values::{self, View};
use crate::fault::FaultKind;
use crate::reference::Steps;
use crate::scalar::{Scalar, Unary};
use crate::types::ScalarType;

/// Functions of Rhai's that would give a kernel a side effect.
pub const FORBIDDEN: [&str; 5] = ["print", "debug", "eval", "sleep", "timestamp"];

const MOST_NESTING: usize = 500;
/// Open calls of closures within one kernel. Calls of kernels are counted by the interpreter.
const MOST_CLOSURE_CALLS: usize = 64;

pub type RhaiResult<T> = Result<T, Box<EvalAltResult>>;

/// One of SCL's errors, on its way through Rhai, which adds the position.
#[derive(Clone)]
pub struct Raised(pub FaultKind, pub Vec<Scalar>);

pub fn new() -> Engine {
    let mut engine = Engine::new_raw();
    engine.register_global_module(StandardPackage::new().as_shared_module());
    engine.set_optimization_level(OptimizationLevel::None);
    engine.set_strict_variables(true);
    engine.set_max_expr_depths(MOST_NESTING, MOST_NESTING);
    engine.set_max_call_levels(MOST_CLOSURE_CALLS);
    // Otherwise Rhai's own operators run, whatever is registered.
    engine.set_fast_operators(false);
    engine.disable_symbol("import");
    OPERATIONS.iter().for_each(|operation| register_operation(&mut engine, operation));
    engine.register_fn("range", range).register_iterator::<Steps>();
    engine.register_fn("pad", pad);
    View::register(&mut engine);
    // A function pointer made from a string gets past the check of names.
    engine
        .register_fn("sleep", |_: i64| ())
        .register_fn("sleep", |_: f64| ())
        .register_fn("timestamp", || ());
    engine
}

/// The name and arity of every function that `engine` knows.
pub fn function_names(engine: &Engine) -> BTreeSet<(String, usize)> {
    let name =
        |function: rhai::FuncInfo| Some((function.metadata.name.to_string(), function.metadata.num_params));
    engine.collect_fn_metadata(None, name, true).into_iter().collect()
}

pub fn raise(kind: FaultKind, values: Vec<Scalar>) -> Box<EvalAltResult> {
    throw(Dynamic::from(Raised(kind, values)))
}

pub fn throw(value: Dynamic) -> Box<EvalAltResult> {
    Box::new(EvalAltResult::ErrorRuntime(value, Position::NONE))
}

fn register_operation(engine: &mut Engine, operation: &Operation) {
    let signatures: Vec<Vec<ScalarType>> = match operation.arity() {
        1 => SCALARS.iter().map(|&a| vec![a]).collect(),
        _ => SCALARS.iter().flat_map(|&a| SCALARS.iter().map(move |&b| vec![a, b])).collect(),
    };
    for operands in signatures {
        let Some(common) = operation.common_type(&operands) else { continue };
        let types: Vec<_> = operands.iter().copied().map(type_id).collect();
        let action = operation.action;
        engine.register_raw_fn(operation.name, &types, move |_, args| apply(action, common, args));
        if operation.arity() == 2 && ASSIGNING.contains(&operation.name) {
            engine.register_raw_fn(format!("{}=", operation.name), &types, move |_, args| {
                *args[0] = apply(action, common, args)?;
                Ok(())
            });
        }
    }
}

fn apply(action: Action, common: ScalarType, args: &[&mut Dynamic]) -> RhaiResult<Dynamic> {
    let operand = |k: usize| match values::to_scalar(args[k]).expect("bug in spp: an operand is not a scalar")
    {
        scalar if scalar.ty() == common => scalar,
        scalar => Unary::Convert(common).apply(scalar),
    };
    action.apply(operand).map(values::from_scalar).map_err(|(kind, values)| raise(kind, values))
}

fn type_id(ty: ScalarType) -> TypeId {
    values::from_scalar(Scalar::zero(ty)).type_id()
}

/// Rhai's own drops the last value before an overflow.
fn range(next: i64, end: i64, step: i64) -> RhaiResult<Steps> {
    if step == 0 { Err(raise(FaultKind::ZeroStep, Vec::new())) } else { Ok(Steps { next, end, step }) }
}

/// Rhai's own aborts when memory runs out.
fn pad(array: &mut Array, length: i64, item: Dynamic) -> RhaiResult<()> {
    let missing = usize::try_from(length).unwrap_or(0).saturating_sub(array.len());
    array.try_reserve(missing).map_err(|_| raise(FaultKind::OutOfMemory, vec![Scalar::Int(length)]))?;
    array.resize(array.len() + missing, item);
    Ok(())
}
