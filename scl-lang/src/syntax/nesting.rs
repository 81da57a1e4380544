//! Bounds the depth of the syntax tree before it is built, so that no later recursion can exhaust the stack.

use super::tokens::{Token, Tokens};
use crate::diagnostic::Diagnostic;

const MOST_BRACKETS: usize = 200;

/// Operators, calls and `else if`s that may stack up in one expression, across its brackets.
const MOST_OPERATORS: usize = 2_000;

/// What has been seen inside one open bracket, since its current statement or list element began.
#[derive(Clone, Copy, Default)]
struct Level {
    /// Operators in the enclosing brackets.
    inherited: usize,
    operators: usize,
    /// A comma between the bars of a function starts no new element.
    between_bars: bool,
}

pub fn check(tokens: &Tokens<'_>) -> Result<(), Diagnostic> {
    let mut enclosing = Vec::new();
    let mut level = Level::default();
    let mut previous = &Token::Symbol(";");
    for (token, &span) in tokens.tokens.iter().zip(&tokens.spans) {
        if starts_afresh(previous, token, level) {
            level = Level { inherited: level.inherited, ..Level::default() };
        }
        match token {
            Token::Symbol(")" | "]" | "}") => level = enclosing.pop().unwrap_or_default(),
            Token::Symbol("(" | "[" | "{" | "#{") => {
                level.operators += 1;
                enclosing.push(level);
                level = Level { inherited: level.inherited + level.operators, ..Level::default() };
            }
            Token::Symbol("," | ";" | "else" | "true" | "false") => {}
            Token::Symbol(symbol) => {
                level.operators += 1;
                level.between_bars ^= *symbol == "|" && (level.between_bars || !ends_operand(previous));
            }
            _ => {}
        }
        let problem = if enclosing.len() > MOST_BRACKETS {
            format!("brackets are nested more than {MOST_BRACKETS} deep")
        } else if level.inherited + level.operators > MOST_OPERATORS {
            format!("this expression chains more than {MOST_OPERATORS} operators")
        } else {
            previous = token;
            continue;
        };
        return Err(Diagnostic::error(span, problem).help("name some of its parts with `let`"));
    }
    Ok(())
}

fn starts_afresh(previous: &Token<'_>, token: &Token<'_>, level: Level) -> bool {
    match previous {
        Token::Symbol(";") | Token::Rhai => true,
        Token::Symbol(",") => !level.between_bars,
        Token::Symbol("}") => matches!(
            token,
            Token::Name(_) | Token::Symbol("let" | "if" | "while" | "for" | "skeleton" | "kernel" | "@")
        ),
        _ => false,
    }
}

pub fn ends_operand(token: &Token<'_>) -> bool {
    !matches!(token, Token::Symbol(symbol) if ![")", "]", "}", "true", "false"].contains(symbol))
}
