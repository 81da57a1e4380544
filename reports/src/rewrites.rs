//! What `spp rewrite` found, as JSON holds it and as the terminal shows it.

use serde::Serialize;

use crate::table::{self, Align};
use crate::text::time;

/// The characters of code that a table shows.
const MOST_CODE: usize = 100;

#[derive(Serialize)]
pub struct Rewriting {
    pub format: u32,
    pub original: Forecast,
    /// In order.
    pub applied: Vec<Rewrite>,
    pub search: Option<Search>,
    /// Of `text`.
    pub predicted: Forecast,
    /// Those of `text`. The first has number 1.
    pub matches: Vec<Rewrite>,
    /// The program after `applied`.
    pub text: String,
}

/// On the best placement, in seconds.
#[derive(Clone, Serialize)]
pub struct Forecast {
    pub place: String,
    pub run: f64,
    pub total: f64,
}

#[derive(Serialize)]
pub struct Rewrite {
    pub rule: String,
    pub lines: Vec<usize>,
    pub from: String,
    pub to: String,
    pub before: Forecast,
    /// `None` if it was not priced.
    pub after: Option<Forecast>,
}

#[derive(Clone, Serialize)]
pub struct Search {
    /// How many were priced.
    pub forms: usize,
    pub seconds: f64,
    /// Why it stopped.
    pub stopped: String,
}

impl Rewriting {
    pub const FORMAT: u32 = 1;
}

impl Rewrite {
    /// Such as `lines 3, 7`.
    pub fn place(&self) -> String {
        format!("line{} {}", if self.lines.len() == 1 { "" } else { "s" }, self.line_numbers())
    }

    /// Such as `run 2.00 ms → 1.00 ms`.
    pub fn change(&self) -> String {
        let after = self.after.as_ref().map_or("not priced".to_owned(), |after| time(after.run));
        format!("run {} → {after}", time(self.before.run))
    }

    fn line_numbers(&self) -> String {
        self.lines.iter().map(usize::to_string).collect::<Vec<_>>().join(", ")
    }
}

/// The numbered matches of a program that is predicted as `now`, each with its replacement below it.
pub fn listing(now: &Forecast, matches: &[Rewrite]) -> String {
    let opening = format!("Predicted now: {}.\n", describe(now));
    if matches.is_empty() {
        return opening + "No rule applies.\n";
    }
    let columns = [
        ("", Align::Right),
        ("rule", Align::Left),
        ("lines", Align::Left),
        ("run before", Align::Right),
        ("run after", Align::Right),
        ("total after", Align::Right),
        ("on", Align::Left),
    ];
    let row = |(found, number): (&Rewrite, usize)| {
        let after = |figure: fn(&Forecast) -> String| found.after.as_ref().map_or("-".to_owned(), figure);
        let figures = [
            after(|after| time(after.run)),
            after(|after| time(after.total)),
            after(|after| after.place.clone()),
        ];
        [
            &[number.to_string(), found.rule.clone(), found.line_numbers(), time(found.before.run)][..],
            &figures,
        ]
        .concat()
    };
    let table = table::render(columns, matches.iter().zip(1..).map(row));
    let margin = " ".repeat(matches.len().to_string().len() + 4);
    let replacements = matches.iter().map(|found| format!("{margin}=> {}\n", shortened(&found.to)));
    let lines = table.lines().zip([String::new()].into_iter().chain(replacements));
    opening + &lines.map(|(row, replacement)| format!("{row}\n{replacement}")).collect::<String>()
}

/// A line for each rewrite that was made, why any search stopped, and what came of it.
pub fn account(original: &Forecast, applied: &[Rewrite], search: Option<&Search>) -> String {
    let step = |step: &Rewrite| format!("Applied {} at {}: {}.\n", step.rule, step.place(), step.change());
    let stopped = search.map(|Search { forms, seconds, stopped }| {
        let plural = if *forms == 1 { "" } else { "s" };
        format!(
            "The search priced {forms} form{plural} in {}, and stopped because {stopped}.\n",
            time(*seconds)
        )
    });
    let outcome = match applied.last().and_then(|last| last.after.as_ref()) {
        Some(after) => {
            format!("Predicted before: {}.\nPredicted after: {}.\n", describe(original), describe(after))
        }
        None => format!("The program stays as it is: {}.\n", describe(original)),
    };
    applied.iter().map(step).chain(stopped).chain([outcome]).collect()
}

fn describe(forecast: &Forecast) -> String {
    format!("run {}, total {}, on {}", time(forecast.run), time(forecast.total), forecast.place)
}

fn shortened(code: &str) -> String {
    match code.char_indices().nth(MOST_CODE) {
        Some((cut, _)) => format!("{}…", &code[..cut]),
        None => code.to_owned(),
    }
}
