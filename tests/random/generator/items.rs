//! Skeletons and kernels, and calls of them.

use super::Generator;
use super::types::{Ty, commas};

/// Skeletons that every program may call; the first four are checked at each call.
pub const HELPERS: &str = "\
skeleton clip(xs, most) { xs[..min(len(xs), most)] }
skeleton window(xs, at) { let start = abs(at % (len(xs) + 1)); xs[start..min(start + 4, len(xs))] }
skeleton corner(g) { g[..min(shape(g).0, 2), ..min(shape(g).1, 3)] }
skeleton twice(f, x) { f(f(x)) }
skeleton uneven_lengths(total: int, rows: int, seed: int) -> [int] {
    let cuts = concat([0], sort(tabulate(rows - 1, |i| to_int(random(seed, i) * total))), [total]);
    cuts[1..] - cuts[..rows]
}
";

#[derive(Clone)]
pub struct Callable {
    name: String,
    params: Vec<Ty>,
    result: Ty,
}

impl Generator {
    /// They see nothing of the top level.
    pub fn items(&mut self) -> String {
        let inputs = std::mem::take(&mut self.variables);
        let mut text = String::new();
        for _ in 0..self.between(1, 3) {
            let name = self.fresh("f");
            let (item, params, result) = self.repeated(|this| match this.below(4) {
                0 => this.kernel(&name),
                1 => this.recursive_skeleton(&name),
                _ => this.skeleton(&name),
            });
            text += &format!("{item}\n");
            self.callables.push(Callable { name, params, result });
        }
        self.variables = inputs;
        text
    }

    /// A call that gives `ty`, if some item does.
    pub fn call(&mut self, ty: &Ty) -> Option<String> {
        let fitting: Vec<_> =
            self.callables.iter().filter(|callable| callable.result == *ty).cloned().collect();
        let callable = self.pick_recent(&fitting).filter(|_| self.level < 2)?;
        Some(self.call_of(&callable))
    }

    /// A `let` for a call of item `number`, if there is one.
    pub fn first_call(&mut self, number: usize) -> Option<String> {
        let callable = self.callables.get(number)?.clone();
        let (value, ty) = if self.chance(40) && callable.result.can_nest() {
            let (length, f) =
                (self.length(), self.function_with(&[Ty::Int], |this, _| this.call_of(&callable)));
            (format!("tabulate({length}, {f})"), callable.result.list())
        } else {
            (self.call_of(&callable), callable.result)
        };
        Some(format!("let {} = {value};", self.declare("v", &ty, true)))
    }

    fn call_of(&mut self, callable: &Callable) -> String {
        format!("{}({})", callable.name, commas(callable.params.iter().map(|ty| self.value(ty))))
    }

    fn skeleton(&mut self, name: &str) -> (String, Vec<Ty>, Ty) {
        let params = vec![self.array_type(), self.new_type(1), Ty::Int];
        let result = if self.chance(50) { params[0].clone() } else { self.new_type(1) };
        let typed = self.chance(60);
        let declared = commas(params.iter().map(|ty| match self.declare("a", ty, true) {
            name if typed => format!("{name}: {ty}"),
            name => name,
        }));
        let arrow = if typed { format!(" -> {result}") } else { String::new() };
        self.result = typed.then(|| result.clone());
        let body =
            self.at_depth(2, |this| format!("    {}\n    {}", this.statements(3), this.value(&result)));
        self.result = None;
        (format!("skeleton {name}({declared}){arrow} {{\n{body}\n}}"), params, result)
    }

    fn recursive_skeleton(&mut self, name: &str) -> (String, Vec<Ty>, Ty) {
        let element = self.new_type(0);
        let first = self.declare("x", &element, false);
        let leaf = self.at_depth(1, |this| this.value(&Ty::Int));
        let (left, right) = (format!("{name}(xs[..half])"), format!("{name}(xs[half..])"));
        let (result, empty, single, joined) = match self.below(4) {
            3 => (Ty::Int, "2", leaf, format!("let (a, b) = partition(|| {left}, || {right}); a - 2 * b")),
            0 => (Ty::Int.list(), "[]", format!("[{leaf}]"), format!("concat({right}, {left})")),
            1 => (
                Ty::Int,
                "0",
                leaf,
                format!("sum(teamsplit(split(xs, 2), |part| {name}(part) * len(part))) + half"),
            ),
            _ => (Ty::Int, "1", leaf, format!("3 * {left} - {right}")),
        };
        let text = format!(
            "skeleton {name}(xs: [{element}]) -> {result} {{
    if len(xs) == 0 {{ return {empty}; }}
    if len(xs) == 1 {{ let {first} = xs[0]; return {single}; }}
    let half = len(xs) / 2;
    {joined}\n}}"
        );
        (text, vec![element.list()], result)
    }

    fn kernel(&mut self, name: &str) -> (String, Vec<Ty>, Ty) {
        let (step, test) = (self.rhai_int(2), format!("{} % 3 == 0", self.rhai_int(1)));
        let jump = self.pick(&["break", "continue", "k += 1"]);
        let (result, body) = match self.below(3) {
            0 => (Ty::Int, format!("for (x, i) in xs {{ if {test} {{ {jump}; }} k = {step}; }} k")),
            1 => (
                Ty::Int.list(),
                format!("let ys = []; for (x, i) in xs {{ if {test} {{ {jump}; }} ys.push({step}); }} ys"),
            ),
            _ => (
                Ty::Int.list(),
                format!(
                    "for i in 1..xs.len() {{ let x = xs[-i]; if {test} {{ {jump}; }} xs[i - 1] += {step}; }} xs"
                ),
            ),
        };
        (
            format!("kernel {name}(xs: [int], k: int) -> {result} {{\n    {body}\n}}"),
            vec![Ty::Int.list(), Ty::Int],
            result,
        )
    }

    /// An expression in a kernel's `x`, `i` and `k`.
    fn rhai_int(&mut self, depth: usize) -> String {
        match depth {
            0 => self.pick(&["x", "x", "i", "k", "k", "7", "xs.len()"]).to_owned(),
            _ => format!(
                "({} {} {})",
                self.rhai_int(depth - 1),
                self.pick(&["+", "-", "*", "^"]),
                self.rhai_int(depth - 1)
            ),
        }
    }
}
