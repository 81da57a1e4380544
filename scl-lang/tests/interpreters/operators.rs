//! The verdicts on operators: each is regrouped as far as it may be, and no further.

use scl_lang::operators::Grouping;
use scl_lang::source::FileId;

use crate::{checked, valid};

const DATA: &str = "input ns: [int]; input xs: [f64]; input ys: [f32]; input m: int; input ps: [(f64, f64)];
    input flags: [bool]; input rows: [[{ col: int, val: f64 }]];
    skeleton gcd(a: int, b: int) -> int { if b == 0 { abs(a) } else { gcd(b, a % b) } }
    skeleton capped(a: int, b: int) -> int { min(a + b, 1000) }
    skeleton nearer(a: (f64, f64), b: (f64, f64)) -> (f64, f64) { if b.0 < a.0 { b } else { a } }";

/// The kind of grouping of the one form, and the reason.
#[track_caller]
fn verdict(items: &str, form: &str) -> (String, String) {
    let (program, _) = valid(&format!("{DATA} {items} output result = {form};"));
    let own: Vec<_> =
        program.operators.values().filter(|verdict| verdict.span.file == FileId::MAIN).collect();
    let last = own.iter().min_by_key(|verdict| verdict.span.start).expect("no form has a verdict");
    let kind = match &last.grouping {
        Grouping::Componentwise(ops) => format!("{ops:?}"),
        Grouping::Restarting(_) => "Restarting".into(),
        other => format!("{other:?}"),
    };
    (kind, last.reason.clone())
}

#[track_caller]
fn assert_kinds(cases: &[(&str, &str)]) {
    let found: Vec<_> = cases.iter().map(|&(form, _)| (form, verdict("", form))).collect();
    let wrong = found.iter().zip(cases).filter(|((_, (kind, _)), (_, expected))| kind != expected);
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_built_in_operation_on_a_function_of_the_element_is_proved() {
    assert_kinds(&[
        ("reduce(ns, 7, |t, x| x * x + t - m)", "[Add]"),
        ("reduce(ns, 0, |k, x| if x > 4 { k + 1 } else if x < 0 { k - ns[0] } else { k })", "[Add]"),
        ("scan(xs, 1.0, |t, x| t * (1.0 + x))", "[Mul]"),
        ("reduce(xs, 0.0, |t, x| if x * x > t { x * x } else { t })", "[Max]"),
        ("reduce(xs, 0.0, |a, b| if b < a { b } else { a })", "[Min]"),
        ("reduce(flags, false, |t, x| t || !x)", "[Or]"),
        ("reduce(ps, (0.0, 0.0), |t, p| (t.0 + p.0 * p.1, min(t.1, p.0)))", "[Add, Min]"),
        ("scatter(ns, ns, ns, |count, x| count + 1)", "[Add]"),
    ]);
}

#[test]
fn an_associative_operator_needs_no_declaration() {
    assert_kinds(&[
        ("reduce(ps, (1.0, 0.0), |f, g| (f.0 * g.0, f.1 * g.0 + g.1))", "Seeded"),
        ("reduce(ps, (2.0, 5.0), |f, g| (f.0 * g.0, f.1 * g.0 + g.1))", "Associative"),
        ("reduce(ps, (INF, 0.0), nearer)", "Seeded"),
        ("reduce(ns, 0, gcd)", "Seeded"),
        ("reduce(ns, 0, |a, b| if xs[b] > xs[a] { b } else { a })", "Seeded"),
        ("reduce(ns, 1, |a, b| a * b % m)", "Associative"),
        ("reduce(xs, 0.0, |a, b| sqrt(a * a + b * b))", "Seeded"),
        ("reduce(xs, 0.0, |a, b| if a != a { b } else if b != b { a } else { max(a, b) })", "Associative"),
        ("scan(zip(flags, ns), (false, 0), |a, b| (a.0 | b.0, if b.0 { b.1 } else { a.1 + b.1 }))", "Seeded"),
        ("reduce(ps, (-INF, 0.0), |a, b| (max(a.0, a.1 + b.0), a.1 + b.1))", "Associative"),
        ("scatter(ns, ns, ns, |old, new| new)", "Associative"),
        ("reduce(xs, 0.0, |a, b| if a < b { a } else { b })", "Restarting"),
        ("reduce(xs, 0.0, |t, x| if t > abs(x) { t } else { abs(x) })", "Restarting"),
        ("scatter(ps, ns, ps, |a, b| if a.0 <= b.0 { a } else { b })", "Restarting"),
    ]);
}

#[test]
fn any_other_runs_in_order() {
    assert_kinds(
        &[
            "reduce(ns, 0, |h, x| 31 * h + x)",
            "reduce(ns, 0, capped)",
            "reduce(ns, 0, |a, b| (a + b) % m)",
            "reduce(ns, 0, |t, x| if t > 123_456_789 { x } else { t + x })",
            "reduce(ns, 0, |t, x| if (t * t + x) % 1_000_003 == 77_777 { 0 } else { t + x })",
            "reduce(ns, 0, |t, x| { assert(t < 100, \"too much\"); t + x })",
            "scan(ys, to_f32(0), |s, y| 0.99999 * s + y)",
            "scan(xs, 0.0, |s, x| max(0.0, s + x))",
            "reduce(ps, (0.0, 0.0), |t, p| (t.0 + p.0, t.1 + t.0))",
            "scatter(xs, ns, xs, |a, b| (a + b) / 2.0)",
            "reduce(ps, (0.0, -1.0), |t, p| if p.0 > t.0 + 1e-6 { p } else { t })",
            "reduce(ps, (0.0, -1.0), |t, p| if p.0 > t.0 * (1.0 + 1e-10) { p } else { t })",
            "reduce(ps, (INF, -1.0), |t, p| if abs(p.0 - t.0) < 1e-9 * abs(p.0) || t.0 < p.0 { t } else { p })",
            "scan(xs, 0.0, |t, x| if abs(x - t) < 1e-9 { t } else if x > t { x } else { t })",
            // A part that began with a NaN would keep it.
            "scatter(ps, ns, ps, nearer)",
        ]
        .map(|form| (form, "InOrder")),
    );
    assert!(verdict("", "reduce(ns, 0, |a, b| min(a + b, m))").1.contains(" for what it captures"));
    let (_, reason) = verdict("", "reduce(ns, 0, |a, b| b - a)");
    assert!(reason.contains("with a = ") && reason.contains("but op(a, op(b, c)) is"), "{reason}");
}

#[test]
fn a_law_settles_what_holds_only_for_the_users_data() {
    for form in ["reduce(ns, 0, capped)", "scan(ns, 0, |a, b| capped(a, b))"] {
        assert_eq!(verdict("law associative(capped);", form).0, "Associative");
    }
    assert_eq!(verdict("law associative(capped);", "reduce(ns, 0, |a, b| capped(a, 2 * b))").0, "InOrder");
}

#[test]
fn propagate_refuses_an_operator_that_depends_on_the_order_of_offers() {
    let ties = "propagate(rows, ps, [0], |p, e| (p.0 + e.val, to_float(e.col)), nearer)";
    let errors = checked(&format!("{DATA} output result = {ties};")).diagnostics;
    assert!(
        matches!(&errors[..], [only] if only.message.contains("not commutative: with a = (")),
        "{errors:?}"
    );
    assert_eq!(verdict("law commutative(nearer);", ties).0, "Associative");
    assert_kinds(&[
        ("propagate(rows, xs, [0], |d, e| d * e.val, max)", "Associative"),
        ("propagate(rows, ns, [0], |n, _| n, |a, b| a | b)", "Associative"),
        ("propagate(rows, xs, [0], |d, e| abs(e.val - d), min)", "InOrder"),
    ]);
}
