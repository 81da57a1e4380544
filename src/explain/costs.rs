//! The cost formulas of a program and its skeletons, laid out for a terminal.

use spp_perfmodel::cost::{self, Formulas, Model};
use spp_placement::Plan;
use textwrap::{Options, WordSplitter};

const HEADING: &str =
    "Costs, as written: fusing statements lowers the bytes, and a branch counts as its dearer side";
const WIDTH: usize = 116;

pub fn listing(plan: &Plan) -> String {
    let (mut text, mut previous) = (format!("\n{HEADING}\n"), None);
    for Model { skeleton, formulas } in cost::models(&plan.tree, &plan.sources) {
        text += &match &skeleton {
            None => "  the program\n".into(),
            Some((name, span)) => {
                let again = if skeleton == previous { ", with other types or functions" } else { "" };
                format!("  {}  {name}{again}\n", plan.sources.position(*span))
            }
        };
        text += &formulas.map_or_else(|| row("", "too large to count"), rows);
        previous = skeleton;
    }
    text
}

fn rows(Formulas { operations, bytes, calls, legend }: Formulas) -> String {
    let mut text = [row("operations", &operations), row("bytes", &bytes)].concat();
    let call = |(callee, count): &(String, String)| match count.contains(' ') {
        true => format!("{callee} × ({count})"),
        false => format!("{callee} × {count}"),
    };
    if !calls.is_empty() {
        text += &row("calls", &calls.iter().map(call).collect::<Vec<_>>().join(", "));
    }
    text.extend(
        legend.iter().enumerate().map(|(k, sentence)| row(if k == 0 { "where" } else { "" }, sentence)),
    );
    text
}

fn row(label: &str, text: &str) -> String {
    let (first, rest) = (format!("      {label:12}"), " ".repeat(22));
    let options = Options::new(WIDTH).break_words(false).word_splitter(WordSplitter::NoHyphenation);
    textwrap::fill(text, options.initial_indent(&first).subsequent_indent(&rest)) + "\n"
}
