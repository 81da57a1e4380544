//! From a term back to text. Parentheses are added where the grammar needs them, a bound variable is renamed if its
//! name would hide another, and a call that overflows its line gets a line for each argument.

use rustc_hash::{FxHashMap, FxHashSet};
use scl_lang::syntax::ast::Operator;

use super::{Shape, Term, Var, last_indentation};

const WIDTH: usize = 110;
const INDENT: &str = "    ";

const LOOSEST: u8 = 0;
const SIGN: u8 = 10;
const POWER: u8 = 11;
const SUFFIX: u8 = 12;

/// How tightly a term must bind to stand in some place without parentheses.
#[derive(Clone, Copy)]
pub struct Slot(u8);

struct Printer {
    out: String,
    names: FxHashMap<Var, String>,
    /// Whether everything stays on its line, as for measuring.
    flat: bool,
}

impl Slot {
    pub const ANY: Slot = Slot(LOOSEST);

    pub fn needs_parentheses(self, term: &Term) -> bool {
        term.tightness() < self.0
    }
}

impl Term {
    /// Its text, where it follows `line` on a line.
    pub fn print_after(&self, line: &str) -> String {
        self.printed(line, false)
    }

    /// Its text with no line broken for length.
    pub fn text(&self) -> String {
        self.printed("", true)
    }

    fn printed(&self, line: &str, flat: bool) -> String {
        let names = self.free_variables().into_iter().map(|var| (var.clone(), var.name.clone())).collect();
        let mut printer = Printer { out: line.to_owned(), names, flat };
        printer.term(self);
        printer.out.split_off(line.len())
    }

    pub fn slot(&self, index: usize) -> Slot {
        let (before, after) = (self.gaps[index].trim_end(), self.gaps[index + 1].trim_start());
        Slot(match self.shape {
            _ if before.ends_with('(') && after.starts_with(')') => LOOSEST,
            Shape::Binary(Operator::Pow) => [SUFFIX, SIGN][index],
            Shape::Binary(op) if index == 0 && !is_comparison(op) => tightness(op),
            Shape::Binary(op) => tightness(op) + 1,
            Shape::Negate | Shape::Not => SIGN,
            Shape::Field(_) | Shape::Index(_) | Shape::Call if index == 0 => SUFFIX,
            _ => LOOSEST,
        })
    }

    pub fn is_expression(&self) -> bool {
        use Shape::*;
        let is_statement =
            matches!(self.shape, Let | Assign(_) | Discard | While | For | Break | Continue | Return);
        !is_statement && !matches!(self.shape, Attributed | Typed | Type(_) | Binder(_) | Ignore)
    }

    fn tightness(&self) -> u8 {
        match self.shape {
            Shape::Binary(op) => tightness(op),
            Shape::Negate | Shape::Not => SIGN,
            // As an operand, a brace at the start of a statement would end that statement.
            Shape::Lambda | Shape::If | Shape::Block | Shape::Bindings => LOOSEST,
            _ => SUFFIX,
        }
    }
}

impl Printer {
    fn term(&mut self, term: &Term) {
        if let Shape::Local(var) | Shape::Binder(var) = &term.shape {
            return self.out.push_str(self.names.get(var).unwrap_or(&var.name));
        }
        let margin = format!("\n{}", last_indentation(&self.out));
        let gaps = self.layout(term);
        for (index, child) in term.children.iter().enumerate() {
            self.out += &gaps[index].replace('\n', &margin);
            if term.is_scope() {
                self.choose_names(term, index);
            }
            let parenthesised = term.slot(index).needs_parentheses(child);
            self.out.extend(parenthesised.then_some('('));
            self.term(child);
            self.out.extend(parenthesised.then_some(')'));
        }
        self.out += &gaps[term.children.len()].replace('\n', &margin);
    }

    fn layout(&self, term: &Term) -> Vec<String> {
        let mut gaps = term.gaps.to_vec();
        let count = term.children.len();
        let is_plain = || term.gaps.iter().all(|gap| !gap.contains(['\n', '/'])) && term.gaps[0].is_empty();
        if !self.flat && term.shape == Shape::Call && count > 2 && is_plain() && self.overflows(term) {
            for gap in &mut gaps[1..count] {
                *gap = format!("{}\n{INDENT}", gap.replace(' ', ""));
            }
            let closing = gaps[count].trim_end_matches(')');
            if closing.trim().is_empty() && gaps[count].matches(')').count() == 1 {
                gaps[count] = ",\n)".to_owned();
            }
        }
        gaps
    }

    fn overflows(&self, term: &Term) -> bool {
        let column = self.out.len() - self.out.rfind('\n').map_or(0, |newline| newline + 1);
        column + term.text().lines().next().map_or(0, str::len) >= WIDTH
    }

    /// Names what child `index` declares, so that it hides nothing that the later children read.
    fn choose_names(&mut self, scope: &Term, index: usize) {
        let declared = scope.children[index].declared();
        if declared.is_empty() {
            return;
        }
        let mut taken: FxHashSet<String> = FxHashSet::default();
        for later in &scope.children[index + 1..] {
            later.each(&mut |term| match &term.shape {
                Shape::Local(var) if !declared.contains(&var) => taken.extend(self.names.get(var).cloned()),
                Shape::Global(global) if !global.is_type => drop(taken.insert(global.name.clone())),
                _ => {}
            });
        }
        if scope.shape == Shape::Lambda {
            taken.extend(
                scope.children[..index].iter().flat_map(Term::declared).map(|var| self.names[var].clone()),
            );
        }
        for var in declared {
            let mut names =
                [var.name.clone()].into_iter().chain((2..).map(|number| format!("{}_{number}", var.name)));
            let name = names.find(|name| !taken.contains(name)).expect("the names never run out");
            taken.insert(name.clone());
            self.names.insert(var.clone(), name);
        }
    }
}

fn is_comparison(op: Operator) -> bool {
    tightness(op) == tightness(Operator::Eq)
}

fn tightness(op: Operator) -> u8 {
    use Operator::*;
    match op {
        Or => 1,
        And => 2,
        Eq | Ne | Lt | Le | Gt | Ge => 3,
        BitOr => 4,
        BitXor => 5,
        BitAnd => 6,
        Shl | Shr => 7,
        Add | Sub => 8,
        Mul | Div | Rem => 9,
        Pow => POWER,
    }
}
