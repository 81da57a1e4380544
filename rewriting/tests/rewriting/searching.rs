//! The search, with prices that count words in place of a model.

use std::time::{Duration, Instant};

use spp_rewriting::{Layout, Outcome, Price, Rewriter, Stop};

use crate::{FUSE, outputs, priced, request};

const AMPLE: Duration = Duration::from_secs(600);

/// A second for each time that `word` stands in a line of outputs or variables, and one more.
fn per_word(word: &'static str) -> impl Fn(&str, Option<&str>) -> Option<Price> {
    move |text, _| {
        let statements = text.lines().filter(|line| line.starts_with("output") || line.starts_with("let"));
        priced(1.0 + statements.map(|line| line.matches(word).count() as f64).sum::<f64>())
    }
}

fn search(text: &str, word: &'static str, budget: Duration) -> Outcome {
    let pricing = per_word(word);
    let (rewriter, form) = Rewriter::new(request(text), &pricing, Layout::Readable).unwrap();
    let outcome = rewriter.search(&form, budget);
    assert_eq!(outputs(&request(outcome.best.text())), outputs(&request(text)));
    outcome
}

#[test]
fn a_cycle_of_rules_ends_with_nothing_changed() {
    let text = "rule there(xs, f): map(xs, f) => farm(xs, f);\nrule back(xs, f): farm(xs, f) => map(xs, f);\noutput y = map([1], abs);";
    let outcome = search(text, "sort", AMPLE);
    assert_eq!((outcome.stop, outcome.forms, outcome.best.text()), (Stop::Exhausted, 2, text));
}

#[test]
fn a_rule_that_grows_for_ever_ends_too() {
    let text = "rule grow(xs): sort(xs) => sort(concat(sort(xs)));\noutput y = sort([2, 1]);";
    let outcome = search(text, "sort", AMPLE);
    assert_eq!((outcome.stop, outcome.best.text()), (Stop::Stalled, text));
    assert_eq!(search(text, "sort", Duration::ZERO).stop, Stop::OutOfTime);
}

#[test]
fn it_takes_a_step_without_gain_to_reach_one_and_no_other() {
    let text = "output y = rotate(map(rotate([1, 2, 3], 1), abs), 1);\noutput z = farm([1], abs);";
    let steps = search(text, "rotate", AMPLE).best.steps;
    assert_eq!(steps.len(), 2);
    assert_eq!(steps[1].rule, "rotation_fusion");
}

#[test]
fn a_long_program_is_judged_on_excerpts_with_the_same_outcome() {
    let chain = |k| {
        format!(
            "let a{k} = map(xs, |x| x + {k});\nlet f{k} = |v| map(a{k}, |x| x * v);\noutput b{k} = f{k}(2);\n"
        )
    };
    let text = format!("{FUSE}let xs = iota(3);\n{}output a0;\n", (0..15).map(chain).collect::<String>());
    let pricing = per_word("map");
    let (rewriter, form) = Rewriter::new(request(&text), &pricing, Layout::Readable).unwrap();
    let offers = rewriter.offers(&form, None);
    assert!(form.is_long());
    assert_eq!(offers.len(), 15);
    for offer in &offers {
        assert_eq!(offer.step.price, Some(rewriter.apply(&form, offer).unwrap().price));
    }
    let late = rewriter.offers(&form, Some(Instant::now()));
    assert_eq!(late.iter().filter(|offer| offer.step.price.is_none()).count(), 15);
}
