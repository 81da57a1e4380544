//! From text to tokens. Comments are dropped, and the body of a kernel becomes a single token.

use super::rhai_text;
use super::tokens::{Token, Tokens};
use crate::diagnostic::Diagnostic;
use crate::source::{FileId, Span};

const KEYWORDS: &[&str] =
    &["let", "if", "else", "while", "for", "in", "break", "continue", "return", "true", "false"];

/// These are keywords only before a name or a string, so they stay free for use as variables.
const ITEM_WORDS: &[&str] =
    &["use", "type", "const", "input", "output", "skeleton", "kernel", "extern", "law", "rule"];

/// A symbol comes before those that it starts with.
const PUNCTUATION: &[&str] = &[
    "**", "==", "!=", "<=", ">=", "<<", ">>", "&&", "||", "+=", "-=", "*=", "/=", "->", "=>", "..", "#{",
    "::", "+", "-", "*", "/", "%", "^", "&", "|", "!", "<", ">", "=", "(", ")", "[", "]", "{", "}", ",", ";",
    ":", ".", "@",
];

pub fn lex(file: FileId, text: &str) -> Result<Tokens<'_>, Vec<Diagnostic>> {
    let mut lexer = Lexer {
        file,
        text,
        at: 0,
        tokens: Vec::new(),
        spans: Vec::new(),
        errors: Vec::new(),
        kernel_head: None,
        open_angles: 0,
        declares: false,
    };
    while lexer.skip_blanks() {
        let start = lexer.at;
        match lexer.token() {
            Ok(token) => lexer.push(token, start),
            Err(error) => lexer.errors.push(error),
        }
    }
    let end = lexer.spans.last().map_or(0, |last| last.end);
    lexer.spans.push(Span { file, start: end, end });
    if lexer.errors.is_empty() {
        Ok(Tokens { tokens: lexer.tokens, spans: lexer.spans, text: lexer.text })
    } else {
        Err(lexer.errors)
    }
}

struct Lexer<'a> {
    file: FileId,
    text: &'a str,
    at: usize,
    tokens: Vec<Token<'a>>,
    spans: Vec<Span>,
    errors: Vec<Diagnostic>,
    /// Between `kernel` and its Rhai body: how many brackets are open.
    kernel_head: Option<usize>,
    /// The `<` that surely belong to types, and are still open. While there are any, `>>` and `>=` are two tokens.
    open_angles: usize,
    /// Whether it is before the `=` of a declaration, where there are no expressions.
    declares: bool,
}

impl<'a> Lexer<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn since(&self, start: usize) -> Span {
        Span { file: self.file, start: start as u32, end: self.at as u32 }
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let taken = &rest[..rest.find(|c| !wanted(c)).unwrap_or(rest.len())];
        self.at += taken.len();
        taken
    }

    fn eat(&mut self, prefix: &str) -> bool {
        let found = self.rest().starts_with(prefix);
        if found {
            self.at += prefix.len();
        }
        found
    }

    fn follows(&self, symbols: &[&str]) -> bool {
        matches!(self.tokens.last(), Some(Token::Symbol(last)) if symbols.contains(last))
    }

    /// Whether a token follows.
    fn skip_blanks(&mut self) -> bool {
        loop {
            self.take_while(char::is_whitespace);
            if self.eat("//") {
                self.take_while(|c| c != '\n');
            } else if self.rest().starts_with("/*") {
                let length = rhai_text::comment_length(self.rest());
                if let Err(error) = self.skip_delimited(length, "this comment is never closed by `*/`") {
                    self.errors.push(error);
                }
            } else {
                return self.at < self.text.len();
            }
        }
    }

    /// Skips `length` bytes. Without a length the rest of the text is lost, which is the error.
    fn skip_delimited(&mut self, length: Option<usize>, unclosed: &str) -> Result<(), Diagnostic> {
        let opener = Span { end: self.at as u32 + 1, ..self.since(self.at) };
        self.at = length.map_or(self.text.len(), |length| self.at + length);
        length.map(drop).ok_or_else(|| Diagnostic::error(opener, unclosed))
    }

    fn token(&mut self) -> Result<Token<'a>, Diagnostic> {
        let rest = self.rest();
        if rest.starts_with(|c: char| c.is_alphabetic() || c == '_') {
            let word = self.take_while(is_word_character);
            let keyword = KEYWORDS.iter().find(|&&keyword| keyword == word);
            Ok(keyword.map_or(Token::Name(word), |keyword| Token::Symbol(keyword)))
        } else if starts_with_digit(rest) {
            self.number()
        } else if rest.starts_with('"') {
            self.string()
        } else if rest.starts_with('{') && self.kernel_head == Some(0) && !self.follows(&["->", "<", ","]) {
            let length = rhai_text::body_length(rest);
            self.skip_delimited(length, "the body of this kernel is never closed by `}`")
                .map(|()| Token::Rhai)
        } else {
            self.punctuation()
        }
    }

    fn punctuation(&mut self) -> Result<Token<'a>, Diagnostic> {
        let start = self.at;
        // Without an operand after it, `>>` is no shift.
        let ends_types = |rest: &str| rest.trim_start().starts_with([',', ')', ']', '}', ';', '{', '|', '>']);
        if (self.open_angles > 0 || self.rest().strip_prefix(">>").is_some_and(ends_types)) && self.eat(">") {
            self.open_angles = self.open_angles.saturating_sub(1);
            return Ok(Token::Symbol(">"));
        }
        if let Some(symbol) = PUNCTUATION.iter().find(|symbol| self.eat(symbol)) {
            return Ok(Token::Symbol(symbol));
        }
        let stray = self.rest().chars().next().unwrap_or_default();
        self.at += stray.len_utf8();
        let error =
            Diagnostic::error(self.since(start), format!("the character {stray:?} has no meaning here"));
        let help = match stray {
            '#' => "a comment starts with `//`, and a record with `#{`",
            '\'' | '“' | '”' => "a string stands between plain double quotes",
            '?' => "choose between two values with `if c { a } else { b }`",
            '~' => "`k ^ -1` flips the bits of an int, and `!` negates a bool",
            _ => return Err(error),
        };
        // What follows on the line is likely prose, whose every oddity would be another error.
        self.take_while(|c| c != '\n');
        Err(error.help(help))
    }

    fn number(&mut self) -> Result<Token<'a>, Diagnostic> {
        let start = self.at;
        let hexadecimal = self.eat("0x");
        self.take_while(|c| c.is_ascii_digit() || c == '_');
        // After a `.` the digits name a field, so that `t.0.1` is two reads.
        let is_float = !hexadecimal && !self.follows(&["."]) && self.fraction_and_exponent(start)?;
        self.take_while(is_word_character);
        let written = &self.text[start..self.at];
        let digits = written.replace('_', "");
        let float = |digits: &str| digits.parse().ok().filter(|value: &f64| value.is_finite());
        let token = if hexadecimal {
            u64::from_str_radix(&digits[2..], 16).ok().map(|bits| Token::Int((bits as i64).into()))
        } else if let Some(digits) = digits.strip_suffix('i') {
            float(digits).map(Token::Imaginary)
        } else if is_float {
            float(&digits).map(Token::Float)
        } else {
            digits.parse().ok().map(Token::Int)
        };
        token.ok_or_else(|| {
            let has_suffix = !hexadecimal && digits.trim_end_matches('i').parse::<f64>().is_err();
            let flaw = if has_suffix { "" } else { " that fits in 64 bits" };
            Diagnostic::error(self.since(start), format!("`{written}` is not a number{flaw}")).help(
                match written.contains(['d', 'D']) && has_suffix {
                    true => "an exponent is written with `e`, as in `1.5e-3`, which is an `f64`",
                    false => "numbers look like `12`, `1_000`, `0xff`, `1.0`, `1e-8` or `2.0i`, and take no other suffix",
                },
            )
        })
    }

    /// Whether there was either.
    fn fraction_and_exponent(&mut self, start: usize) -> Result<bool, Diagnostic> {
        let whole_end = self.at;
        if !self.rest().starts_with("..") && self.eat(".") {
            if !starts_with_digit(self.rest()) {
                return Err(Diagnostic::error(self.since(start), "a float needs a digit after its point")
                    .help(format!("write `{}0`", &self.text[start..self.at])));
            }
            self.take_while(|c| c.is_ascii_digit() || c == '_');
        }
        if let Some(exponent) = self.rest().strip_prefix(['e', 'E']) {
            let digits = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
            if starts_with_digit(digits) {
                self.at = self.text.len() - digits.len();
            }
        }
        Ok(self.at > whole_end)
    }

    fn string(&mut self) -> Result<Token<'a>, Diagnostic> {
        let start = self.at;
        let mut contents = String::new();
        self.eat("\"");
        loop {
            contents += self.take_while(|c| !matches!(c, '"' | '\\' | '\n'));
            if self.eat("\"") {
                return Ok(Token::Text(contents));
            }
            let escapes = [("\\\"", '"'), ("\\\\", '\\'), ("\\n", '\n'), ("\\t", '\t')];
            let backslash = self.at;
            if let Some((_, meaning)) = escapes.iter().find(|(written, _)| self.eat(written)) {
                contents.push(*meaning);
            } else if self.eat("\\") {
                let error = Diagnostic::error(self.since(backslash), "this escape is unknown");
                self.errors.push(error.help(r#"the escapes are `\"`, `\\`, `\n` and `\t`"#));
            } else {
                return Err(Diagnostic::error(self.since(start), "this string is not closed on its line"));
            }
        }
    }

    fn push(&mut self, token: Token<'a>, start: usize) {
        match token {
            Token::Name(_) | Token::Text(_) => self.promote_item_word(),
            Token::Symbol("(" | "[" | "{") => self.kernel_head = self.kernel_head.map(|open| open + 1),
            Token::Symbol(")" | "]" | "}") => {
                self.kernel_head = self.kernel_head.and_then(|open| open.checked_sub(1));
            }
            Token::Symbol("<") => {
                let is_known =
                    matches!(self.tokens.last(), Some(Token::Name("grid2" | "grid3") | Token::Symbol("::")));
                self.open_angles += usize::from(is_known || self.declares || self.open_angles > 0);
            }
            Token::Symbol("let") => self.declares = true,
            Token::Symbol("=") if self.declares && self.open_angles > 0 => {}
            Token::Rhai | Token::Symbol(";" | "=") => {
                (self.kernel_head, self.open_angles, self.declares) = (None, 0, false)
            }
            _ => {}
        }
        self.tokens.push(token);
        self.spans.push(self.since(start));
    }

    fn promote_item_word(&mut self) {
        let Some((last, before)) = self.tokens.split_last_mut() else { return };
        let Some(word) = ITEM_WORDS.iter().find(|word| *last == Token::Name(word)) else { return };
        *last = Token::Symbol(word);
        self.declares |= ["type", "const", "input"].contains(word);
        let is_extern = matches!(before.last(), Some(Token::Text(_)));
        if *word == "kernel" && !is_extern {
            self.kernel_head = Some(0);
        }
    }
}

fn is_word_character(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_digit())
}
