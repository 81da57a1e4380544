//! Writes a random SCL program from a seed.
//!
//! The program is well typed, ends, guards its reads, and gives the same outputs however its floats are
//! regrouped: every float in it is a multiple of 1/4 below 32 in size, so that sums and products of them are
//! exact.

mod arrays;
mod grids;
mod items;
mod outputs;
mod scalars;
mod statements;
mod types;
mod values;

use std::mem;

use items::{Callable, HELPERS};
use types::Ty;

/// Lengths at the top level: nothing, fewer than the parts, and primes.
const LENGTHS: [usize; 14] = [0, 1, 2, 3, 5, 7, 11, 13, 17, 31, 37, 67, 101, 199];
/// Functions given to forms, and loops, nest at most about this deep.
const MOST_LEVELS: usize = 3;

pub fn program(seed: i64) -> String {
    let mut generator = Generator { seed, ..Generator::default() };
    let inputs = generator.inputs();
    let items = generator.items();
    let body = generator.top_level();
    format!("// Random program {seed}.\n\n{HELPERS}\n{items}\n{inputs}\n{body}")
}

#[derive(Default)]
struct Generator {
    seed: i64,
    draws: i64,
    names: usize,
    variables: Vec<Variable>,
    callables: Vec<Callable>,
    /// The inputs that hold a length.
    lengths: Vec<String>,
    /// How many loops and functions are around the text being written.
    level: usize,
    /// Variables before this one are captured, and cannot be assigned.
    first_own: usize,
    /// How many more levels the expression being written may have.
    depth: usize,
    in_loop: bool,
    /// What a `return` here would give.
    result: Option<Ty>,
}

#[derive(Clone)]
struct Variable {
    name: String,
    ty: Ty,
    level: usize,
    assignable: bool,
}

impl Generator {
    fn below(&mut self, limit: usize) -> usize {
        self.draws += 1;
        (scl_lang::scalar::random(self.seed, self.draws) * limit as f64) as usize
    }

    fn between(&mut self, least: i64, most: i64) -> i64 {
        least + self.below((most - least + 1) as usize) as i64
    }

    fn chance(&mut self, percent: usize) -> bool {
        self.below(100) < percent
    }

    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    /// One of `options`, the later ones more often, so that a program builds on what it has just computed.
    fn pick_recent<T: Clone>(&mut self, options: &[T]) -> Option<T> {
        let position = self.below(options.len()).max(self.below(options.len()));
        options.get(position).cloned()
    }

    fn fresh(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn declare(&mut self, prefix: &str, ty: &Ty, assignable: bool) -> String {
        let name = self.fresh(prefix);
        self.variables.push(Variable { name: name.clone(), ty: ty.clone(), level: self.level, assignable });
        name
    }

    /// The variables that `write` declares end with it.
    fn scoped<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.variables.len();
        let text = write(self);
        self.variables.truncate(outer);
        text
    }

    /// A scope that runs many times.
    fn repeated<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        self.level += 1;
        let text = self.scoped(write);
        self.level -= 1;
        text
    }

    /// A scope that can neither assign to the variables around it nor jump out.
    fn sealed<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let first_own = mem::replace(&mut self.first_own, self.variables.len());
        let (in_loop, result) = (mem::take(&mut self.in_loop), self.result.take());
        let text = self.scoped(write);
        (self.first_own, self.in_loop, self.result) = (first_own, in_loop, result);
        text
    }

    fn at_depth<T>(&mut self, depth: usize, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = mem::replace(&mut self.depth, depth);
        let text = write(self);
        self.depth = outer;
        text
    }

    /// A `|…|` function whose body is written from the names of its parameters.
    fn function_with(&mut self, params: &[Ty], body: impl FnOnce(&mut Self, &[String]) -> String) -> String {
        self.repeated(|this| {
            this.sealed(|this| {
                let names: Vec<_> = params.iter().map(|ty| this.declare("p", ty, false)).collect();
                format!("|{}| {}", names.join(", "), body(this, &names))
            })
        })
    }

    fn function(&mut self, params: &[Ty], result: &Ty) -> String {
        self.function_with(params, |this, _| this.at_depth(this.depth.max(1), |this| this.value(result)))
    }

    /// An expression that may mention `value` several times, by the name that it is given.
    fn naming(&mut self, value: String, write: impl FnOnce(&mut Self, &str) -> String) -> String {
        if value.chars().all(char::is_alphanumeric) {
            return write(self, &value);
        }
        let name = self.fresh("t");
        format!("({{ let {name} = {value}; {} }})", write(self, &name))
    }

    /// A length for a new array. Inside a loop or function it is short, and may differ from trip to trip.
    fn length(&mut self) -> String {
        match self.level == 0 {
            true if self.chance(40) => self.pick(&self.lengths.clone()),
            true => self.pick(&LENGTHS).to_string(),
            false if self.chance(60) => format!("abs({} % {})", self.leaf(&Ty::Int), self.between(2, 6)),
            false => self.below(4).to_string(),
        }
    }

    fn inputs(&mut self) -> String {
        let mut text = String::new();
        for _ in 0..2 {
            let name = self.declare("n", &Ty::Int, false);
            text += &format!("input {name}: int = {};\n", self.pick(&LENGTHS[2..]));
            self.lengths.push(name);
        }
        text
    }
}
