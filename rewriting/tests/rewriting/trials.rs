//! Laws and rules on random and edge values.

use spp_rewriting::examine;

use crate::request;

fn warnings(text: &str) -> Vec<String> {
    let examination = examine(request(text));
    assert_eq!(examination.untried, [""; 0]);
    examination.warnings.into_iter().map(|warning| warning.message).collect()
}

#[track_caller]
fn warns(text: &str, words: &[&str]) {
    let found = warnings(text);
    assert!(found.len() == 1 && words.iter().all(|word| found[0].contains(word)), "{found:?}");
}

#[test]
fn true_laws_pass_in_silence() {
    let text = "law distributes(add, max); law distributes(mul, add); law distributes(|a, b| a & b, |a, b| a | b);
        kernel larger(a: f64, b: f64) -> f64 { if a > b { a } else { b } } law distributes(add, larger); law mine(abs);";
    assert_eq!(warnings(text), [""; 0]);
}

#[test]
fn a_false_law_gets_a_counterexample() {
    warns("law distributes(add, add);", &["`distributes(add, add)`", "a = ", "add(a, add(b, c)) is"]);
    warns("law distributes(mul, max);", &["a = -"]);
}

#[test]
fn a_law_of_floats_is_refuted_where_it_would_serve_ints() {
    warns(
        "law distributes(add, max); output y = maximum(scan([1, 2], 0, add));",
        &["for `int`", "922337203685477580"],
    );
}

#[test]
fn false_rules_get_counterexamples() {
    warns(
        "rule swap(xs, f, g): map(map(xs, f), g) => map(xs, |x| f(g(x)));",
        &["`swap`", "xs = [", "f = |x|"],
    );
    warns("rule flip(g): flatten(transpose(g)) => flatten(g);", &["g = [["]);
    warns("rule turn(xs, a, b): rotate(rotate(xs, a), b) => rotate(xs, a - b);", &["a = ", "b = "]);
    warns("rule commute(xs, z, op): reduce(rotate(xs, 1), z, op) => reduce(xs, z, op);", &["op = |a, b|"]);
    warns("rule last(xs): sum(xs) => scan(xs, 0, add)[len(xs) - 1];", &["xs = []", "the right side fails"]);
}

#[test]
fn the_slip_in_the_published_scan_rule_is_found() {
    let text = "rule sr(xs, u, t, z, p): reduce(scan(xs, u, t), z, p)
        => reduce(map(xs, |x| (x, x)), (z, u), |a, b| (p(a.0, t(a.1, b.0)), p(a.1, b.1))).0 if distributes(t, p);";
    warns(text, &["`sr`"]);
    assert_eq!(warnings(&text.replace("p(a.1, b.1)", "t(a.1, b.1)")), [""; 0]);
}

#[test]
fn functions_that_never_end_do_not_hang_a_trial() {
    let text =
        "skeleton spin(a: int, b: int) -> int { while a == a { b += 1; } b } law distributes(spin, add);
        kernel whirl(a: int, b: int) -> int { while a == a { b += 1; } b } law distributes(whirl, add);";
    assert_eq!(warnings(text), [""; 0]);
}

#[test]
fn a_rule_whose_condition_no_law_meets_is_named_as_untried() {
    assert_eq!(examine(request("rule once(x, f): f(f(x)) => f(x) if idempotent(f);")).untried, ["once"]);
}
