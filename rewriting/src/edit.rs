//! Changes to the text of the main file. All that lies outside them stays byte for byte, line endings included.

use std::ops::Range;

use scl_lang::source::Span;
use scl_lang::syntax::comment_length;

/// Its range counts as spans do: without a byte-order mark, and with `\n` for every line ending.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Edit {
    pub range: Range<usize>,
    pub text: String,
}

impl Edit {
    pub fn new(span: Span, text: String) -> Edit {
        Edit { range: span.start as usize..span.end as usize, text }
    }

    /// Removes a statement, and its line if nothing else stands there.
    pub fn removal(statement: Span, text: &str) -> Edit {
        let Range { start, end } = Edit::new(statement, String::new()).range;
        let end = text.len() - text[end..].trim_start_matches([' ', '\t']).len();
        let before = text[..start].trim_end_matches([' ', '\t']);
        let is_alone = (before.is_empty() || before.ends_with('\n')) && text[end..].starts_with('\n');
        Edit { range: if is_alone { before.len()..end + 1 } else { start..end }, text: String::new() }
    }

    /// The same change on one line and without comments, followed by as many line breaks as it replaces.
    pub fn keeping_lines(&self, text: &str) -> Edit {
        let breaks = text[self.range.clone()].matches('\n').count();
        Edit { range: self.range.clone(), text: one_line(&self.text) + &*"\n".repeat(breaks) }
    }
}

/// Makes `edits`, which do not overlap, in a text whose line endings are `\n`.
pub fn apply<'e>(text: &str, edits: impl IntoIterator<Item = &'e Edit>) -> String {
    let mut edits: Vec<&Edit> = edits.into_iter().collect();
    edits.sort_by_key(|edit| edit.range.start);
    let (mut out, mut done) = (String::new(), 0);
    for edit in edits {
        out += &text[done..edit.range.start];
        out += &edit.text;
        done = edit.range.end;
    }
    out + &text[done..]
}

/// Makes `edits` in a text as it is in its file. New lines end as the file's first does.
pub fn apply_to_file(file: &str, edits: &[Edit]) -> String {
    let mark = file.len() - file.strip_prefix('\u{feff}').unwrap_or(file).len();
    let pairs: Vec<usize> =
        file.match_indices("\r\n").zip(0..).map(|((at, _), earlier)| at - mark - earlier).collect();
    let in_file = |offset: usize| mark + offset + pairs.partition_point(|&pair| pair < offset);
    let ending = match file.find(['\r', '\n']).map(|at| &file[at..]) {
        Some(rest) if rest.starts_with("\r\n") => "\r\n",
        Some(rest) => &rest[..1],
        None => "\n",
    };
    let moved = |edit: &Edit| Edit {
        range: in_file(edit.range.start)..in_file(edit.range.end),
        text: edit.text.replace('\n', ending),
    };
    apply(file, &edits.iter().map(moved).collect::<Vec<_>>())
}

/// Where the comments of some code are.
pub fn comments(code: &str) -> Vec<Range<usize>> {
    let (mut found, mut at, mut in_string) = (Vec::new(), 0, false);
    while let Some(next) = code[at..].chars().next() {
        let rest = &code[at..];
        let comment = match next {
            '/' if !in_string && rest.starts_with("//") => Some(rest.find('\n').unwrap_or(rest.len())),
            '/' if !in_string && rest.starts_with("/*") => comment_length(rest),
            _ => None,
        };
        in_string ^= next == '"';
        found.extend(comment.map(|length| at..at + length));
        at += comment.unwrap_or(if rest.starts_with("\\\"") || rest.starts_with("\\\\") {
            2
        } else {
            next.len_utf8()
        });
    }
    found
}

/// Code without its comments and line breaks.
pub fn one_line(code: &str) -> String {
    let removals: Vec<Edit> =
        comments(code).into_iter().map(|range| Edit { range, text: " ".into() }).collect();
    let bare = apply(code, &removals);
    let mut joined = String::new();
    for line in bare.lines().map(str::trim).filter(|line| !line.is_empty()) {
        if line.starts_with(')') && joined.ends_with(',') {
            joined.pop();
        } else if !joined.is_empty() && !joined.ends_with('(') {
            joined.push(' ');
        }
        joined += line;
    }
    joined
}
