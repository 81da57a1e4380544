//! The values of `--sweep`: how its text splits into SCL expressions, and the number in which they differ.

use std::str::FromStr;

#[derive(Clone, Debug, PartialEq)]
pub struct Values {
    pub input: String,
    /// At least one.
    pub expressions: Vec<String>,
}

/// Expressions that differ in one number only, such as `poisson3d(16)` and `poisson3d(32)`.
#[derive(Debug, PartialEq)]
pub struct Pattern<'a> {
    before: &'a str,
    after: &'a str,
}

/// A search between two whole numbers ends when they differ by one part in this many.
const PRECISION: u64 = 50;

impl FromStr for Values {
    type Err = &'static str;

    /// Only a comma outside all brackets separates values.
    fn from_str(text: &str) -> Result<Values, &'static str> {
        let (input, list) = super::arguments::named::<String>(text)?;
        let mut depth = 0;
        let separates = |c: char| {
            depth += i64::from("([{".contains(c)) - i64::from(")]}".contains(c));
            c == ',' && depth == 0
        };
        let expressions: Vec<String> =
            list.split_terminator(separates).map(|text| text.trim().into()).collect();
        match expressions.iter().any(String::is_empty) {
            true => Err("a value is empty"),
            false => Ok(Values { input, expressions }),
        }
    }
}

impl<'a> Pattern<'a> {
    pub fn of(expressions: &[&'a str]) -> Option<Pattern<'a>> {
        let first = *expressions.first()?;
        let fits = |pattern: &Pattern| expressions.iter().all(|text| pattern.number(text).is_some());
        let mut patterns = first.match_indices(|c: char| c.is_ascii_digit()).filter_map(|(start, _)| {
            let before = &first[..start];
            let in_a_word = before.ends_with(|c: char| c.is_alphanumeric() || c == '_' || c == '.');
            (!in_a_word).then(|| Pattern { before, after: after_number(&first[start..]) })
        });
        patterns.find(fits)
    }

    /// The expression with a letter for its number.
    pub fn name(&self) -> String {
        format!("N in {}N{}", self.before, self.after)
    }

    pub fn number(&self, expression: &str) -> Option<f64> {
        self.literal(expression)?.parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// An expression between two that differ in one whole number, unless they are already close.
    pub fn middle(expressions: [&str; 2]) -> Option<String> {
        let pattern = Pattern::of(&expressions)?;
        let [a, b] = expressions.map(|text| pattern.literal(text)?.parse::<u64>().ok());
        let (low, high) = (a?.min(b?), a?.max(b?));
        let middle = || ((low as f64 * high as f64).sqrt() as u64).clamp(low + 1, high - 1);
        (high - low > (low / PRECISION).max(1))
            .then(|| format!("{}{}{}", pattern.before, middle(), pattern.after))
    }

    fn literal(&self, expression: &str) -> Option<String> {
        Some(expression.strip_prefix(self.before)?.strip_suffix(self.after)?.replace('_', ""))
    }
}

/// What follows the literal that `text` starts with.
fn after_number(text: &str) -> &str {
    let digits = |c: char| c.is_ascii_digit() || c == '_' || c == '.';
    let rest = text.trim_start_matches(digits);
    let exponent = rest.strip_prefix(['e', 'E']).map(|rest| rest.strip_prefix(['+', '-']).unwrap_or(rest));
    exponent.map_or(rest, |exponent| exponent.trim_start_matches(digits))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_inside_brackets_do_not_separate() {
        let values: Values = "x = f(1, 2), [3, (4, 5)],#{ a: 1, b: 2 },".parse().unwrap();
        assert_eq!(values.input, "x");
        assert_eq!(values.expressions, ["f(1, 2)", "[3, (4, 5)]", "#{ a: 1, b: 2 }"]);
        for wrong in ["x", "x=", "=1,2", "x=1,,2", "x=,"] {
            assert!(wrong.parse::<Values>().is_err(), "{wrong}");
        }
    }

    #[test]
    fn the_one_number_that_differs_is_found() {
        let pattern = Pattern::of(&["f3(10, 1e-3, 7)", "f3(10, 2_000, 7)"]).unwrap();
        assert_eq!(pattern.name(), "N in f3(10, N, 7)");
        assert_eq!(pattern.number("f3(10, 1e-3, 7)"), Some(0.001));
        assert_eq!(Pattern::of(&["poisson2d(8)", "poisson3d(8)"]), None);
        assert_eq!(Pattern::of(&["f(1, 2)", "f(3, 4)"]), None);
    }

    #[test]
    fn the_middle_lies_strictly_between() {
        let middles = [["f(64)", "f(16)"], ["0", "2"], ["7", "8"], ["1000", "1020"], ["0.5", "9.5"]];
        assert_eq!(middles.map(Pattern::middle), [Some("f(32)".into()), Some("1".into()), None, None, None]);
    }
}
