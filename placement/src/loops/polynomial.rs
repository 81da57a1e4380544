//! Polynomials with int coefficients, in which the summary of a loop states its indices.

use std::collections::BTreeMap;

use scl_lang::ir::Var;

/// An index with more terms, or longer ones, is no longer followed.
const MOST_TERMS: usize = 32;
const MOST_FACTORS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Symbol {
    /// The same on every trip.
    Given(Var),
    /// The counter of the loop, or of the one inside it.
    Axis(usize),
    /// Known only to lie between bounds, which hold earlier symbols alone.
    Bounded(usize),
    /// Any int, which may differ from trip to trip.
    Free(Var),
}

/// The coefficient of each product, whose factors are in order. None is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Polynomial(BTreeMap<Vec<Symbol>, i64>);

impl Polynomial {
    pub fn constant(value: i64) -> Polynomial {
        Polynomial((value != 0).then_some((Vec::new(), value)).into_iter().collect())
    }

    pub fn symbol(symbol: Symbol) -> Polynomial {
        Polynomial([(vec![symbol], 1)].into())
    }

    pub fn terms(&self) -> impl Iterator<Item = (&[Symbol], i64)> + Clone {
        self.0.iter().map(|(factors, &coefficient)| (&factors[..], coefficient))
    }

    pub fn symbols(&self) -> impl Iterator<Item = Symbol> {
        self.0.keys().flatten().copied()
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms().try_fold(0, |_, (factors, value)| factors.is_empty().then_some(value))
    }

    pub fn plus(&self, other: &Polynomial) -> Option<Polynomial> {
        sum(self.0.clone().into_iter().chain(other.0.clone()).map(Some))
    }

    pub fn minus(&self, other: &Polynomial) -> Option<Polynomial> {
        self.plus(&other.times(&Polynomial::constant(-1))?)
    }

    pub fn times(&self, other: &Polynomial) -> Option<Polynomial> {
        let pairs = self.terms().flat_map(|left| other.terms().map(move |right| (left, right)));
        sum(pairs.map(|((left, a), (right, b))| {
            let mut factors = [left, right].concat();
            factors.sort();
            Some((factors, a.checked_mul(b)?)).filter(|(factors, _)| factors.len() <= MOST_FACTORS)
        }))
    }

    /// Whether each of its terms is one of a `factor` that has a single term. Nothing is wrapped around by that.
    pub fn is_multiple_of(&self, factor: &Polynomial) -> bool {
        let [(symbols @ ([] | [_]), by @ 1..)] = factor.terms().collect::<Vec<_>>()[..] else { return false };
        self.terms().all(|(own, coefficient)| {
            coefficient % by == 0 && symbols.iter().all(|symbol| own.contains(symbol))
        })
    }

    /// `a` and `b`, where it is `a * symbol + b` and `b` is free of the symbol.
    pub fn split(&self, symbol: Symbol) -> (Polynomial, Polynomial) {
        let (mut factor, mut rest) = (Polynomial::default(), Polynomial::default());
        for (mut factors, coefficient) in self.0.clone() {
            let found = factors.iter().position(|&other| other == symbol).map(|at| factors.remove(at));
            if found.is_some() { &mut factor } else { &mut rest }.0.insert(factors, coefficient);
        }
        (factor, rest)
    }
}

fn sum(terms: impl Iterator<Item = Option<(Vec<Symbol>, i64)>>) -> Option<Polynomial> {
    let mut total = BTreeMap::new();
    for term in terms {
        let (factors, coefficient) = term?;
        let entry: &mut i64 = total.entry(factors).or_default();
        *entry = entry.checked_add(coefficient)?;
    }
    total.retain(|_, coefficient| *coefficient != 0);
    (total.len() <= MOST_TERMS).then_some(Polynomial(total))
}
