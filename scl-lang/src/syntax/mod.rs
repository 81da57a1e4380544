//! From text to a syntax tree. It takes any text; the tree comes back only if the text has no syntax error.

pub mod ast;
mod errors;
mod expressions;
mod items;
mod lexer;
mod nesting;
mod rhai_text;
mod statements;
mod tokens;

use chumsky::Parser;

use crate::diagnostic::Diagnostic;
use crate::source::FileId;
pub use rhai_text::comment_length;
use tokens::{Grammar, Rule, Tokens};

/// The statements and items of a file, in order.
pub fn parse_file(file: FileId, text: &str) -> Result<Vec<ast::Stmt>, Vec<Diagnostic>> {
    parse(&tokenize(file, text)?, Grammar::file)
}

/// A text that holds one expression.
pub fn parse_expression(file: FileId, text: &str) -> Result<ast::Expr, Vec<Diagnostic>> {
    parse(&tokenize(file, text)?, Grammar::expression)
}

fn tokenize(file: FileId, text: &str) -> Result<Tokens<'_>, Vec<Diagnostic>> {
    let tokens = lexer::lex(file, text)?;
    nesting::check(&tokens).map_err(|error| vec![error])?;
    Ok(tokens)
}

fn parse<'a, T>(tokens: &'a Tokens<'a>, rule: fn(Grammar<'a>) -> Rule<'a, T>) -> Result<T, Vec<Diagnostic>> {
    let parsed = rule(Grammar { spans: &tokens.spans }).parse(&tokens.tokens).into_result();
    parsed.map_err(|found| errors::describe_all(&found, tokens))
}
