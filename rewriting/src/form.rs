//! A program as far as it has been rewritten, and the rewrites that are on offer in it.

use std::path::Path;
use std::rc::Rc;

use scl_lang::source::FileId;
use scl_lang::syntax::ast::{Item, Name, RoutineBody};

use crate::edit::{self, Edit};
use crate::graph::{self, Graph};
use crate::matching::Match;
use crate::program::Program;

/// With more statements than this, a rewrite is judged on an excerpt.
const MOST_WHOLE_STATEMENTS: usize = 40;

#[derive(Clone)]
pub struct Form {
    pub(crate) program: Rc<Program>,
    pub price: Price,
    /// From the original to this.
    pub steps: Vec<Step>,
}

/// What is predicted for a program on its best placement, in seconds.
#[derive(Clone, Debug, PartialEq)]
pub struct Price {
    pub place: String,
    pub total: f64,
    pub run: f64,
    /// What is to be least: the total, with any penalty.
    pub cost: f64,
}

#[derive(Clone)]
pub struct Step {
    pub rule: String,
    /// Those that the match touches, in the form that it is made in.
    pub lines: Vec<usize>,
    /// The expression that is replaced and its replacement, each on one line.
    pub from: String,
    pub to: String,
    /// Of the whole program afterwards. `None` if it was not priced.
    pub price: Option<Price>,
}

/// A match whose result is well typed.
#[derive(Clone)]
pub struct Offer {
    pub step: Step,
    pub(crate) found: Match,
}

impl Form {
    /// With the line endings of the original.
    pub fn text(&self) -> &str {
        &self.program.request.text
    }

    /// The text for a file in `folder`, from where the paths of `use` and `extern` still lead to the same files.
    pub fn text_in(&self, folder: &Path) -> String {
        let real = |folder: &Path| Path::new(".").join(folder).canonicalize().ok();
        let home = self.program.request.path.as_deref().and_then(Path::parent).and_then(real);
        let Some((home, folder)) = home.zip(real(folder)).filter(|(home, folder)| home != folder) else {
            return self.text().to_owned();
        };
        let paths = self.program.analysis.files[&FileId::MAIN].items().filter_map(|(item, _)| match item {
            Item::UseFile(path) => Some(path),
            Item::Routine(routine) => {
                if let RoutineBody::Extern { file, .. } = &routine.body {
                    Some(file)
                } else {
                    None
                }
            }
            _ => None,
        });
        let shared =
            home.components().zip(folder.components()).take_while(|(own, other)| own == other).count();
        let up = folder.components().skip(shared).map(|_| std::path::Component::ParentDir);
        let way_home: std::path::PathBuf = up.chain(home.components().skip(shared)).collect();
        let moved = |path: &Name| {
            let escaped =
                way_home.join(&path.text).display().to_string().replace('\\', "\\\\").replace('"', "\\\"");
            Edit::new(path.span, format!("\"{escaped}\""))
        };
        edit::apply_to_file(self.text(), &paths.map(moved).collect::<Vec<_>>())
    }

    /// Whether its offers are priced on excerpts, which makes their prices estimates.
    pub fn is_long(&self) -> bool {
        self.program.main.children.len() > MOST_WHOLE_STATEMENTS
    }

    /// `offers` are this form's.
    pub fn graph(&self, offers: &[Offer]) -> Graph {
        graph::of(&self.program, &offers.iter().map(|offer| &offer.found).collect::<Vec<_>>())
    }
}

impl Price {
    /// As it is if a part of the program goes from `before` to `after`.
    pub(crate) fn changed(&self, before: &Price, after: &Price) -> Price {
        let run = (self.run + (after.run - before.run)).max(0.0);
        let total = (self.total + (after.total - before.total)).max(run);
        Price { place: self.place.clone(), run, total, cost: self.cost + (after.cost - before.cost) }
    }
}

impl Offer {
    pub(crate) fn new(program: &Program, found: Match) -> Offer {
        let mut lines: Vec<usize> = found.spans.iter().map(|&span| program.line(span)).collect();
        lines.dedup();
        let (from, to) = (program.sources().text(found.site), &found.edits[0].text[found.value.clone()]);
        let step = Step {
            rule: found.rule.clone(),
            lines,
            from: edit::one_line(from),
            to: edit::one_line(to),
            price: None,
        };
        Offer { step, found }
    }
}
