//! The cost of each skeleton as formulas in its sizes, composed from those of the skeletons that it calls.
//!
//! It counts the typed tree, so a formula describes the program as written, on any machine: each scalar operation,
//! and each element that is read from or written to an array with a name. Where a size varies it takes the mean.

mod calls;
mod counter;
mod forms;
mod formula;
mod notation;
mod shape;
mod statements;

use scl_lang::source::{Sources, Span};
use scl_lang::tree::{FunctionId, InputValue, Local, Program};
use scl_lang::types::Type;

use counter::{Cost, Counter, Counting, Frame, Meter};
use formula::{Formula, Symbol};
use notation::Notation;
use shape::{Shape, field_names};

/// The expressions that counting one skeleton may visit, and all of a program's together.
const SKELETON_FUEL: usize = 100_000;
const PROGRAM_FUEL: usize = 500_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// The name and place of a skeleton or kernel, or `None` for the program's statements.
    pub skeleton: Option<(String, Span)>,
    /// `None` if it is too large to count.
    pub formulas: Option<Formulas>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Formulas {
    pub operations: String,
    pub bytes: String,
    /// Each skeleton or kernel that it calls itself, with how often.
    pub calls: Vec<(String, String)>,
    /// What the names mean that are not sizes of parameters, as sentences.
    pub legend: Vec<String>,
}

/// That of the program, then those of the skeletons and kernels that it uses, in the order of the text. One that is
/// generic has a model for each way in which it is called, as far as they differ.
pub fn models(program: &Program, sources: &Sources) -> Vec<Model> {
    let mut listed: Vec<usize> = (0..program.functions.len())
        .filter(|&id| calls::is_listed(&program.functions[id], sources))
        .collect();
    listed.sort_by_key(|&id| program.functions[id].span);
    let (mut models, mut fuel) = (Vec::new(), PROGRAM_FUEL);
    for id in [None].into_iter().chain(listed.into_iter().map(Some)) {
        let mut counter = Counter::new(program, sources, fuel.min(SKELETON_FUEL));
        fuel -= counter.fuel;
        let cost = match id {
            Some(id) => skeleton_cost(&mut counter, FunctionId(id)),
            None => program_cost(&mut counter),
        };
        fuel += counter.fuel;
        let skeleton = id.map(|id| (program.functions[id].name.clone(), program.functions[id].span));
        let model = Model { skeleton, formulas: cost.ok().map(|cost| formulas(&counter, &cost)) };
        if !models.contains(&model) {
            models.push(model);
        }
    }
    models
}

/// The size of an input, and what that is called, if it follows from the program's text: a number is its own size,
/// and anything else has that of its first array.
pub fn input_size(program: &Program, sources: &Sources, name: &str) -> Option<(String, f64)> {
    let mut counter = Counter::new(program, sources, SKELETON_FUEL);
    counter.frame = Frame::new(&program.locals, parameters(&program.locals[..program.inputs.len()]));
    for (local, input) in program.inputs.iter().enumerate() {
        if let InputValue::Computed(value) = &input.value {
            counter.frame.locals[local] = counter.stored(value).ok()?;
        }
        if input.name == name {
            return match (&counter.frame.locals[local], &input.ty) {
                (Shape::Constant(value), _) => {
                    Some((name.into(), value.to_f64())).filter(|(_, size)| size.is_finite())
                }
                (shape, ty) => Some((count_name(name, ty)?, shape.arrays().first()?.count().as_constant()?)),
            };
        }
    }
    None
}

/// What the number of elements of the first array in a value is called.
fn count_name(name: &str, ty: &Type) -> Option<String> {
    match ty {
        Type::Array { rank: 1, .. } => Some(format!("len({name})")),
        Type::Array { .. } => Some(format!("cells({name})")),
        _ => field_names(ty)
            .iter()
            .zip(ty.fields())
            .find_map(|(field, ty)| count_name(&format!("{name}.{field}"), ty)),
    }
}

fn program_cost(counter: &mut Counter) -> Counting<Cost> {
    let program = counter.program;
    counter.frame = Frame::new(&program.locals, parameters(&program.locals[..program.inputs.len()]));
    counter.apart(|counter| counter.block(&program.body)).map(|(_, cost)| cost)
}

fn skeleton_cost(counter: &mut Counter, id: FunctionId) -> Counting<Cost> {
    let function = &counter.program.functions[id.0];
    let (mut result, mut cost) =
        counter.enter(id, parameters(&function.locals[..function.arity]), function.span)?;
    cost.add(Meter::Bytes, &result.store(&function.result, false));
    Ok(cost)
}

/// Of two sizes that are equal, the one that keeps its name is that of an array, and then the earlier.
fn parameters(locals: &[Local]) -> Vec<Shape> {
    let mut count = 0;
    let mut size = |name: String| {
        count += 1;
        Formula::from(Symbol::Size(if name.contains('(') { count } else { usize::MAX / 2 + count }, name))
    };
    let shape = |(k, local): (usize, &Local)| {
        // Two functions that are passed in may each have captured something of the same name.
        let namesakes = locals[..k].iter().filter(|earlier| earlier.name == local.name).count();
        Shape::named(&format!("{}{}", local.name, "'".repeat(namesakes)), &local.ty, &mut size)
    };
    locals.iter().enumerate().map(shape).collect()
}

fn formulas(counter: &Counter, cost: &Cost) -> Formulas {
    let cost =
        Cost(cost.0.iter().map(|(meter, amount)| (meter.clone(), counter.simplified(amount))).collect());
    let notation = Notation::of(cost.0.values(), counter.sources);
    let calls = cost.0.iter().filter_map(|(meter, count)| match meter {
        Meter::Calls(name) if !count.is_zero() => Some((name.clone(), notation.write(count))),
        _ => None,
    });
    Formulas {
        operations: notation.write(&cost.of(&Meter::Operations)),
        bytes: notation.write(&cost.of(&Meter::Bytes)),
        calls: calls.collect(),
        legend: notation.legend(|span| counter.expected.get(&span).map(|&trips| counter.sources.text(trips))),
    }
}
