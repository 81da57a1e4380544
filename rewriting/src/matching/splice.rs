//! Puts a replacement into the text: the edit at the site, and the removal of each `let` that the match has used up.
//! A `let` that something else still reads stays, as does every comment.

use scl_lang::source::{FileId, Span};

use super::{Fit, Match};
use crate::edit::{Edit, comments};
use crate::program::Program;
use crate::term::{Shape, Slot, Term, Var};

/// `None` if it changes nothing, or needs a name that has another meaning at the site.
pub(super) fn splice(program: &Program, old: &Term, slot: Slot, fit: &Fit) -> Option<Match> {
    let (site, text) = (old.span?, program.text());
    let new = program.tidier().tidy(&fit.replacement);
    let (removed, lets) = used_up(program, site, &new, &fit.trail.consulted);
    if new.same(old) || !keeps_meaning(program, site, &new, &removed) {
        return None;
    }
    let before = &text[..site.start as usize];
    let line = &before[before.rfind('\n').map_or(0, |newline| newline + 1)..];
    let (open, close) = if slot.needs_parentheses(&new) { ("(", ")") } else { ("", "") };
    let printed = new.print_after(&format!("{line}{open}"));
    let replaced = lets.iter().rev().chain([&site]).map(|&span| program.sources().text(span));
    let lead = orphaned_comments(replaced, &printed, line) + open;
    let removals = lets.iter().map(|&statement| Edit::removal(statement, text));
    let mut spans: Vec<Span> =
        fit.trail.spans.iter().copied().chain([site]).filter(|span| span.file == FileId::MAIN).collect();
    spans.sort();
    spans.dedup();
    Some(Match {
        rule: fit.rule.name.clone(),
        site,
        spans,
        value: lead.len()..lead.len() + printed.len(),
        edits: [Edit::new(site, format!("{lead}{printed}{close}"))].into_iter().chain(removals).collect(),
        types: program.types(old).to_vec(),
    })
}

/// Those of `consulted` that nothing reads after the rewrite, and their `let`s, from the last to the first.
fn used_up(program: &Program, site: Span, new: &Term, consulted: &[Var]) -> (Vec<Var>, Vec<Span>) {
    let mut candidates = consulted.to_vec();
    candidates.sort_by_key(|var| std::cmp::Reverse(var.declared));
    candidates.dedup();
    let (mut removed, mut gone) = (Vec::new(), vec![site]);
    for var in candidates.into_iter().filter(|var| !new.mentions(var)) {
        if let Some(statement) = program.flow.unused_let(&var, &gone) {
            removed.push(var);
            gone.push(statement);
        }
    }
    (removed, gone.split_off(1))
}

fn keeps_meaning(program: &Program, site: Span, new: &Term, removed: &[Var]) -> bool {
    let local = |name: &str| program.flow.lookup(name, site, removed);
    let is_hidden = |term: &Term| match &term.shape {
        Shape::Global(global) => {
            program.names.resolve(FileId::MAIN, &global.name, global.is_type) != *global
                || !global.is_type && local(&global.name).is_some()
        }
        _ => false,
    };
    !new.any(&is_hidden) && new.free_variables().into_iter().all(|var| local(&var.name) == Some(var))
}

/// The comments of `replaced` that `printed` lacks, to stand before it on `line`.
fn orphaned_comments<'t>(replaced: impl Iterator<Item = &'t str>, printed: &str, line: &str) -> String {
    let margin = &line[..line.len() - line.trim_start().len()];
    let all = replaced.flat_map(|code| comments(code).into_iter().map(|range| &code[range]));
    let lost = all.filter(|comment| !comment.lines().all(|part| printed.contains(part.trim())));
    lost.map(|comment| {
        if comment.starts_with("//") { format!("{comment}\n{margin}    ") } else { format!("{comment} ") }
    })
    .collect()
}
