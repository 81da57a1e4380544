//! Programs that pass the check compute what the language says.

use scl_lang::check::check;
use scl_lang::tree::InputValue;

use crate::{gives, request, run};

#[track_caller]
fn is(block: &str, expected: &str) {
    gives("", block, expected);
}

/// Asserts the type of an expression.
#[track_caller]
fn has_type(expr: &str, expected: &str) {
    let checked = check(&request(&format!("let single = to_f32(1); let wide = 1.0; output it = {expr};")));
    assert_eq!(checked.program.expect(expr).outputs[0].ty.to_string(), expected, "{expr}");
}

#[test]
fn operators_bind_in_order() {
    is("(-2 ** 2, 2 ** 3 ** 2, 2.0 ** -1, 1 + 2 * 3 << 1, 1 | 2 ^ 3 & 6)", "(-4, 512, 0.5, 14, 1)");
    is("(3 & 1 == 1, true || false && false, !true == false, 7 - 2 - 1)", "(true, true, true, 4)");
    is("((1, (2, 3)).1.0, [1, 2, 3][1 + 0..2 + 1])", "(2, [2, 3])");
}

#[test]
fn literals_cover_every_int() {
    is(
        "(-9223372036854775808 == INT_MIN, 0xffff_ffff_ffff_ffff, 1_000, 1e3, 2.5E-1)",
        "(true, -1, 1000, 1000.0, 0.25)",
    );
}

#[test]
fn words_that_start_items_are_free_as_variables() {
    is(
        "let (kernel, input, type, out) = ([1], 2, 3, 4); for rule in kernel { input += rule; } input + type + out",
        "10",
    );
}

#[test]
fn a_byte_order_mark_and_carriage_returns_are_skipped() {
    assert_eq!(run(&request("\u{feff}// one\r\n/* two /* three */ */\r\nprint(\"a\", 1);\r\n")), "a 1");
}

#[test]
fn braces_in_rhai_text_do_not_end_a_kernel() {
    let kernel = "kernel k(n: int) -> { size: int } {
        // }
        /* } */ let text = \"}\\\"\" + '}' + `}${ if n > 0 { \"}\" } else { \"\" } }` + #\"}\"#;
        #{ size: text.len() }
    }";
    gives(kernel, "k(1).size", "6");
}

#[test]
fn a_float_literal_yields_to_an_f32() {
    for expr in [
        "single * 0.1",
        "-0.5 + single",
        "max(single, -INF)",
        "if true { 1.0 } else { single }",
        "single / 2",
    ] {
        has_type(expr, "f32");
    }
    for expr in ["single * wide", "single * to_float(1)", "sqrt(2)"] {
        has_type(expr, "f64");
    }
    has_type("2.0 * [single, 0.5]", "[f32]");
    has_type("(single, 1) * 0.5", "(f32, f64)");
    has_type("reduce([single], 0.0, add)", "f32");
    has_type("[single] + [0.5] * 2", "[f64]");
    has_type("[single] + [0.5] + fill(1, 0.1)", "[f32]");
    has_type("stencil([single], 0, |i| if i > 0 { 0.5 } else { -1.0 })", "[f32]");
    has_type("{ let ps: grid2<(f32, int)> = fill((1, 2), (0.5, 1)); ps }", "grid2<(f32, int)>");
    has_type("concat([single], tabulate(2, |i| { if i > 0 { return wide; } 0.5 }))", "[f64]");
}

#[test]
fn ints_convert_inside_anything_that_meets_a_float_type() {
    is("[1, 2.5]", "[1.0, 2.5]");
    is("let p = (1, [[2]]); let q: (f64, [[f64]]) = p; q", "(1.0, [[2.0]])");
    is("let r = #{ b: 1, a: 2 }; let s: { a: f64, b: int } = r; (s.a, s.b)", "(2.0, 1)");
    gives("skeleton half(x: f64) -> f64 { x / 2 }", "map([1, 2], half)", "[0.5, 1.0]");
    gives("skeleton f(c) { if c { return 1; } 2.5 }", "(f(true), f(false))", "(1.0, 2.5)");
    is("choose(|| 1, || 1.0)", "1.0");
}

#[test]
fn an_empty_array_takes_its_type_from_its_context() {
    has_type("[[], [1]]", "[[int]]");
    has_type("concat([], [1.0])", "[f64]");
    has_type("if true { [] } else { [(1, true)] }", "[(int, bool)]");
    is("let rows: [[int]] = fill(2, []); rows[1] = [5]; rows", "[[], [5]]");
    is("reduce([[1], [2]], [], concat)", "[1, 2]");
    is("(any([]), gather([1], []))", "(false, [])");
}

#[test]
fn arithmetic_reaches_every_element() {
    is("10 - [[1, 2], [3]] * 2", "[[8, 6], [4]]");
    is("-(1, [2.0]) + (1, [1])", "(0, [-1.0])");
    is("sum([(1, 0.5), (2, 0.25)])", "(3, 0.75)");
    is("let n = 0; let xs = [1, 2] * { n += 1; n }; (xs, n)", "([1, 2], 1)");
}

#[test]
fn tuples_and_records_compare_by_their_fields() {
    is(
        "((1, 2.0) == (1, 2), (1, 2) != (1, 3), #{ a: (1, true) } == #{ a: (1, false) })",
        "(true, true, false)",
    );
}

#[test]
fn a_function_keeps_the_values_that_it_captured() {
    is("let k = 1; let f = |x| x + k; let g = |x| f(x) * k; k = 100; (g(1), map([1.5], g))", "(2, [2.5])");
    gives("skeleton twice(f, x) { f(f(x)) }", "let k = 3; twice(|y| twice(|z| z * k, y), 1)", "81");
    is("map([1, -1], |x| { if x < 0 { return 0; } let a = 0; (a, _) = (x, 2); a })", "[1, 0]");
}

#[test]
fn recursion_passes_through_untyped_skeletons() {
    let items = "skeleton apply(f, x) { f(x) }
        skeleton even(n: int) -> bool { n == 0 || apply(odd, n - 1) }
        skeleton odd(n: int) -> bool { n != 0 && apply(even, n - 1) }";
    gives(items, "(apply(even, 10), odd(10))", "(true, false)");
}

#[test]
fn assignments_evaluate_the_right_side_first_and_indices_once() {
    is("let x = 1; x += { x = 10; 1 }; x", "11");
    is("let n = 0; let xs = [0, 0]; xs[{ n += 1; n }] += 5; (xs, n)", "([0, 5], 1)");
    is("let xs = [1, 2]; (xs[0], xs[1]) = (xs[1], xs[0]); xs", "[2, 1]");
    is("let xs = [1.0, 2.0, 3.0]; xs[1..] *= 2; xs[..1] = 0; xs", "[0.0, 4.0, 6.0]");
    is("let n = 0; let r = #{ b: { n += 1; n }, a: { n += 1; n } }; (r.a, r.b)", "(2, 1)");
}

#[test]
fn a_block_that_always_jumps_fits_any_type() {
    let items = "skeleton sign(x: int) -> int { if x < 0 { return -1; } else { return 1; } }
        skeleton root(n: int) -> int { let k = 0; while true { if k * k >= n { return k; } k += 1; } }";
    gives(items, "(sign(-5), root(49))", "(-1, 7)");
    is("let t = 0; for i in range(9, 0, -2) { t += if i == 3 { break; } else { i }; } t", "21");
}

#[test]
fn attributes_laws_and_rules_change_no_result() {
    let items = "law distributes(add, max);
        rule fuse(xs, f, g): map(map(xs, f), g) => map(xs, |x| g(f(x))) if pure(f);
        @cost(len(xs) * 1.5) @on(cpu) skeleton total(xs) { @layout(cyclic(2)) @on(opencl) sum(xs) }";
    let block = "@layout(|i, n, parts| i % parts) @topology(|parts| (parts, 1)) @async(2) let xs = iota(4); total(xs)";
    gives(items, block, "6");
}

#[test]
fn inputs_come_from_defaults_settings_or_files() {
    let text = "input n: int = 2; n += 1; input xs: [f64] = iota(n); print(\"=\", n, xs);";
    assert_eq!(run(&request(text)), "= 3 [0.0, 1.0]");
    let mut set = request(text);
    set.sets = vec![("xs".to_owned(), "fill(n, 7)".to_owned()), ("n".to_owned(), "1".to_owned())];
    assert_eq!(run(&set), "= 2 [7.0]");

    let mut given = request("input size: int; input data: [f64];");
    given.loaded = vec!["data".to_owned(), "sise".to_owned()];
    let checked = check(&given);
    assert_eq!(checked.unknown_inputs, [("sise".to_owned(), Some("size".to_owned()))]);
    let inputs = checked.program.unwrap().inputs;
    assert!(matches!((&inputs[0].value, &inputs[1].value), (InputValue::Missing, InputValue::Loaded)));
}

#[test]
fn only_functions_that_are_called_stay_in_the_program() {
    let text = "use linalg; skeleton idle(x: int) -> int { x } skeleton same(x) { x } output a = (same(1), same(2), same(0.5));";
    let functions = check(&request(text)).program.unwrap().functions;
    assert_eq!(functions.iter().map(|function| function.name.as_str()).collect::<Vec<_>>(), ["same", "same"]);
}
