//! What a rewritten file looks like.

use spp_rewriting::Layout;

use crate::{FUSE, becomes, request, rewrites, rewrites_of};

const COMMENTED: &str = "\
// Before.
let   xs = [1, -2];   /* é */
// About a.
let a = map(xs, /* inside */ abs); // Beside a.

output b = map(a, |v| {
    // In the function.
    sqrt(v)
}); // After.
output c = 1;
";

#[test]
fn comments_and_untouched_text_stay() {
    let after = "\
// Before.
let   xs = [1, -2];   /* é */
// About a.
// Beside a.

output b = /* inside */ map(xs, |x| {
    // In the function.
    sqrt(abs(x))
}); // After.
output c = 1;
";
    becomes(FUSE, COMMENTED, after);
}

#[test]
fn line_endings_and_a_byte_order_mark_stay() {
    let plain = rewrites(&format!("{FUSE}{COMMENTED}"), "fuse").remove(0);
    for ending in ["\r\n", "\r"] {
        let dressed = |text: &str| format!("\u{feff}{}", text.replace('\n', ending));
        assert_eq!(rewrites(&dressed(&format!("{FUSE}{COMMENTED}")), "fuse"), [dressed(&plain)]);
    }
    becomes(
        FUSE,
        "// One.\r\nlet a = map([1], abs);\r\noutput b = map(a, abs);\r// Two.\n",
        "// One.\r\noutput b = map([1], |x| abs(abs(x)));\r// Two.\n",
    );
}

#[test]
fn lines_can_keep_their_numbers() {
    let before = format!("{FUSE}{COMMENTED}");
    let after = rewrites_of(request(&before), "fuse", Layout::SameLines).remove(0);
    let line_of = |text: &str, word| text.lines().position(|line| line.contains(word));
    assert!(!after.contains("let a"), "{after}");
    assert_eq!(
        ["output b", "output c"].map(|word| line_of(&after, word)),
        ["output b", "output c"].map(|word| line_of(&before, word))
    );
}

#[test]
fn parentheses_come_where_they_are_needed() {
    let rule = "rule twice(x): add(x, x) => 2 * x;\n";
    becomes(
        rule,
        "let k = 3; output y = 60 / add(k - 1, k - 1);",
        "let k = 3; output y = 60 / (2 * (k - 1));",
    );
    becomes(rule, "let k = 3; output y = 1 + (add(k, k)) ** 2;", "let k = 3; output y = 1 + (2 * k) ** 2;");
}
