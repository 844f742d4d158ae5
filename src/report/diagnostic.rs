//! Shows a mistake in the input with its file, line, snippet and hint.

use miette::{GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, NamedSource};
use serde_json::{Value, json};

use super::output::{self, inert};
use super::{Format, json::VERSION};
use crate::source::{InputError, Span};

pub fn print(errors: &[InputError]) {
    errors.iter().for_each(|error| output::stderr(&render(error)));
}

/// For a command that ends on these. A script that asked for JSON still gets one document.
pub fn print_refusal(errors: &[InputError], format: Format) {
    print(errors);
    if format == Format::Json {
        let errors: Vec<Value> = errors.iter().map(to_json).collect();
        output::json(&json!({ "version": VERSION, "stats": {}, "errors": errors }));
    }
}

pub(super) fn to_json(error: &InputError) -> Value {
    let span = error.span.as_ref();
    json!({
        "message": error.message,
        "file": span.map(|span| span.source().name()),
        "line": span.map(Span::line),
        "hint": error.hint,
    })
}

fn render(error: &InputError) -> String {
    let mut diagnostic = MietteDiagnostic::new(inert(&error.message));
    diagnostic.help = error.hint.as_deref().map(inert);
    let report = match error.span.as_ref().map(|span| (span, excerpt(span))) {
        None => miette::Report::new(diagnostic),
        Some((span, (text, marked))) => {
            let source = NamedSource::new(inert(span.source().name()), text);
            miette::Report::new(diagnostic.with_label(LabeledSpan::underline(marked)))
                .with_source_code(source)
        }
    };
    let theme = if console::colors_enabled_stderr() {
        GraphicalTheme::unicode()
    } else {
        GraphicalTheme::unicode_nocolor()
    };
    let mut text = String::new();
    // Neighbouring lines are left out: one of them may hold a password.
    let handler =
        GraphicalReportHandler::new_themed(theme).with_context_lines(0).with_wrap_lines(false);
    let _ = handler.render_report(&mut text, report.as_ref());
    text + "\n"
}

/// The span's first line at its own line number, made safe to print, and the span's place in that.
fn excerpt(span: &Span) -> (String, std::ops::Range<usize>) {
    const MAX_AROUND: usize = 120;
    let text = span.source().text();
    let (head, tail) = text.split_at(span.range().start);
    let before = head.rsplit('\n').next().unwrap_or_default();
    let rest = tail.lines().next().unwrap_or_default();
    let (marked, after) = rest.split_at(span.range().len().min(rest.len()));
    let start = |text: &str| inert(&text.chars().take(MAX_AROUND).collect::<String>());
    let before: String =
        before.chars().skip(before.chars().count().saturating_sub(MAX_AROUND)).collect();
    // An `-e` argument is one line, and its other words may be passwords.
    let (before, after) =
        if span.source().name() == "-e" { (String::new(), "") } else { (inert(&before), after) };
    let (lead, marked) = ("\n".repeat(span.line() - 1) + &before, start(marked));
    let range = lead.len()..lead.len() + marked.len();
    (format!("{lead}{marked}{}\n", start(after)), range)
}
