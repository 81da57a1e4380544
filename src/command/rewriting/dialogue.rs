//! Asks the user what to apply, line by line. A slip is answered and the dialogue goes on.

use std::io;
use std::path::Path;

use super::session::Session;
use crate::Error;
use crate::command::terminal;

const PROMPT: &str = "A number to apply, (u)ndo, (a)uto, (s)how, (w)rite FILE or (q)uit: ";

/// Until the user quits or the input ends. `out` is where the result will be written then.
pub fn converse(session: &mut Session, out: Option<&Path>) -> Result<(), Error> {
    terminal::show(&session.listing())?;
    let mut saved = session.text().to_owned();
    loop {
        terminal::show(PROMPT)?;
        let mut line = String::new();
        let has_ended = io::stdin().read_line(&mut line).map_err(Error::system("read standard input"))? == 0;
        let (word, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        let answer = match (word, rest.trim()) {
            _ if has_ended => break terminal::show("\n")?,
            ("q" | "quit", "") => break,
            ("", _) => Ok(session.listing()),
            ("u" | "undo", "") => {
                Ok(if session.undo() { session.listing() } else { "There is nothing to undo.\n".into() })
            }
            ("s" | "show", "") => Ok(session.text().to_owned()),
            ("a" | "auto", "") => {
                session.search();
                Ok(session.account() + &*session.listing())
            }
            ("w" | "write", path) => {
                write(session, Some(Path::new(path)).filter(|_| !path.is_empty()).or(out))
                    .inspect(|_| session.text().clone_into(&mut saved))
            }
            _ => match line.trim().parse() {
                Ok(number) => session.apply(number).map(|()| session.listing()),
                Err(_) => Err(Error::Usage(format!("`{}` is none of the choices", line.trim()))),
            },
        };
        terminal::show(&answer.unwrap_or_else(|error| error.render(false)))?;
    }
    // Otherwise the work would be lost.
    if out.is_none() && session.text() != saved { terminal::show(session.text()) } else { Ok(()) }
}

fn write(session: &Session, path: Option<&Path>) -> Result<String, Error> {
    let path = path.ok_or_else(|| Error::Usage("name the file, as in `write fast.scl`".into()))?;
    session.write(path).map(|()| format!("Wrote {}.\n", path.display()))
}
