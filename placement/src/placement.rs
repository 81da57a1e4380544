//! Placements as users write them: `[RANKSx]UNIT[+UNIT…]`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::choices::Choices;

/// Threads or ranks beyond this are taken for a slip of the finger.
const MOST_WORKERS: usize = 1 << 20;

/// Where a program runs: every rank has the same units.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub ranks: usize,
    pub units: Vec<UnitChoice>,
    /// The model makes these, so they have no written form.
    #[serde(default)]
    pub choices: Choices,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnitChoice {
    pub unit: UnitName,
    /// Its fraction of the rank's data. Units without one split what is left evenly.
    pub share: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UnitName {
    /// Without a count, the cores that the rank has to itself.
    Cpu { threads: Option<usize> },
    /// Without an index, the first device.
    OpenCl { index: Option<usize> },
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not a placement: {why}; some are cpu:8, opencl, 4xcpu:2 and cpu:1=0.3+opencl=0.7")]
pub struct PlacementError {
    text: String,
    why: String,
}

impl Placement {
    pub fn uses_opencl(&self) -> bool {
        self.units.iter().any(|choice| matches!(choice.unit, UnitName::OpenCl { .. }))
    }

    /// The share of each unit; they add up to 1.
    pub fn shares(&self) -> Vec<f64> {
        let given: f64 = self.units.iter().filter_map(|choice| choice.share).sum();
        let open = self.units.iter().filter(|choice| choice.share.is_none()).count();
        let (rest, total) = if open == 0 { (0.0, given) } else { ((1.0 - given) / open as f64, 1.0) };
        self.units.iter().map(|choice| choice.share.unwrap_or(rest) / total).collect()
    }

    fn parse(text: &str) -> Result<Placement, String> {
        let text: String = text.split_whitespace().collect::<String>().to_ascii_lowercase();
        let (ranks, units) = match text.split_once('x') {
            Some((ranks, units)) if text.starts_with(|c: char| c.is_ascii_digit()) => {
                (count(ranks, "ranks")?, units)
            }
            _ => (1, text.as_str()),
        };
        let units = units.split('+').map(UnitChoice::parse).collect::<Result<Vec<_>, _>>()?;
        if units.iter().filter(|choice| matches!(choice.unit, UnitName::Cpu { .. })).count() > 1 {
            return Err("it names `cpu` twice, where one `cpu:THREADS` does".into());
        }
        let given: f64 = units.iter().filter_map(|choice| choice.share).sum();
        let all_given = units.iter().all(|choice| choice.share.is_some());
        if given > 1.0 + 1e-9 && !all_given || all_given && (given - 1.0).abs() > 0.011 {
            return Err(format!("its shares add up to {given:.3}, not to 1"));
        }
        Ok(Placement { ranks, units, choices: Choices::default() })
    }
}

impl UnitChoice {
    fn parse(text: &str) -> Result<UnitChoice, String> {
        let (name, share) = split_off(text, '=');
        let (kind, number) = split_off(name, ':');
        let unit = match kind {
            "cpu" => UnitName::Cpu { threads: number.map(|n| count(n, "threads")).transpose()? },
            "opencl" => {
                let parse = |n: &str| n.parse().map_err(|_| format!("`{n}` is not the index of a device"));
                UnitName::OpenCl { index: number.map(parse).transpose()? }
            }
            _ => return Err(format!("a unit is `cpu` or `opencl`, not `{kind}`")),
        };
        let fraction = |share: &str| {
            let parsed = share.parse().ok().filter(|value| (0.0..=1.0).contains(value));
            parsed.ok_or_else(|| format!("a share is a number from 0 to 1, not `{share}`"))
        };
        Ok(UnitChoice { unit, share: share.map(fraction).transpose()? })
    }
}

fn split_off(text: &str, mark: char) -> (&str, Option<&str>) {
    text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after)))
}

fn count(text: &str, what: &str) -> Result<usize, String> {
    let parsed = text.parse().ok().filter(|n| (1..=MOST_WORKERS).contains(n));
    parsed.ok_or_else(|| format!("the number of {what} must be from 1 to {MOST_WORKERS}, not `{text}`"))
}

impl FromStr for Placement {
    type Err = PlacementError;

    fn from_str(text: &str) -> Result<Placement, PlacementError> {
        Placement::parse(text).map_err(|why| PlacementError { text: text.into(), why })
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.ranks > 1 {
            write!(f, "{}x", self.ranks)?;
        }
        for (k, choice) in self.units.iter().enumerate() {
            let (kind, number) = match choice.unit {
                UnitName::Cpu { threads } => ("cpu", threads),
                UnitName::OpenCl { index } => ("opencl", index),
            };
            write!(f, "{}{kind}", if k > 0 { "+" } else { "" })?;
            number.iter().try_for_each(|number| write!(f, ":{number}"))?;
            choice.share.iter().try_for_each(|share| write!(f, "={share}"))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placements_print_as_they_parse() {
        for text in ["cpu", "cpu:8", "opencl:1", "4xcpu:2", "cpu:1=0.3+opencl=0.7", "2xcpu:1+opencl"] {
            assert_eq!(text.parse::<Placement>().unwrap().to_string(), text);
        }
        assert_eq!("2 x CPU:1 + OpenCL".parse::<Placement>().unwrap().to_string(), "2xcpu:1+opencl");
    }

    #[test]
    fn open_shares_split_the_rest() {
        let placement: Placement = "cpu=0.5+opencl:0+opencl:1".parse().unwrap();
        assert_eq!(placement.shares(), [0.5, 0.25, 0.25]);
    }

    #[test]
    fn mistakes_are_named() {
        let cases = [
            ("gpu", "not `gpu`"),
            ("cpu:0", "threads"),
            ("0xcpu", "ranks"),
            ("cpu+cpu", "twice"),
            ("cpu=0.5+opencl=0.7", "add up to 1.200"),
            ("cpu=nan", "share"),
            ("", "a unit is"),
        ];
        for (text, words) in cases {
            let message = text.parse::<Placement>().unwrap_err().to_string();
            assert!(message.contains(words), "{message}");
        }
    }
}
