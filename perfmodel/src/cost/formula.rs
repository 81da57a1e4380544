//! Sums of products of sizes. Like terms are always merged, so equal formulas have one form.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::{Add, Mul, Sub};

use scl_lang::source::Span;

/// A coefficient this near zero is what rounding left of terms that cancel.
const NEGLIGIBLE: f64 = 1e-9;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Formula(BTreeMap<Product, Coefficient>);

/// Each symbol with its power, which is not zero.
pub type Product = BTreeMap<Symbol, i32>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Symbol {
    /// What only a run can tell, with the place where it arises.
    Unknown(Unknown, Span),
    /// A size of a parameter, after its rank in the order in which sizes are written.
    Size(usize, String),
    /// A function of formulas, such as `log2`. With no name, it stands for its one argument.
    Apply(String, Vec<Formula>),
    /// The number of the current trip or point, from 0, in the loop or form at this depth.
    Index(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unknown {
    Trips,
    /// The elements that pass a filter.
    Kept,
    /// A size that depends on the data.
    Size,
    /// An extent of a variable that a loop or branch changes.
    Extent(String),
    /// The operations of one call of a kernel whose code cannot be seen.
    Work(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Coefficient(f64);

impl Formula {
    pub fn terms(&self) -> impl Iterator<Item = (&Product, f64)> {
        self.0.iter().map(|(product, coefficient)| (product, coefficient.0))
    }

    pub fn of_terms(terms: impl IntoIterator<Item = (Product, f64)>) -> Formula {
        let mut sum = BTreeMap::<Product, Coefficient>::new();
        for (mut product, coefficient) in terms {
            product.retain(|_, power| *power != 0);
            sum.entry(product).or_insert(Coefficient(0.0)).0 += coefficient;
        }
        sum.retain(|_, coefficient| coefficient.0.abs() > NEGLIGIBLE);
        Formula(sum)
    }

    pub fn apply(function: &str, arguments: Vec<Formula>) -> Formula {
        match arguments.first().and_then(Formula::as_constant) {
            Some(count) if function == "log2" => count.max(1.0).log2().ceil().into(),
            _ => Symbol::Apply(function.into(), arguments).into(),
        }
    }

    pub fn is_zero(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_constant(&self) -> Option<f64> {
        self.terms().map(|(product, value)| product.is_empty().then_some(value)).sum()
    }

    pub fn as_symbol(&self) -> Option<&Symbol> {
        let symbol = self.0.keys().next()?.keys().next()?;
        (*self == symbol.clone().into()).then_some(symbol)
    }

    /// All that it holds, in the arguments of functions too, with repeats.
    pub fn symbols(&self) -> Vec<&Symbol> {
        let mut symbols = Vec::new();
        for symbol in self.0.keys().flat_map(Product::keys) {
            symbols.push(symbol);
            if let Symbol::Apply(_, arguments) = symbol {
                symbols.extend(arguments.iter().flat_map(Formula::symbols));
            }
        }
        symbols
    }

    /// Whether it changes from point to point, or from trip to trip.
    pub fn varies(&self) -> bool {
        self.symbols().iter().any(|symbol| matches!(symbol, Symbol::Index(_)))
    }

    /// The highest degree of a term.
    pub fn degree(&self) -> i32 {
        self.0.keys().map(|product| product.values().map(|power| power.abs()).sum()).max().unwrap_or(0)
    }

    /// A power of zero is zero: there is no work in each of no rows.
    pub fn power(&self, exponent: i32) -> Formula {
        match self.0.len() {
            0 | 1 => Formula::of_terms(self.terms().map(|(product, coefficient)| {
                let powers =
                    product.iter().map(|(symbol, power)| (symbol.clone(), power.saturating_mul(exponent)));
                (powers.collect(), coefficient.powi(exponent))
            })),
            _ if exponent < 0 => Formula::apply("", vec![self.clone()]).power(exponent),
            _ => (0..exponent).fold(1.0.into(), |product, _| &product * self),
        }
    }

    /// The greater coefficient of each term: at least either, since sizes are not negative.
    pub fn cover(&self, other: &Formula) -> Formula {
        let excess = other - self;
        self + &Formula::of_terms(excess.terms().map(|(product, more)| (product.clone(), more.max(0.0))))
    }

    pub fn replace(&self, old: &Symbol, new: &Formula) -> Formula {
        self.rewrite(&|symbol| match symbol {
            _ if symbol == old => new.clone(),
            Symbol::Apply(name, arguments) => {
                Formula::apply(name, arguments.iter().map(|argument| argument.replace(old, new)).collect())
            }
            _ => symbol.clone().into(),
        })
    }

    /// Its sum for `index` from 0 to just below `count`. That is exact for powers of the index; as a divisor and in
    /// the argument of a function, the index is taken at its mean.
    pub fn sum_over(&self, index: &Symbol, count: &Formula) -> Formula {
        let mean = count.mean_index();
        self.terms().fold(Formula::default(), |sum, (product, coefficient)| {
            let mut rest = product.clone();
            let power = if rest.get(index) > Some(&0) { rest.remove(index).unwrap_or(0) } else { 0 };
            &sum + &(&Formula::of_terms([(rest, coefficient)]).replace(index, &mean)
                * &power_sum(power, count))
        })
    }

    /// The mean of the numbers from 0 to just below this.
    pub fn mean_index(&self) -> Formula {
        &(self - &1.0.into()) * 0.5
    }

    fn rewrite(&self, image: &dyn Fn(&Symbol) -> Formula) -> Formula {
        self.terms().fold(Formula::default(), |sum, (product, coefficient)| {
            let factors = product.iter().map(|(symbol, &power)| image(symbol).power(power));
            &sum + &factors.fold(coefficient.into(), |term: Formula, factor| &term * &factor)
        })
    }
}

/// The sum of `i^power` for `i` below `n`, from the identity `n^(p + 1) = Σ C(p + 1, k)·S(k)` over `k ≤ p`.
fn power_sum(power: i32, n: &Formula) -> Formula {
    let mut sums: Vec<Formula> = Vec::new();
    for p in 0..=power {
        let (mut rest, mut binomial) = (n.power(p + 1), 1.0);
        for (k, sum) in (0..).zip(&sums) {
            rest = &rest - &(sum * binomial);
            binomial *= f64::from(p + 1 - k) / f64::from(k + 1);
        }
        sums.push(&rest * f64::from(p + 1).recip());
    }
    sums.pop().unwrap_or_default()
}

impl From<f64> for Formula {
    fn from(value: f64) -> Formula {
        Formula::of_terms([(Product::new(), value)])
    }
}

impl From<Symbol> for Formula {
    fn from(symbol: Symbol) -> Formula {
        Formula::of_terms([([(symbol, 1)].into(), 1.0)])
    }
}

impl Add for &Formula {
    type Output = Formula;

    fn add(self, other: &Formula) -> Formula {
        Formula::of_terms(self.terms().chain(other.terms()).map(|(product, value)| (product.clone(), value)))
    }
}

impl Sub for &Formula {
    type Output = Formula;

    fn sub(self, other: &Formula) -> Formula {
        self + &(other * -1.0)
    }
}

impl Mul<f64> for &Formula {
    type Output = Formula;

    fn mul(self, factor: f64) -> Formula {
        self * &Formula::from(factor)
    }
}

impl Mul for &Formula {
    type Output = Formula;

    fn mul(self, other: &Formula) -> Formula {
        let pairs = self.terms().flat_map(|left| other.terms().map(move |right| (left, right)));
        Formula::of_terms(pairs.map(|((left, a), (right, b))| {
            let mut product = left.clone();
            for (symbol, power) in right {
                let own = product.entry(symbol.clone()).or_default();
                *own = own.saturating_add(*power);
            }
            (product, a * b)
        }))
    }
}

impl Eq for Coefficient {}

impl Ord for Coefficient {
    fn cmp(&self, other: &Coefficient) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for Coefficient {
    fn partial_cmp(&self, other: &Coefficient) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
