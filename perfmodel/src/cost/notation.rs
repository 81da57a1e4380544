//! Writes formulas for people: the highest terms first, common factors drawn out, and unknowns named by their lines.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use scl_lang::source::{FileId, Sources, Span};

use super::formula::{Formula, Product, Symbol, Unknown};

/// A coefficient is written as a fraction if it has a denominator up to this.
const LARGEST_DENOMINATOR: u32 = 120;

/// Names the unknowns of some formulas that are read together.
pub struct Notation<'a> {
    sources: &'a Sources,
    unknowns: BTreeSet<(&'a Unknown, Span)>,
}

impl<'a> Notation<'a> {
    pub fn of(formulas: impl Iterator<Item = &'a Formula>, sources: &'a Sources) -> Notation<'a> {
        let unknowns = formulas.flat_map(Formula::symbols).filter_map(|symbol| match symbol {
            Symbol::Unknown(what, span) => Some((what, *span)),
            _ => None,
        });
        Notation { sources, unknowns: unknowns.collect() }
    }

    /// A sentence on each unknown. `expected` gives the trips that `@expect` states for a loop.
    pub fn legend(&self, expected: impl Fn(Span) -> Option<&'a str>) -> Vec<String> {
        let sentence = |&(what, span): &(&Unknown, Span)| {
            let (name, at) = (self.unknown(what, span), self.sources.position(span));
            let hint = expected(span).map(|trips| format!(", expected to be {trips}")).unwrap_or_default();
            match what {
                Unknown::Trips => format!("{name} is the mean number of trips of the loop at {at}{hint}"),
                Unknown::Kept => {
                    format!("{name} is the mean number of elements that the filter at {at} keeps")
                }
                Unknown::Size => format!("{name} is the size at {at}, which depends on the data"),
                Unknown::Extent(_) => {
                    format!("{name} is the mean of a size that the statement at {at} changes")
                }
                Unknown::Work(_) => {
                    format!("{name} is the work of one call, which cannot be counted; `@cost` can state it")
                }
            }
        };
        self.unknowns.iter().map(sentence).collect()
    }

    pub fn write(&self, formula: &Formula) -> String {
        let mut text = String::new();
        for (negative, summand) in self.summands(formula) {
            text += match (text.is_empty(), negative) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            };
            text += &summand;
        }
        if text.is_empty() { "0".into() } else { text }
    }

    /// Each with whether it is subtracted.
    fn summands(&self, formula: &Formula) -> Vec<(bool, String)> {
        let Some((factor, power)) = common_factor(formula) else {
            let mut terms: Vec<_> = formula.terms().collect();
            terms.sort_by_key(|&(product, value)| (Reverse(product.values().sum::<i32>()), value < 0.0));
            return terms
                .into_iter()
                .map(|(product, value)| (value < 0.0, self.term(product, value.abs())))
                .collect();
        };
        let with = formula.terms().filter(|(product, _)| product.contains_key(factor));
        let with = Formula::of_terms(with.map(|(product, value)| (product.clone(), value)));
        let inner = &with * &Formula::from(factor.clone()).power(-power);
        let bracketed = self.summands(&inner).len() > 1;
        let inner = if bracketed { format!("({})", self.write(&inner)) } else { self.write(&inner) };
        let mut summands = vec![(false, format!("{}·{inner}", self.power(factor, power)))];
        summands.extend(self.summands(&(formula - &with)));
        summands
    }

    fn term(&self, product: &Product, coefficient: f64) -> String {
        let (numerator, denominator) = fraction(coefficient);
        let [above, below] = [(1, numerator), (-1, denominator)].map(|(sign, number)| {
            let powers = product.iter().filter(|(_, power)| power.signum() == sign);
            let powers = powers.map(|(symbol, power)| self.power(symbol, power.abs()));
            (number != "1").then_some(number).into_iter().chain(powers).collect::<Vec<_>>()
        });
        let top = if above.is_empty() { "1".into() } else { above.join("·") };
        match &below[..] {
            [] => top,
            [only] => format!("{top}/{only}"),
            _ => format!("{top}/({})", below.join("·")),
        }
    }

    fn power(&self, symbol: &Symbol, power: i32) -> String {
        if power == 1 { self.symbol(symbol) } else { format!("{}^{power}", self.symbol(symbol)) }
    }

    fn symbol(&self, symbol: &Symbol) -> String {
        match symbol {
            Symbol::Unknown(what, span) => self.unknown(what, *span),
            Symbol::Size(_, name) => name.clone(),
            Symbol::Apply(name, arguments) => {
                format!("{name}({})", arguments.iter().map(|a| self.write(a)).collect::<Vec<_>>().join(", "))
            }
            Symbol::Index(depth) => format!("index{depth}"),
        }
    }

    fn unknown(&self, what: &Unknown, span: Span) -> String {
        let word = match what {
            Unknown::Trips => "trips",
            Unknown::Kept => "kept",
            Unknown::Size => "size",
            Unknown::Extent(name) => name,
            Unknown::Work(kernel) => return format!("work({kernel})"),
        };
        let at = self.sources.position(span);
        let shares_line = |&(other, elsewhere): &(&Unknown, Span)| {
            let there = self.sources.position(elsewhere);
            other == what && elsewhere != span && (there.file, there.line) == (at.file, at.line)
        };
        let module = Path::new(at.file).file_stem().filter(|_| span.file != FileId::MAIN);
        let module = module.map(|stem| format!("{}:", stem.display())).unwrap_or_default();
        let column =
            if self.unknowns.iter().any(shares_line) { format!(":{}", at.column) } else { String::new() };
        format!("{word}@{module}{}{column}", at.line)
    }
}

/// A symbol that several terms have to one power, and none to another. Trips come first, so that the cost of one
/// trip shows; otherwise it is the commonest.
fn common_factor(formula: &Formula) -> Option<(&Symbol, i32)> {
    let mut powers: BTreeMap<&Symbol, Vec<i32>> = BTreeMap::new();
    for (symbol, &power) in formula.terms().flat_map(|(product, _)| product) {
        powers.entry(symbol).or_default().push(power);
    }
    powers.retain(|_, all| all.len() > 1 && all.iter().all(|&power| power > 0 && power == all[0]));
    let is_trips = |symbol: &Symbol| matches!(symbol, Symbol::Unknown(Unknown::Trips, _));
    let best = powers.into_iter().min_by_key(|(symbol, all)| (!is_trips(symbol), Reverse(all.len())));
    best.map(|(symbol, all)| (symbol, all[0]))
}

/// A numerator and a denominator.
fn fraction(value: f64) -> (String, String) {
    let is_whole = |number: f64| (0.5..1e15).contains(&number) && (number - number.round()).abs() < 1e-6;
    match (1..=LARGEST_DENOMINATOR).find(|&denominator| is_whole(value * f64::from(denominator))) {
        Some(denominator) => (format!("{:.0}", value * f64::from(denominator)), denominator.to_string()),
        None if is_whole(value.recip()) => ("1".into(), format!("{:.0}", value.recip())),
        None => (format!("{value:.2e}"), "1".into()),
    }
}
