//! Recovers the values of `switch` cases, of which Rhai's AST keeps only hashes.

use std::collections::HashMap;

use rhai::{Engine, Stmt, Token};

use crate::scalar::Scalar;

/// Every int and bool that a case in `text` could name, under the hash that Rhai's parser gives it.
pub fn case_values(engine: &Engine, text: &str) -> HashMap<u64, Scalar> {
    let texts = [text];
    let tokens = engine.lex(&texts).0.map(|(token, _)| token).take_while(|token| *token != Token::EOF);
    let literals = tokens.skip_while(|token| *token != Token::Switch).filter_map(|token| match token {
        Token::IntegerConstant(value) => Some([value, value.wrapping_neg()].map(Scalar::Int)),
        Token::True | Token::False => Some([true, false].map(Scalar::Bool)),
        _ => None,
    });
    literals.flatten().filter_map(|value| Some((hash(engine, value)?, value))).collect()
}

fn hash(engine: &Engine, value: Scalar) -> Option<u64> {
    match engine.compile(format!("switch 0 {{ {value} => 0 }}")).ok()?.statements() {
        [Stmt::Switch(switch, _)] => switch.1.cases.keys().next().copied(),
        _ => None,
    }
}
