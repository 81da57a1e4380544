//! Tokens, and the small parsers over them that the grammar is built from.

use std::fmt;

use chumsky::prelude::*;

use super::ast::Name;
use crate::source::Span;

#[derive(Clone, Debug, PartialEq)]
pub enum Token<'a> {
    Name(&'a str),
    /// Punctuation or a keyword.
    Symbol(&'static str),
    Int(i128),
    Float(f64),
    Imaginary(f64),
    Text(String),
    /// The body of a kernel, braces included.
    Rhai,
}

pub struct Tokens<'a> {
    pub tokens: Vec<Token<'a>>,
    /// One per token, then one for the end of the text.
    pub spans: Vec<Span>,
    pub text: &'a str,
}

/// Its span counts tokens.
pub type ParseError<'a> = Rich<'a, Token<'a>>;

/// Every part of the grammar is boxed, which keeps its types small and quick to compile.
pub type Rule<'a, T> = Boxed<'a, 'a, &'a [Token<'a>], T, extra::Err<ParseError<'a>>>;

/// Builds the parsers for one text.
#[derive(Clone, Copy)]
pub struct Grammar<'a> {
    pub spans: &'a [Span],
}

impl<'a> Grammar<'a> {
    /// The bytes that a run of tokens covers.
    pub fn bytes(self, tokens: SimpleSpan) -> Span {
        let last = tokens.end.saturating_sub(1).max(tokens.start);
        Span { end: self.spans[last].end, ..self.spans[tokens.start] }
    }

    pub fn name(self) -> Rule<'a, Name> {
        select! { Token::Name(text) => text }
            .map_with(move |text, extra| Name { text: text.to_owned(), span: self.bytes(extra.span()) })
            .labelled("a name")
            .boxed()
    }

    /// The contents of a string literal.
    pub fn quoted(self) -> Rule<'a, Name> {
        select! { Token::Text(text) => text }
            .map_with(move |text, extra| Name { text, span: self.bytes(extra.span()) })
            .labelled("a string")
            .boxed()
    }
}

pub fn symbol<'a>(text: &'static str) -> Rule<'a, ()> {
    just(Token::Symbol(text)).ignored().boxed()
}

/// One of these symbols. Messages do not list them as expected, since they merely could have come next.
pub fn any_of<'a>(texts: &'static [&'static str]) -> Rule<'a, ()> {
    select! { Token::Symbol(text) if texts.contains(&text) => () }.boxed()
}

/// Items between commas, with an optional trailing comma.
pub fn commas<'a, T: 'a>(item: Rule<'a, T>) -> Rule<'a, Vec<T>> {
    item.separated_by(symbol(",")).allow_trailing().collect().boxed()
}

pub fn list<'a, T: 'a>(open: &'static str, item: Rule<'a, T>, close: &'static str) -> Rule<'a, Vec<T>> {
    commas(item).delimited_by(symbol(open), symbol(close)).boxed()
}

/// `(a)` is `a` itself; `()`, `(a,)` and `(a, b)` go through `tuple`.
pub fn parenthesised<'a, T: 'a>(
    item: Rule<'a, T>,
    tuple: impl Fn(Vec<T>, SimpleSpan) -> T + 'a,
) -> Rule<'a, T> {
    let items = item.separated_by(symbol(",")).collect::<Vec<_>>().then(symbol(",").or_not());
    items
        .delimited_by(symbol("("), symbol(")"))
        .map_with(move |(mut items, comma), extra| match (items.len(), comma) {
            (1, None) => items.remove(0),
            _ => tuple(items, extra.span()),
        })
        .boxed()
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Token::Name(text) | Token::Symbol(text) => write!(f, "`{text}`"),
            Token::Int(_) | Token::Float(_) | Token::Imaginary(_) => f.write_str("a number"),
            Token::Text(_) => f.write_str("a string"),
            Token::Rhai => f.write_str("the body of a kernel"),
        }
    }
}
