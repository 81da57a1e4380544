//! Kernels give the same results in Rhai and as their translations.

use scl_lang::data::Leaf;
use scl_lang::ir::verify;
use scl_lang::lower::lower;
use scl_lang::scalar::Scalar;
use scl_lang::tree::{Body, KernelId};

use crate::{on_large_stack, outcome, valid};

/// Every kernel in `kernels` is translated, and `calls` gives `expected` both ways.
#[track_caller]
fn compiled(kernels: &str, calls: &str, expected: &str) {
    let (mut program, sources) = valid(&format!("{kernels}\noutput it = {calls};"));
    assert_eq!(outcome(&program, &sources), expected, "in Rhai: {kernels}");
    assert_eq!(on_large_stack(|| verify(&lower(&program, &sources).unwrap())), Ok(()), "{kernels}");
    for function in &mut program.functions {
        if let Body::Kernel { code, .. } = &function.body {
            function.body =
                Body::Code(code.clone().unwrap_or_else(|obstacle| panic!("{}: {kernels}", obstacle.why)));
        }
    }
    assert_eq!(outcome(&program, &sources), expected, "translated: {kernels}");
}

/// The one kernel that stays in Rhai does so for the reason `why`.
#[track_caller]
fn interpreted(kernels: &str, calls: &str, expected: &str, why: &str) {
    let (program, sources) = valid(&format!("{kernels}\noutput it = {calls};"));
    assert_eq!(outcome(&program, &sources), expected, "{kernels}");
    let reasons = program.functions.iter().filter_map(|function| match &function.body {
        Body::Kernel { code: Err(obstacle), .. } => Some(obstacle.why.as_str()),
        _ => None,
    });
    assert_eq!(reasons.collect::<Vec<_>>(), [why]);
}

#[track_caller]
fn int_body(body: &str, expected: &str) {
    compiled(&format!("kernel f(n: int) -> int {{ {body} }}"), "f(5)", expected);
}

#[test]
fn ints_wrap_and_floats_compare_exactly() {
    int_body("let x = INT_MAX; x += n; x * 2 - -INT_MIN", "-9223372036854775800");
    int_body("(INT_MIN / -1 + INT_MIN % -1 + abs(INT_MIN)) + ((n ** 40) >> 60) + (-7 / 2)", "-7");
    compiled(
        "kernel f(x: f64) -> [bool] {
            let nan = x / x;
            [0.1 + 0.2 == 0.3, 1e-20 > x, 1 < INF, nan != nan, x >= 0]
        }",
        "f(0.0)",
        "[false, true, true, true, true]",
    );
}

#[test]
fn scalar_functions_take_ints_and_work_as_methods() {
    compiled(
        "kernel f(n: int) -> [f64] {
            [sqrt(n), n.to_float() / 8, ceil(PI), (-0.5).abs().max(0), 2 ** 0.5 ** 0,
             to_f32(0.1), add(n, 0.5), min(n, 0.0 / 0.0)]
        }",
        "f(4)",
        "[2.0, 0.5, 4.0, 0.5, 2.0, 0.10000000149011612, 4.5, NaN]",
    );
    compiled("kernel f(i: int) -> f64 { random(3, i) }", "f(2) == random(3, 2)", "true");
}

#[test]
fn loops() {
    int_body("let s = 0; for i in 1..=n { if i == 2 { continue; } s = s * 10 + i; } s", "1345");
    int_body("let s = 0; for i in range(n, 0, -2) { s = s * 10 + i; i = 0; } s", "531");
    int_body("let s = 0; for i in (INT_MAX - 1)..=INT_MAX { s += 1; } for i in n..=0 { s = 0; } s", "2");
    int_body("let s = 0; for i in range(INT_MAX - n, INT_MAX, 4) { s += 1; } s", "2");
    int_body("let s = 0; for (x, i) in [7, 8, 9] { if x == 8 { continue; } s += x * i; } s", "18");
    int_body("loop { n += 1; if n % 4 == 0 { return n; } }", "8");
    int_body("while true { n -= 1; if n < 2 { break; } } n", "1");
    int_body("do { n += 1; if n < 8 { continue; } } while false; do { n *= 2; } until n > 20; n", "32");
}

#[test]
fn branches_and_blocks_have_values() {
    int_body("const k = { let n = 2; n + 1 }; let x = if n > k { n } else { return 0; }; x + k;", "8");
    int_body("if n < 0 { return 1; } else if n < 9 { return 2; } else { throw \"large\"; }", "2");
    compiled(
        "kernel f(n: int) -> f64 {
            switch n { -1 | 1 => 10, 2 if n > 5 => 0, 0..=2 => 0.5, 4..6 => { return 3; } _ => -n }
        }",
        "tabulate(8, |i| f(i - 1))",
        "[10.0, 0.5, 10.0, 0.5, -3.0, 3.0, 3.0, -6.0]",
    );
}

#[test]
fn chains_read_and_assign() {
    int_body("let a = [[1, 2], [3]]; let b = [1, 0]; a[b[0]][0] * 100 + a[0][-1] * 10 + a[b[-1]].len", "322");
    compiled(
        "type point = { at: (int, f64), tags: [int] };
         kernel f(ps: [point], k: int) -> [point] {
            ps[k].at[1] += ps[0].tags[k];
            ps[k].tags.push(ps[0].at[0]);
            ps
         }",
        "f([#{ at: (1, 0.5), tags: [3, 4] }], -1)",
        "[#{ at: (1, 4.5), tags: [3, 4, 1] }]",
    );
}

#[test]
fn empty_arrays_get_their_type_from_later_use() {
    compiled(
        "kernel f(n: int) -> [[f64]] {
            let rows = [];
            for i in 0..n {
                let row = [];
                if !rows.is_empty() { row += rows[-1][0] * 2.0; }
                row.pad(i + 1, 0.5);
                push(rows, row);
            }
            rows
        }",
        "f(3)",
        "[[0.5], [1.0, 0.5], [2.0, 0.5, 0.5]]",
    );
    compiled("kernel f() -> [bool] { let none = []; none }", "f()", "[]");
    int_body("let a = [n]; a += a; a.append(a + a); let k = len(a); a.clear(); k + a.len()", "6");
}

#[test]
fn results_and_arguments_convert_to_their_declared_types() {
    compiled("kernel f(n: int) -> (f64, int) { let pair = [n, n]; pair }", "f(1)", "(1.0, 1)");
    compiled("kernel f(t: (int, f64)) -> { a: [f64] } { #{ a: t } }", "f((1, 2.0))", "#{ a: [1.0, 2.0] }");
    compiled("kernel half(x: f64) -> f64 { x / 2 } kernel f(n: int) -> f64 { half(n) }", "f(1)", "0.5");
}

#[test]
fn kernels_hide_the_library_but_not_variables() {
    compiled(
        "kernel max(a: int, b: int) -> int { a - b } kernel f(max: int) -> int { max(max, 1) + max.max(9) }",
        "f(5)",
        "13",
    );
}

#[test]
fn kernels_recurse_to_the_limit() {
    let down = "kernel down(n: int) -> int { if n == 0 { 0 } else { 1 + down(n - 1) } }";
    compiled(down, "down(10_000)", "10000");
    compiled(down, "down(-1)", "line 1: the recursion is deeper than 10,000 calls");
}

#[test]
fn an_ordinary_thread_can_recurse_deeply() {
    let (program, sources) = valid("kernel down(n: int) -> int { if n == 0 { 0 } else { 1 + down(n - 1) } }");
    let interpreter = scl_lang::reference::kernel_interpreter(&program, &sources);
    let depth = [Leaf::Scalar(Scalar::Int(10_000))];
    let result =
        std::thread::scope(|scope| scope.spawn(|| interpreter.call(KernelId(0), &depth)).join().unwrap());
    assert_eq!(result.unwrap(), depth);
}

#[test]
fn faults_name_their_line() {
    let at = "kernel at(xs: [int], i: int) -> int {\n xs[i]\n}\nkernel f(i: int) -> int { at([1, 2], i) }";
    compiled(at, "f(2)", "line 2: index 2 is out of range for length 2");
    compiled(at, "at([1], -2)", "line 2: index -2 is out of range for length 1");
    int_body("\r\n n /= n - 5; n", "line 2: the int 5 is divided by zero");
    int_body("\n 1 << (n * 20)", "line 2: 1 is shifted by 100, outside 0..63");
    int_body("\n 2 ** -n", "line 2: the int 2 is raised to the negative power -5; make it a float");
    int_body("\n to_int(n / 0.0)", "line 2: inf cannot be converted to an int");
    int_body("\n for i in range(0, n, 0) {} n", "line 2: the step of a range is 0");
    int_body("\n if n > 1 { throw \"too large\"; } n", "line 2: assertion failed: too large");
    int_body(
        "let a = [];\n a.pad(1 << 60, 0); n",
        "line 2: there is not enough memory for an array of 1152921504606846976 elements",
    );
}

#[test]
fn a_large_array_is_not_copied_for_each_call() {
    compiled(
        "kernel at(m: { rows: [[int]] }, i: int) -> int { m.rows[0][i] + m.rows[0].len() - len(m.rows) }
         kernel f(m: { rows: [[int]] }, i: int) -> int { at(m, i) }",
        "{ let m = #{ rows: [iota(300_000)] }; sum(tabulate(3_000, |i| f(m, i))) }",
        "904495500",
    );
}

#[test]
fn a_kernel_sees_the_changes_made_to_an_array_between_calls() {
    let calls = "{ let xs = [1]; let before = f(xs); xs[0] = 2; (before, f(xs)) }";
    compiled("kernel f(xs: [int]) -> int { let s = 0; for x in xs { s += x; } s }", calls, "(1, 2)");
}

#[test]
fn an_int_literal_starts_a_float_variable_where_no_read_can_tell() {
    let f = |result: &str| {
        format!(
            "kernel f(xs: [f64]) -> f64 {{ let s = 1; for x in xs {{ if x > s {{ s += x; }} }} {result} }}"
        )
    };
    compiled(&f("s"), "(f([]), f([2.5, 0.5]))", "(1.0, 3.5)");
    compiled(&f("sqrt(s) + s / 2.0"), "f([3.0])", "4.0");
    let why = "`s` may be an int or a float here; start it as a float";
    interpreted(&f("s / 2"), "(f([]), f([3.0]))", "(0.0, 2.0)", why);
}

#[test]
fn obstacles_say_why() {
    let f = |body: &str| format!("kernel f(n: int) -> f64 {{ {body} }}");
    interpreted(&f("`a${n}`.len()"), "f(10)", "3.0", "it uses a string");
    interpreted(&f("let x = n; x += 0.5; x"), "f(1)", "1.5", "`x` changes its type from `int` to `f64`");
    interpreted(
        &f("let x = if n > 0 { n } else { 0.5 }; x / 2"),
        "f(1)",
        "0.0",
        "one branch gives `int` and another `f64`",
    );
    interpreted(&f("[1, 2].map(|x| x * n + PI)[1].floor()"), "f(2)", "7.0", "it uses a closure");
    interpreted(&f("ceiling(n / 4.0)"), "f(3)", "1.0", "it calls `ceiling` from Rhai's library");
    interpreted(&f("n + { n = 0; 1 }"), "f(3)", "1.0", "an operand changes `n`");
    interpreted(
        &f("let a = []; a.push(a); a.len()"),
        "f(3)",
        "1.0",
        "the type of this variable never settles",
    );
}

#[test]
fn a_compiled_kernel_can_call_an_interpreted_one() {
    interpreted(
        "kernel least(xs: [int]) -> int { xs.sort(); xs[0] }
         kernel f(xs: [int]) -> int { least(xs) * 10 + xs[0] }",
        "f([2, 1])",
        "12",
        "it calls `sort` from Rhai's library",
    );
}

#[test]
fn an_ill_typed_result_is_a_fault() {
    let expected = "line 1: the result of `f` must be `int`, but is `\"7\"`";
    interpreted(
        "kernel f(n: int) -> int { n.to_string() }",
        "f(7)",
        expected,
        "it calls `to_string` from Rhai's library",
    );
}
