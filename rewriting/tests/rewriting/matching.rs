//! How far a match reaches, and what stops it.

use std::fs;

use scl_lang::check::Request;
use spp_rewriting::Layout;

use crate::{FUSE, becomes, request, rewrites, rewrites_of, stays};

const ABSORB: &str = "
law distributes(add, max);
rule absorb(xs, unit, times, zero, plus): reduce(scan(xs, unit, times), zero, plus)
    => reduce(map(xs, |x| (x, x)), (zero, unit), |a, b| (plus(a.0, times(a.1, b.0)), times(a.1, b.1))).0
    if distributes(times, plus);
";

#[track_caller]
fn count(rules: &str, text: &str) -> usize {
    rewrites(&format!("{rules}{text}"), crate::first_rule(rules)).len()
}

#[test]
fn a_let_goes_with_its_last_use_and_stays_if_it_is_shared() {
    let fused = "output b = map([1, -2], |x| sqrt(abs(x)));";
    becomes(FUSE, "let a = map([1, -2], abs);\noutput b = map(a, sqrt);", fused);
    becomes(
        FUSE,
        "let a = map([1, -2], abs);\noutput b = map(a, sqrt); output a;",
        &format!("let a = map([1, -2], abs);\n{fused} output a;"),
    );
}

#[test]
fn a_name_must_mean_the_same_at_the_new_place() {
    becomes(
        FUSE,
        "let xs = [1, -2];\nlet xs = map(xs, abs);\noutput b = map(xs, sqrt);",
        "let xs = [1, -2];\noutput b = map(xs, |x| sqrt(abs(x)));",
    );
    stays(FUSE, "let xs = [1, -2]; let xs = map(xs, abs); output b = map(xs, sqrt); output xs;");
    stays(FUSE, "let k = 1; let a = map([1], |x| x + k); let k = 2; output b = map(a, |x| x * k);");
    stays(FUSE, "let a = map([-1], abs); let abs = |x| x; output b = map(a, sqrt);");
    stays(FUSE, "skeleton f(xs) { map(xs, abs) } let abs = 3; output b = map(f([-1]), sqrt);");
}

#[test]
fn a_bound_variable_captures_nothing() {
    becomes(
        FUSE,
        "let x = 5; output b = map(map([1], |y| y + x), |y| y * x);",
        "let x = 5; output b = map([1], |x_2| (x_2 + x) * x);",
    );
    assert_eq!(
        count(
            FUSE,
            "skeleton f(xs, k) { map(xs, |v| v + k) } let v = 7; output b = map(f([1], v), |k| k * k + v);"
        ),
        1
    );
}

#[test]
fn an_assignment_on_the_way_stops_a_match() {
    let start = "let k = 1; let xs = [1, 2]; let a = map(xs, |x| x + k); let b = a;";
    for way in ["k = 2;", "xs[0] = 5;", "a[1] = 0;", "if k > 0 { (k, _) = (3, 4); }"] {
        stays(FUSE, &format!("{start} {way} output c = map(a, sqrt);"));
    }
    stays(FUSE, &format!("{start} for i in 0..2 {{ b = map(a, abs); k += 1; }} output b;"));
    stays(FUSE, &format!("{start} xs[map(a, abs)[0] % 2] = {{ k = 2; 9 }}; output xs;"));
    assert_eq!(count(FUSE, &format!("{start} output c = map(a, sqrt); k = 2;")), 1);
    assert_eq!(
        count(
            FUSE,
            "let x = [1]; for i in 0..3 { let a = map(x, |v| v + i); x = map(a, |v| 2 * v); } output x;"
        ),
        1
    );
}

#[test]
fn what_prints_or_jumps_is_not_moved() {
    stays(FUSE, "let a = map([1], |x| { print(\"x\", x); x }); output b = map(a, sqrt);");
    stays(
        FUSE,
        "skeleton twice(xs, f) { map(map(xs, f), f) } output b = twice([1], |x| { print(\"x\", x); x });",
    );
    stays(FUSE, "let k = 0; let a = map({ k += 1; [1] }, abs); output b = map(a, sqrt); output k;");
    stays(
        FUSE,
        "skeleton f(xs) { if len(xs) > 0 { return [0]; } map(xs, abs) } output b = map(f([1]), sqrt);",
    );
    assert_eq!(count(FUSE, "output b = map(map([1, -1], |x| { if x < 0 { return 0; } x }), |y| y + 1);"), 1);
}

#[test]
fn an_assertion_is_still_made() {
    let guarded = "skeleton f(xs) { assert(len(xs) > 1, \"short\"); map(xs, abs) }";
    assert!(
        rewrites(&format!("{FUSE}{guarded} output b = map(f([1]), sqrt);"), "fuse")[0]
            .matches("short")
            .count()
            == 2
    );
    stays(
        FUSE,
        &format!("{guarded} let a = f([1]); output b = if false {{ map(a, sqrt) }} else {{ [0.0] }};"),
    );
}

#[test]
fn a_guard_still_protects_what_it_guarded() {
    let rule = "rule turn(c, a, b): if !c { a } else { b } => if c { b + b - b } else { a };\n";
    assert_eq!(count(rule, "let xs = [1]; output y = if !(len(xs) > 3) { 0 } else { xs[3] };"), 1);
    stays(
        "use rules; rule twice(xs, a, b): gather(gather(xs, a), b) => gather(xs, gather(a, b));",
        "let g = gather([5, 6, 7], [2, 1]); output y = periodic_stencil(g, 1, |i| sum(gather(g, [i - 1, i + 1])));",
    );
}

#[test]
fn a_conversion_is_not_lost() {
    stays(FUSE, "let a: [f64] = map([3], abs); output b = map(a, |x| x / 2);");
    stays(FUSE, "skeleton f(xs) -> [f64] { map(xs, abs) } output b = map(f([3]), |x| x / 2);");
    assert_eq!(
        count(FUSE, "skeleton f(xs, k: f64) { map(xs, |x| x / k) } output b = map(f([3], 2), |x| 1.0 * x);"),
        1
    );
    assert_eq!(count(FUSE, "output b = map(map([3], abs), |x: f64| x / 2);"), 1);
    assert_eq!(
        count(
            FUSE,
            "skeleton f(xs, k) { map(xs, |x| to_float(x * k)) } output b = map(f([to_f32(3)], 0.1), abs);"
        ),
        1
    );
    stays("rule unit(x): x * 1.0 => x;\n", "let k = 3; output y = to_int(10 * (k * 1.0 / 2));");
}

#[test]
fn work_is_not_repeated() {
    becomes(
        "rule double(xs): 2 * sum(xs) => sum(xs) + sum(xs);\n",
        "output y = 2 * sum(iota(4));",
        "output y = {\n    let xs = iota(4);\n    sum(xs) + sum(xs)\n};",
    );
}

#[test]
fn a_match_reaches_into_a_callee_through_its_arguments() {
    let callees =
        "skeleton inner(xs) { 1 + len(map(xs, abs)) } skeleton outer(ys) { let zs = ys; 2 * inner(zs) }\n";
    becomes(
        FUSE,
        &format!("{callees}output y = outer(map([1], sqrt));"),
        &format!("{callees}output y = 2 * (1 + len(map([1], |x| abs(sqrt(x)))));"),
    );
    assert_eq!(
        count(
            FUSE,
            "skeleton both(xs) { map(map(xs, abs), sqrt) } output a = both([1]); output b = both([2.0]);"
        ),
        1
    );
    assert_eq!(
        count(
            ABSORB,
            "skeleton best(xs, t, p) { reduce(scan(xs, 0.0, t), -INF, p) } output y = best([1.0], add, max);"
        ),
        1
    );
}

#[test]
fn recursion_is_opened_only_so_far() {
    stays(
        FUSE,
        "skeleton f(xs: [int]) -> [int] { f(xs) } output y = if false { map(f([1]), abs) } else { [0] };",
    );
}

#[test]
fn a_law_serves_only_the_types_that_it_holds_for() {
    assert_eq!(count(ABSORB, "output y = maximum(scan([1.0, -2.0], 0.0, add));"), 1);
    assert_eq!(
        count(
            ABSORB,
            "let plus = |a, b| a + b; output y = reduce(scan([1.0], 0, plus), -INF, |a, b| max(a, b));"
        ),
        1
    );
    stays(ABSORB, "output y = maximum(scan([1, INT_MAX, -5], 0, add));");
    stays(
        ABSORB,
        "skeleton f(xs, low) { reduce(scan(xs, 0, add), low, max) } output y = (f([1.0], -INF), f([1], INT_MIN));",
    );
    stays(ABSORB, "skeleton f(xs, add) { maximum(scan(xs, 1.0, add)) } output y = f([-2.0, -3.0], mul);");
}

#[test]
fn a_condition_of_ones_own_needs_its_law() {
    let rule = "rule once(xs, f): f(f(xs)) => f(xs) if idempotent(f);\nlaw idempotent(sort);\n";
    becomes(rule, "output y = sort(sort([2, 1]));", "output y = sort([2, 1]);");
    stays(rule, "skeleton turn(xs) { rotate(xs, 1) } output y = turn(turn([2, 1]));");
}

#[test]
fn imported_rules_apply_where_their_names_are_visible() {
    let folder = tempfile::tempdir().unwrap();
    let library = "skeleton least(xs) { minimum(xs) } rule first(xs): sort(xs)[0] => least(xs);";
    fs::write(folder.path().join("library.scl"), library).unwrap();
    fs::write(folder.path().join("between.scl"), "use \"library.scl\";").unwrap();
    let matches = |opening: &str| {
        let text = format!("{opening} output y = sort([2, 1])[0];");
        let request = Request { path: Some(folder.path().join("main.scl")), ..request(&text) };
        rewrites_of(request, "first", Layout::Readable).len()
    };
    assert_eq!(matches("use \"library.scl\";"), 1);
    assert_eq!(matches("use \"library.scl\"; skeleton least(xs) { 0 }"), 0);
    assert_eq!(matches("use \"between.scl\";"), 0);
}
