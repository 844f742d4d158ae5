//! Shows a mistake in the input with its file, line, snippet and hint.

use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, MietteError,
    MietteSpanContents, Severity, SourceCode, SourceSpan, SpanContents,
};
use serde_json::json;

use super::Format;
use super::output::{self, inert};
use crate::review::{Mistake, VERSION};
use crate::secrets::{HIDDEN, hide_in_mistake, may_hold_a_secret};
use crate::source::{InputError, Span};

pub fn print(errors: &[InputError]) {
    errors.iter().for_each(|error| output::stderr(&render(error, Severity::Error)));
}

/// For what is probably a mistake, and does not stop the command.
pub fn warn(doubts: &[InputError]) {
    doubts.iter().for_each(|doubt| output::stderr(&render(doubt, Severity::Warning)));
}

/// For a command that ends on these. A script that asked for JSON still gets one document.
pub fn print_refusal(errors: &[InputError], format: Format) {
    print(errors);
    if format == Format::Json {
        let errors: Vec<Mistake> = errors.iter().map(Mistake::of).collect();
        output::json(&json!({ "version": VERSION, "stats": {}, "errors": errors }));
    }
}

fn render(error: &InputError, severity: Severity) -> String {
    let Mistake { message, hint, .. } = Mistake::of(error);
    let label = if severity == Severity::Warning { "warning: " } else { "" };
    let mut diagnostic =
        MietteDiagnostic::new(label.to_owned() + &inert(&message)).with_severity(severity);
    diagnostic.help = hint.as_deref().map(inert);
    let report = match error.span.as_ref().map(Excerpt::of) {
        None => miette::Report::new(diagnostic),
        Some(excerpt) => {
            let label = LabeledSpan::underline(excerpt.marked.clone());
            miette::Report::new(diagnostic.with_label(label)).with_source_code(excerpt)
        }
    };
    let theme = if console::colors_enabled_stderr() {
        GraphicalTheme::unicode()
    } else {
        GraphicalTheme::unicode_nocolor()
    };
    let mut text = String::new();

    let handler = GraphicalReportHandler::new_themed(theme).with_wrap_lines(false);
    let _ = handler.render_report(&mut text, report.as_ref());
    text + "\n"
}

/// A span's first line, made safe to print. Its neighbours are left out: they may hold a password.
struct Excerpt {
    file: String,
    /// From 0, like `column`.
    line: usize,
    column: usize,
    text: String,
    marked: std::ops::Range<usize>,
}

impl Excerpt {
    fn of(span: &Span) -> Self {
        const MAX_AROUND: usize = 120;
        if span.source().is_secret() {
            let (file, line) = (inert(span.source().name()), span.line() - 1);
            let text = format!("{HIDDEN}\n");
            return Self { file, line, column: 0, text, marked: 0..HIDDEN.len() };
        }
        let (head, tail) = span.source().text().split_at(span.range().start);
        let before = head.rsplit(['\n', '\r']).next().unwrap_or_default();
        let rest = tail.split(['\n', '\r']).next().unwrap_or_default();
        let (marked, after) = rest.split_at(span.range().len().min(rest.len()));
        let column = before.chars().count();
        // The other words of an `-e` argument or an inline table may be passwords too.
        let is_private =
            span.source().name() == "-e" || may_hold_a_secret(&format!("{before}{rest}"));
        let (before, after) = if is_private { ("", "") } else { (before, after) };
        let part =
            |text: &str, skip| inert(&text.chars().skip(skip).take(MAX_AROUND).collect::<String>());
        let (before, marked) =
            (part(before, column.saturating_sub(MAX_AROUND)), part(&hide_in_mistake(marked), 0));
        Self {
            file: inert(span.source().name()),
            line: span.line() - 1,
            column,
            marked: before.len()..before.len() + marked.len(),
            text: format!("{before}{marked}{}\n", part(after, 0)),
        }
    }
}

impl SourceCode for Excerpt {
    fn read_span(
        &self,
        _: &SourceSpan,
        _: usize,
        _: usize,
    ) -> Result<Box<dyn SpanContents<'_> + '_>, MietteError> {
        let (file, text) = (self.file.clone(), self.text.as_bytes());
        let whole = (0..text.len()).into();
        Ok(Box::new(MietteSpanContents::new_named(file, text, whole, self.line, self.column, 1)))
    }
}
