//! What checking a kernel reports, and where.

use crate::checked;

/// Each diagnostic as its severity, the text that it points at, and its message.
fn report(body: &str) -> Vec<String> {
    let checked = checked(&format!(
        "kernel twice(x: f64) -> f64 {{ 2 * x }}\nkernel f(count: int) -> int {{ // é\n{body} }}"
    ));
    let describe = |found: &scl_lang::diagnostic::Diagnostic| {
        format!("{:?} at {}: {}", found.severity, checked.sources.text(found.span), found.message)
    };
    checked.diagnostics.iter().map(describe).collect()
}

#[test]
fn syntax_errors_and_unknown_names() {
    assert_eq!(report("let x: int = 1; x"), ["Error at :: expecting ';' to terminate this statement"]);
    assert_eq!(report("/* é */ cuont + 1"), ["Error at cuont: unknown variable `cuont`"]);
    assert_eq!(report("twise(1.0)"), ["Error at twise: unknown function `twise`"]);
    assert_eq!(report("twice(1, 2)"), ["Error at twice: `twice` takes 1 argument, not 2"]);
    assert_eq!(report("count.twice()"), ["Error at twice: the kernel `twice` is not a method"]);
}

#[test]
fn side_effects_are_refused() {
    assert_eq!(report("print(count); 1"), ["Error at print: a kernel cannot call `print`"]);
    assert_eq!(report("eval(\"1\")"), ["Error at eval: a kernel cannot call `eval`"]);
    assert!(report("import \"other\" as other; 1")[0].starts_with("Error at import"));
}

#[test]
fn provable_type_errors() {
    assert_eq!(report("twice(count)"), ["Error at twice: expected `int`, found `f64`"]);
    assert_eq!(report("if count { 1 } else { 2 }"), ["Error at count: expected `bool`, found `int`"]);
    assert_eq!(report("count + true"), ["Error at +: `+` cannot take `int` and `bool`"]);
    assert_eq!(report("let p = #{ x: 1 }; p.y"), ["Error at y: `{ x: int }` has no field `y`"]);
    assert_eq!(report("\"one\""), ["Error at \": expected `int`, found a string"]);
    assert_eq!(report("let x = count;"), ["Error at }: `f` ends without giving its `int`"]);
}

#[test]
fn operators_that_bind_differently_draw_a_warning() {
    for body in ["-count ** 2", "-2 ** count", "(-abs(count) ** 2)", "count + 1 << 1", "count >> 1 * 2"] {
        assert!(matches!(&report(body)[..], [only] if only.starts_with("Warning")), "{body}");
    }
    for body in ["(-count) ** 2", "-(count ** 2)", "(count + 1) << 1", "count + (1 << 1)", "1 - count ** 2"] {
        assert_eq!(report(body), [""; 0], "{body}");
    }
}
