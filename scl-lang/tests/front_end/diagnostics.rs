//! The messages for common mistakes, each beside its source.

use insta::assert_snapshot;

use crate::{errors_of, request};

/// Each program is checked by itself.
fn snapshot(name: &str, programs: &[&str]) {
    let messages: Vec<_> = programs.iter().map(|text| errors_of(&request(text))).collect();
    assert_snapshot!(name, messages.join("\n"));
}

#[test]
fn tokens() {
    snapshot(
        "tokens",
        &[
            "let x = 1. + 2u8 + 1e999;",
            "# it's a comment\nlet x = 1;",
            "print(\"open);",
            "/* open",
            "kernel k() -> int { if true { 1 }",
            "output x = 9223372036854775808;",
        ],
    );
}

#[test]
fn numbers_and_type_variables() {
    snapshot(
        "numbers",
        &[
            "output a = max(1i, 2);\noutput b = floor(1i);\nlet c: f64 = 1i;\noutput d = (1i).0;",
            "skeleton pair<T>(a: T, b: [T]) -> [T] { concat([a], b) }\noutput a = pair(1, [true]);\noutput b = pair(1, 2);",
            "skeleton none<T>() -> [T] { [] }\noutput a = none();\noutput b = none::<int, int>();",
            "skeleton half<T>(x: T) -> T { x / 2.0 }\noutput a = half(3);",
            "use linalg;\nlet A: matrix = poisson2d(2);\noutput a = dot([true], [false]);",
            "type loop<T = loop> = [T];\nlet xs: loop = [];",
            "const A = B + 1;\nconst B = A;\ninput n: int = 1;\nconst C = n;",
            "let g = fill((2, 2), 1);\noutput a = max(g, [1, 2]);\nif g > 0 { }\nsave(\"g-{}.npy\", g);",
        ],
    );
}

#[test]
fn syntax() {
    snapshot(
        "syntax",
        &[
            "let a = 1\nlet b = sum(map([a], |x| x);\nif a = 3 { b = ; }\noutput a",
            "let e = { col: 1, val: 2.0 };",
            "fn twice(x: int) -> int { 2 * x }\nlet mut y = .5;",
            "let ok = 1 < 2 and true;\nlet no = 1 < 2 < 3;",
            "for i in 0..=3 { }\ninput n = 3;",
            "skeleton f(x: int) -> int {\n    x + 1\n\noutput y = f(1);",
            "let x = 1; }",
        ],
    );
}

#[test]
fn names() {
    snapshot(
        "names",
        &[
            "let tolerance = 1e-8;\nlet a = tolerence;\nlet b = a + 1;\nlet c = dot([b], [log(2.0)]);",
            "let damping = 0.85;\nskeleton never_called(xs) { damping * xs }",
            "let size = 3;\ninput n: int = size;\ninput x: double = 1;",
            "skeleton f() { 1 }\nskeleton f() { 2 }\noutput a = 1;\noutput a;",
            "use linalq;",
            "type list = (int, list);",
            "let sum = sum([1]);\noutput again = sum([2]);",
            "rule r(xs, f): sort(xs) => mapp(xs, f);",
        ],
    );
}

#[test]
fn code_that_is_never_called() {
    snapshot(
        "uncalled",
        &[
            "skeleton f(xs, k: int) { map(xs, |x| x + k[0], 1 + true); sqrt(xs, 2) }",
            "law distributes(add);\nlaw distributes(sqrt, 2);\nlaw commutes(add);\nlaw commutes(add, mul);",
            "rule r(xs, f): rotate(f(xs)) => map(xs, |x| f(len(x, 1)));\nrule s(): [1] => 2;",
        ],
    );
}

#[test]
fn types() {
    snapshot(
        "types",
        &[
            "let total = 0;\ntotal += 0.5;",
            "let a = 2.0 ^ 3;\nlet b = [1].len();\nlet c = [];\nlet d = [1, true];\nif 1 { }",
            "let e = #{ value: 1 };\nlet a = e.valu;\nlet b = fill((2, 2), 0)[1];\nlet c = [1] + (1, 2);",
            "skeleton f(x: int) -> int { x + 1; }\nlet y = if true { 1 };",
            "let fs = [abs];",
            "skeleton grow(xs) { xs = concat(xs, [1]); xs }\nlet a = grow([]);\nlet b = [][0];",
            "let factorial = |n| if n == 0 { 1 } else { n * factorial(n - 1) };",
            "output a = reduce([1], 0.0, add);\noutput b = filter([1], |x| x);\noutput c = max([1]);",
            "output a = map(zip([1], [2]), |x, y| x + y);",
        ],
    );
}

#[test]
fn habits_from_numpy_and_fortran() {
    snapshot(
        "habits",
        &[
            "output y = 1.5d-3;",
            "output y = 7 // 2;",
            "output y = [1, 2][0:1];",
            "let x = [1.0, 2.0];\noutput a = x[x > 1];\noutput b = x[[1, 0]];\noutput c = x * (x > 1);\noutput d = mean(x);",
            "let g = fill((2, 2), 1.0);\noutput a = sum(g, 0);\noutput b = g - [1.0, 2.0];",
            "let (x, dt) = (to_f32([1.0]), 0.1);\nx += dt * x;",
        ],
    );
}

#[test]
fn calls() {
    snapshot(
        "calls",
        &[
            "skeleton first(xs) { xs[0] }\noutput a = first([1]);\noutput b = first(1);",
            "skeleton down(n: int) { if n > 0 { down(n - 1) } else { 0 } }",
            "skeleton total(x: int) -> int { allreduce(x, add) }\noutput a = spmd(|me| farm([me], total));",
        ],
    );
}

#[test]
fn statements() {
    snapshot(
        "statements",
        &[
            "let running = 0;\nlet ys = map([1], |x| { running += x; x });\nfor i in 0..3 { i = 1; }\ncount = 1;",
            "while true { let f = || { break; }; f(); }\nreturn 1;\nif true { output x = 1; }",
            "@layot(blocks) let a = 1;\n@on(gpu) let b = 1;\n@layout(cyclical) let c = 1;",
        ],
    );
}

#[test]
fn kernels() {
    snapshot(
        "kernels",
        &[
            "kernel a(x) -> int { x }\nkernel b(x: int) { x }",
            "extern \"c\" \"absent.c\" kernel a();\nextern \"c\" \"a.c\" kernel b(out ys: [f64]);",
        ],
    );
}

#[test]
fn a_type_error_in_the_prelude_points_at_the_users_call() {
    let message = errors_of(&request("\noutput t = transpose([[1]]);"));
    assert!(message.starts_with("Error: `transpose` cannot take `[[int]]`"), "{message}");
    assert!(message.contains("main.scl:2:12") && message.contains("prelude.scl:"), "{message}");
}

#[test]
fn a_setting_is_named_as_its_own_file() {
    let mut request = request("input n: int = 1;");
    request.sets = vec![("n".to_owned(), "2.5".to_owned())];
    assert_snapshot!(errors_of(&request));
}

#[test]
fn a_file_named_like_the_prelude_shows_its_own_text() {
    let mut request = request("output t = transpose(1);");
    request.name = "prelude.scl".to_owned();
    let message = errors_of(&request);
    assert!(message.contains("output t = transpose(1);") && message.contains("shape(g)"), "{message}");
}
