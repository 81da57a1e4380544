//! No text makes the front end panic, hang or run out of stack.

use scl_lang::check::check;

use crate::{errors_of, gives, rendered, request};

#[track_caller]
fn is_refused(text: &str, words: &str) {
    let message = errors_of(&request(text));
    assert!(message.lines().next().is_some_and(|line| line.contains(words)), "{message:.300}");
}

/// `count` lines, each made from its number.
fn lines(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(|number| line(number) + "\n").collect()
}

#[test]
fn deep_nesting_is_refused() {
    is_refused(&format!("let x = {};", "(\n".repeat(10_000)), "nested more than 200");
    for link in ["1 +\n", "-\n", "|a, b|\n", "if true { 1 } else\n", "2 **\n"] {
        is_refused(&format!("let x = {}1;", link.repeat(10_000)), "more than 2000 operators");
    }
    is_refused(&" ".repeat(5 << 20), "longer than 4 MiB");
}

#[test]
fn nesting_within_the_limits_works() {
    gives("", &format!("{}1{}", "(".repeat(190), ")".repeat(190)), "1");
    gives("", &format!("{}1", "1 + ".repeat(1_900)), "1901");
    gives("", &format!("sum([{}])", "-1, ".repeat(5_000)), "-5000");
    gives("", &format!("let n = 0; {} n", "if n >= 0 { n += 1; } ".repeat(2_000)), "2000");
}

#[test]
fn growth_without_end_is_refused() {
    is_refused("skeleton f(x) -> int { f([x]) } output a = f(1);", "nested calls");
    is_refused("skeleton f(g) -> int { f(|x| g(x)) } output a = f(abs);", "nested calls");
    is_refused("skeleton f(x) -> int { f((x, 1)) + f((x, true)) } output a = f(1);", "versions");
    is_refused(&format!("let a = 1;\n{}", "let a = (a, a);\n".repeat(100)), "parts");
    is_refused(
        &format!("type t0 = int;\n{}", lines(100, |k| format!("type t{} = (t{k}, t{k});", k + 1))),
        "parts",
    );
    let chain = lines(5_000, |k| format!("skeleton f{k}(x: int) {{ f{}(x) }}", k + 1));
    is_refused(&format!("{chain} skeleton f5000(x: int) {{ x }} output a = f0(1);"), "nested more than");
}

#[test]
fn a_program_cut_short_or_missing_a_character_gets_a_message_or_passes() {
    let text = "use linalg; // é\x0c\u{2028}\r\ninput n: int = 0x3;\r\ntype t = { g: grid2<f64> };\r\n\
        kernel k(x: int) -> int { `${x}é`.len() }\r\n\
        @cost(1) skeleton f(g, (a, _)) { for i in 0..a { if i > 1 { return [g(i)][..1]; } } [] }\r\n\
        output y = #{ a: f(|x| x ** 2.5e0, (n, k(1))) }.a; print(\"é\\n\", y);";
    assert!(check(&request(text)).program.is_some());
    for (at, character) in text.char_indices() {
        for damaged in
            [text[..at].to_owned(), format!("{}{}", &text[..at], &text[at + character.len_utf8()..])]
        {
            let checked = check(&request(&damaged));
            let mut positions = checked.diagnostics.iter().map(|each| checked.sources.position(each.span));
            let message = rendered(&checked);
            assert!(checked.program.is_some() || !message.is_empty(), "{damaged}");
            assert!(
                positions.all(|position| message.contains(&position.to_string())),
                "{damaged}\n{message}"
            );
        }
    }
}
