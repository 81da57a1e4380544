//! Rewrites small programs, and compares what they give in the reference interpreter before and after.

mod matching;
mod searching;
mod shipped;
mod text;
mod trials;

use scl_lang::check::{Request, check};
use scl_lang::data::Data;
use scl_lang::reference::Rehearsal;
use spp_rewriting::{Layout, Price, Rewriter};

const FUSE: &str = "rule fuse(xs, f, g): map(map(xs, f), g) => map(xs, |x| g(f(x)));\n";

fn request(text: &str) -> Request {
    Request { name: "main.scl".into(), text: text.into(), ..Request::default() }
}

fn priced(seconds: f64) -> Option<Price> {
    Some(Price { place: "cpu".into(), total: seconds, run: seconds, cost: seconds })
}

fn rehearsal(request: &Request) -> Rehearsal {
    let checked = check(request);
    let program = checked.program.unwrap_or_else(|| panic!("{:?} in\n{}", checked.diagnostics, request.text));
    Rehearsal::new(program, checked.sources).unwrap()
}

/// `None` if the program fails.
fn outputs(request: &Request) -> Option<Vec<Data>> {
    rehearsal(request).run(Vec::new()).ok()
}

/// The program after each match of `rule`. Every match, of any rule, must leave the outputs as they are.
fn rewrites_of(request: Request, rule: &str, layout: Layout) -> Vec<String> {
    let expected = outputs(&request);
    let (rewriter, form) = Rewriter::new(request.clone(), &|_, _| priced(1.0), layout).unwrap();
    let mut texts = Vec::new();
    for offer in rewriter.offers(&form, None) {
        let text = rewriter.apply(&form, &offer).unwrap().text().to_owned();
        assert_eq!(outputs(&Request { text: text.clone(), ..request.clone() }), expected, "{text}");
        texts.extend((offer.step.rule == rule).then_some(text));
    }
    texts
}

fn rewrites(text: &str, rule: &str) -> Vec<String> {
    rewrites_of(request(text), rule, Layout::Readable)
}

/// `rules` have one match in `before`, which gives `after`.
#[track_caller]
fn becomes(rules: &str, before: &str, after: &str) {
    assert_eq!(rewrites(&format!("{rules}{before}"), first_rule(rules)), [format!("{rules}{after}")]);
}

#[track_caller]
fn stays(rules: &str, text: &str) {
    assert_eq!(rewrites(&format!("{rules}{text}"), first_rule(rules)), [""; 0]);
}

fn first_rule(rules: &str) -> &str {
    rules.split_once("rule ").unwrap().1.split_once('(').unwrap().0
}
