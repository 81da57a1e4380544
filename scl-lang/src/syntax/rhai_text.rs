//! Finds where a stretch of Rhai ends, without parsing it. Braces in strings and comments do not count.

/// The length of the `{ … }` that `text` starts with, if it is closed.
pub fn body_length(text: &str) -> Option<usize> {
    // What closes each open construct: `}` for code, a back-tick for an interpolated string.
    let mut closers = Vec::new();
    let mut at = 0;
    loop {
        let rest = &text.as_bytes()[at..];
        let in_string = closers.last() == Some(&b'`');
        at += match rest {
            [] => return None,
            [b'`', b'`', ..] | [b'\\', b'$', ..] if in_string => 2,
            [next, ..] if closers.last() == Some(next) => {
                closers.pop();
                1
            }
            [b'$', b'{', ..] if in_string => {
                closers.push(b'}');
                2
            }
            _ if in_string => 1,
            [opener @ (b'{' | b'`'), ..] => {
                closers.push(if *opener == b'{' { b'}' } else { b'`' });
                1
            }
            [b'/', b'/', ..] => text[at..].find('\n')?,
            [b'/', b'*', ..] => comment_length(&text[at..])?,
            [b'"' | b'\'', ..] => quoted_length(rest),
            [b'#', ..] => raw_string_length(&text[at..])?,
            _ => 1,
        };
        if closers.is_empty() {
            return Some(at);
        }
    }
}

/// The length of the `/* … */` that `text` starts with, if it is closed. Comments nest, in SCL as in Rhai.
pub fn comment_length(text: &str) -> Option<usize> {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        match text.as_bytes().get(at..at + 2)? {
            b"/*" => (at, depth) = (at + 2, depth + 1),
            b"*/" => (at, depth) = (at + 2, depth - 1),
            _ => at += 1,
        }
    }
    Some(at)
}

/// A string or character. One that is not closed ends with its line, and is left for Rhai to report.
fn quoted_length(text: &[u8]) -> usize {
    let mut at = 1;
    loop {
        match &text[at..] {
            [] => return at,
            [b'\\', b'\r', b'\n', ..] => at += 3,
            [b'\\', _, ..] => at += 2,
            [next, ..] if *next == text[0] || *next == b'\n' => return at + 1,
            _ => at += 1,
        }
    }
}

/// `#"…"#` with any number of `#`; or, if no quote follows, just the run of `#`.
fn raw_string_length(text: &str) -> Option<usize> {
    let hashes = &text[..text.len() - text.trim_start_matches('#').len()];
    let Some(contents) = text[hashes.len()..].strip_prefix('"') else { return Some(hashes.len()) };
    let closer = format!("\"{hashes}");
    Some(contents.find(&closer)? + 2 * closer.len())
}
