//! Messages about a program, as data and as text.

use std::fmt;
use std::ops::Range;

use ariadne::{Color, Config, Label, Report, ReportKind};

use crate::fault::Fault;
use crate::source::{FileId, Sources, Span};

/// A line of more bytes, which a program must have written, is named but not shown.
const LONGEST_SHOWN: usize = 1_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    pub span: Span,
    /// Remarks on stretches of source, `span` itself possibly among them.
    pub labels: Vec<(Span, String)>,
    /// What to do next.
    pub help: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

impl Diagnostic {
    pub fn error(span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic {
            severity: Severity::Error,
            message: message.into(),
            span,
            labels: Vec::new(),
            help: None,
        }
    }

    pub fn warning(span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Warning, ..Diagnostic::error(span, message) }
    }

    pub fn label(mut self, span: Span, remark: impl Into<String>) -> Diagnostic {
        self.labels.push((span, remark.into()));
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Diagnostic {
        self.help = Some(help.into());
        self
    }

    /// A fault in imported code points at the user's call, and shows the place in the import beside it.
    pub fn from_fault(fault: &Fault) -> Diagnostic {
        let error = Diagnostic::error(fault.site.user_span(), fault.to_string());
        match fault.site.caller {
            Some(caller) => error.label(caller, "in this call").label(fault.site.span, "it happens here"),
            None => error,
        }
    }

    /// The message with the lines that it is about. It names `FILE:LINE:COLUMN` for each file that it shows.
    pub fn render(&self, sources: &Sources, colour: bool) -> String {
        let (kind, tint) = match self.severity {
            Severity::Error => (ReportKind::Error, Color::Red),
            Severity::Warning => (ReportKind::Warning, Color::Yellow),
        };
        let mut remarks: Vec<_> = self.labels.iter().map(|(span, remark)| (*span, remark.as_str())).collect();
        if remarks.iter().all(|(span, _)| *span != self.span) {
            remarks.push((self.span, "here"));
        }
        remarks.sort_by_key(|(span, _)| (span.file != self.span.file, *span));
        if remarks.iter().any(|&(span, _)| sources.line(span).len() > LONGEST_SHOWN) {
            let places =
                remarks.iter().map(|&(span, remark)| format!("  {}: {remark}\n", sources.position(span)));
            let help = self.help.iter().map(|help| format!("  Help: {help}\n"));
            return format!("{kind}: {}\n{}", self.message, places.chain(help).collect::<String>());
        }
        let labels = remarks.iter().zip(0..).map(|(&(span, remark), order)| {
            let tint = if span == self.span { tint } else { Color::Blue };
            Label::new(excerpt(sources, span)).with_message(remark).with_color(tint).with_order(order)
        });
        let mut report = Report::build(kind, excerpt(sources, self.span))
            .with_config(Config::new().with_color(colour))
            .with_message(&self.message)
            .with_labels(labels);
        report.with_helps(&self.help);
        let text_of =
            |span: Span| (Shown::new(sources, span.file), with_plain_lines(&sources.file(span.file).text));
        let texts = ariadne::sources(remarks.iter().map(|(span, _)| text_of(*span)));
        let mut text = Vec::new();
        report.finish().write(texts, &mut text).expect("bug in spp: writing to memory cannot fail");
        String::from_utf8_lossy(&text).lines().map(|line| format!("{}\n", line.trim_end())).collect()
    }
}

/// A file as ariadne knows it. Its name alone would not do: a user's file may be called `linalg.scl` too.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Shown {
    file: FileId,
    name: String,
}

impl Shown {
    fn new(sources: &Sources, file: FileId) -> Shown {
        Shown { file, name: sources.file(file).name.clone() }
    }
}

impl fmt::Display for Shown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// ariadne also ends a line at these characters, so each gives way to a space.
fn with_plain_lines(text: &str) -> String {
    text.replace(['\x0b', '\x0c', '\u{85}', '\u{2028}', '\u{2029}'], " ")
}

/// The first line of `span`, since a statement or a function can run over many.
/// It counts characters: given bytes, ariadne misplaces the line that it names for a second file.
fn excerpt(sources: &Sources, span: Span) -> (Shown, Range<usize>) {
    let start = sources.file(span.file).text[..span.start as usize].chars().count();
    let length = sources.text(span).lines().next().map_or(0, |line| line.chars().count());
    (Shown::new(sources, span.file), start..start + length)
}
