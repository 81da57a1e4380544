//! Compares two expressions on samples, in the scope of one file.

use scl_lang::check::{Request, check};
use scl_lang::data::{Data, Leaf, LeafType};
use scl_lang::reference::{Rehearsal, Stumble};
use scl_lang::scalar::{Scalar, Unary};
use scl_lang::source::FileId;
use scl_lang::syntax::ast::{Item, StmtKind};
use scl_lang::types::{ScalarType, Type};

use super::samples::{Sample, Source, agree, show};
use crate::program::Program;
use crate::term::Term;

const SAMPLES: usize = 200;
/// A comparison is given up after this many samples that take too long.
const MOST_OVERRUNS: usize = 3;
/// Of a neutral element that is searched for.
const MOST_PARTS: usize = 4;

pub struct Bench {
    /// The file with nothing but its imports, types and routines.
    declarations: Request,
}

/// Two expressions that should be equal.
pub struct Equation<'e> {
    pub inputs: &'e [(String, Source)],
    /// Statements that go before them.
    pub lets: &'e str,
    pub sides: [&'e str; 2],
    /// How a counterexample calls them.
    pub titles: [&'e str; 2],
}

impl Bench {
    pub fn new(program: &Program, file: FileId) -> Bench {
        let sources = program.sources();
        let stmts = program.analysis.files[&file].stmts.iter().filter(|stmt| {
            matches!(
                stmt.kind,
                StmtKind::Item(Item::UseModule(_) | Item::UseFile(_) | Item::Alias(..) | Item::Routine(_))
            )
        });
        let text = stmts.map(|stmt| format!("{}\n", sources.text(stmt.span))).collect();
        Bench { declarations: Request { text, path: sources.file(file).path.clone(), ..Request::default() } }
    }

    /// Whether `times(a, plus(b, c))` is `plus(times(a, b), times(a, c))`, for two `operators` that give a `ty`.
    pub fn distribution(&self, lets: &str, operators: &[Term], ty: &Type) -> Verdict {
        let [times, plus] = [0, 1].map(|index| operators[index].text());
        let lets = format!(
            "{lets}let _times = |_x, _y| {{ let _z: {ty} = ({times})(_x, _y); _z }};
             let _plus = |_x, _y| {{ let _z: {ty} = ({plus})(_x, _y); _z }};"
        );
        let [times, plus] = [(0, "times"), (1, "plus")].map(|(index, role)| {
            if operators[index].is_trivial() { operators[index].text() } else { role.to_owned() }
        });
        self.compare(&Equation {
            inputs: &["_a", "_b", "_c"].map(|name| (name.to_owned(), Source::Any(ty.clone()))),
            lets: &lets,
            sides: ["_times(_a, _plus(_b, _c))", "_plus(_times(_a, _b), _times(_a, _c))"],
            titles: [&format!("{times}(a, {plus}(b, c))"), &format!("{plus}({times}(a, b), {times}(a, c))")],
        })
    }

    /// A neutral element of `operator`, if it has one whose parts are zeros, ones and extremes.
    pub fn neutral(&self, lets: &str, operator: &str, ty: &Type) -> Option<Data> {
        let mut candidates = vec![Vec::new()];
        for (leaf, count) in ty.leaves().into_iter().zip(1..) {
            let LeafType::Scalar(scalar) = Some(leaf).filter(|_| count <= MOST_PARTS)? else { return None };
            let extended =
                |parts: &Vec<Leaf>| extremes(scalar).map(|part| [parts, &[Leaf::Scalar(part)][..]].concat());
            candidates = candidates.iter().flat_map(extended).collect();
        }
        let inputs = ["_z", "_x"].map(|name| (name.to_owned(), Source::Any(ty.clone())));
        let outputs =
            format!("{lets}let _op = {operator}; output _l = _op(_z, _x); output _r = _op(_x, _z);");
        let rehearsal = self.prepare(&inputs, &outputs)??;
        let is_neutral = |neutral: &Data| {
            (0..SAMPLES / 10).all(|number| {
                let value = Sample::new(number, SAMPLES).draw(&inputs[1].1);
                rehearsal
                    .run(vec![neutral.clone(), value.clone()])
                    .is_ok_and(|sides| sides.iter().all(|side| *side == value))
            })
        };
        candidates.into_iter().map(|leaves| Data { ty: ty.clone(), leaves }).find(is_neutral)
    }

    /// A sample on which the left side fails says nothing. One on which only the right side fails refutes.
    pub fn compare(&self, equation: &Equation) -> Verdict {
        let Equation { inputs, lets, sides: [left, right], titles } = *equation;
        let choice = ("_left".to_owned(), Source::Any(Type::BOOL));
        let outputs = format!("{lets}\noutput _side = if _left {{ ({left}) }} else {{ ({right}) }};");
        let Some(rehearsal) = self.prepare(&[inputs, &[choice]].concat(), &outputs) else {
            return Verdict::IllTyped;
        };
        let Some(rehearsal) = rehearsal else { return Verdict::Stands };
        let mut overruns = 0;
        for number in 0..SAMPLES {
            let mut sample = Sample::new(number, SAMPLES);
            let values: Vec<Data> = inputs.iter().map(|(_, source)| sample.draw(source)).collect();
            let side = |is_left| {
                let choice = Data { ty: Type::BOOL, leaves: vec![Leaf::Scalar(Scalar::Bool(is_left))] };
                rehearsal.run([&values[..], &[choice]].concat()).map(|mut outputs| outputs.remove(0))
            };
            let (left, right) = match (side(true), side(false)) {
                (Ok(left), Ok(right)) if !agree(&left, &right) => (left, format!("is {}", show(&right))),
                (Ok(left), Err(Stumble::Fault(fault))) => (left, format!("fails: {fault}")),
                (Err(Stumble::TooLarge), _) | (_, Err(Stumble::TooLarge)) if overruns == MOST_OVERRUNS => {
                    break;
                }
                (Err(Stumble::TooLarge), _) | (_, Err(Stumble::TooLarge)) => {
                    overruns += 1;
                    continue;
                }
                _ => continue,
            };
            let named = inputs.iter().zip(&values);
            let named: String = named
                .map(|((name, _), value)| format!("{} = {}, ", name.trim_start_matches('_'), show(value)))
                .collect();
            return Verdict::Refuted(format!(
                "{}{named}{} is {}, but {} {right}",
                if named.is_empty() { "" } else { "with " },
                titles[0],
                show(&left),
                titles[1]
            ));
        }
        Verdict::Stands
    }

    /// `None` if the program has an error, and `Some(None)` if it cannot be rehearsed.
    fn prepare(&self, inputs: &[(String, Source)], statements: &str) -> Option<Option<Rehearsal>> {
        let declared: String =
            inputs.iter().map(|(name, source)| format!("input {name}: {};\n", source.ty())).collect();
        let checked = check(&Request {
            text: format!("{}{declared}{statements}", self.declarations.text),
            loaded: inputs.iter().map(|(name, _)| name.clone()).collect(),
            ..self.declarations.clone()
        });
        Some(Rehearsal::new(checked.program?, checked.sources))
    }
}

fn extremes(ty: ScalarType) -> [Scalar; 4] {
    match ty {
        ScalarType::Int => [0, 1, i64::MIN, i64::MAX].map(Scalar::Int),
        ScalarType::Bool => [false, true, false, true].map(Scalar::Bool),
        _ => [0.0, 1.0, f64::NEG_INFINITY, f64::INFINITY]
            .map(|value| Unary::Convert(ty).apply(Scalar::F64(value))),
    }
}

#[derive(Clone)]
pub enum Verdict {
    /// No counterexample was found.
    Stands,
    /// With the values, and what each side gives for them.
    Refuted(String),
    /// It cannot be said of that type.
    IllTyped,
}
