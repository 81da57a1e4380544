//! Turns the parser's errors into diagnostics, with help for the slips that habits from other languages cause.

use chumsky::error::{RichPattern, RichReason};

use super::nesting::ends_operand;
use super::tokens::{Grammar, ParseError, Token, Tokens};
use crate::diagnostic::Diagnostic;
use crate::source::Span;

pub fn describe_all(errors: &[ParseError<'_>], tokens: &Tokens<'_>) -> Vec<Diagnostic> {
    let mut diagnostics: Vec<_> = errors.iter().map(|error| describe(error, tokens)).collect();
    diagnostics.sort_by_key(|diagnostic| diagnostic.span);
    diagnostics.dedup_by_key(|diagnostic| diagnostic.span);
    diagnostics
}

fn describe(error: &ParseError<'_>, tokens: &Tokens<'_>) -> Diagnostic {
    if let RichReason::Custom(message) = error.reason() {
        return Diagnostic::error(Grammar { spans: &tokens.spans }.bytes(*error.span()), message);
    }
    let at = error.span().start;
    let (before, after) = tokens.tokens.split_at(at);
    let expected = expectations(error);
    let found = after.first().map_or("the end of the text".to_owned(), Token::to_string);
    let message = match expected.split_last() {
        None => format!("{found} cannot stand here"),
        Some((only, [])) => format!("expected {only}, found {found}"),
        Some((last, others)) => format!("expected {} or {last}, found {found}", others.join(", ")),
    };
    let expects = |symbol| expected.contains(&Token::Symbol(symbol).to_string());
    let diagnostic = Diagnostic::error(tokens.spans[at], message);
    if let Some(help) = slip(before, after, expects("{")) {
        return diagnostic.help(help);
    }
    if expects(";") && at > 0 && !matches!(after.first(), Some(Token::Symbol(")" | "]" | "," | ":"))) {
        // The `;` belongs after the last token, which may be lines before the one that was found.
        let end = tokens.spans[at - 1].end;
        let span = Span { start: end, end, ..tokens.spans[at] };
        let rest =
            tokens.text.get(end as usize..).and_then(|rest| rest.lines().next()).unwrap_or_default().trim();
        return Diagnostic { span, ..diagnostic }.help(match rest.starts_with("//") && rest.contains(';') {
            true => "`//` begins a comment; `/` divides ints, toward zero",
            false => "end the statement with `;`",
        });
    }
    let is_unclosed = expects(")") || expects("]") || expects("}");
    match innermost_open_bracket(before).filter(|_| is_unclosed) {
        Some(open) => diagnostic.label(tokens.spans[open], format!("this {} is still open", before[open])),
        None => diagnostic,
    }
}

fn expectations(error: &ParseError<'_>) -> Vec<String> {
    let mut expected: Vec<_> = error
        .expected()
        .filter_map(|pattern| match pattern {
            RichPattern::Token(token) => Some(token.to_string()),
            RichPattern::Label(label) => Some(label.to_string()),
            _ => None,
        })
        .collect();
    expected.sort();
    expected.dedup();
    expected
}

fn innermost_open_bracket(before: &[Token<'_>]) -> Option<usize> {
    let mut closed = 0;
    before.iter().rposition(|token| {
        match token {
            Token::Symbol(")" | "]" | "}") => closed += 1,
            Token::Symbol("(" | "[" | "{" | "#{") => closed -= 1,
            _ => {}
        }
        closed < 0
    })
}

/// Advice for an error that falls between `before` and `after`.
fn slip(before: &[Token<'_>], after: &[Token<'_>], expects_block: bool) -> Option<&'static str> {
    use Token::{Float, Int, Name, Symbol};
    Some(match (before, after) {
        ([.., Symbol("..")], [Symbol("="), ..]) => "a range stops before its end; write `a..b + 1`",
        (_, [Symbol("="), ..]) if expects_block => "`=` assigns; compare with `==`",
        ([.., Symbol("{"), Name(_)], [Symbol(":"), ..]) => "a record is built with `#{ … }`",
        (_, [Symbol(":"), ..])
            if innermost_open_bracket(before).is_some_and(|open| before[open] == Symbol("[")) =>
        {
            "a view is written `x[a..b]`, `g[.., j]` or `x[range(a, b, step)]`"
        }
        ([.., Symbol("let"), Name("mut")], [Name(_), ..]) => {
            "every variable can be assigned; leave out `mut`"
        }
        ([.., Name("fn" | "def" | "function" | "func")], [Name(_), ..]) => {
            "a function is declared with `skeleton`, or with `kernel` if its body is Rhai"
        }
        ([.., Name("var" | "int" | "float" | "double" | "auto")], [Name(_), ..]) => {
            "a variable is declared with `let`"
        }
        ([.., Name("import" | "include")], _) => "a module is imported with `use`",
        ([.., Name("not")], _) => "write `!` for \"not\"",
        (_, [Name("and"), ..]) => "write `&&` for \"and\"",
        (_, [Name("or"), ..]) => "write `||` for \"or\"",
        (_, [Name("as"), ..]) => "convert with `to_float`, `to_f32` or `to_int`",
        ([.., last], [Symbol("@"), ..]) if ends_operand(last) => {
            "the products are `dot`, `gemv`, `gemm` and `spmv`, after `use linalg;`"
        }
        ([.., Name("elif" | "elsif")], _) => "write `else if`",
        ([.., Name("loop")], [Symbol("{"), ..]) => "write `while true { … }`",
        ([.., Symbol("+")], [Symbol("+"), ..]) => "write `x += 1`",
        ([.., Symbol("%" | "^" | "&" | "|" | "<<" | ">>" | "**")], [Symbol("="), ..]) => {
            "only `+=`, `-=`, `*=` and `/=` combine with an assignment; write any other out, as in `x = x % y`"
        }
        ([.., last], [Symbol("."), Int(_) | Float(_), ..]) if !ends_operand(last) => {
            "a float needs a digit before its point, as in `0.5`"
        }
        ([.., Symbol("input"), Name(_)], [Symbol("=" | ";"), ..]) => {
            "an input needs a type, as in `input n: int = 10;`"
        }
        ([.., Symbol("let"), Name(_)], [Symbol(";"), ..]) => "a variable needs a value from the start",
        ([.., Symbol("output"), Name(_)], [Symbol("(" | "[" | "."), ..]) => {
            "an output needs a name, as in `output total = sum(xs);`"
        }
        (_, [Symbol(".."), ..]) => {
            "a range stands only in `for` and between `[` and `]`; `iota(n)` makes an array"
        }
        _ => return None,
    })
}
