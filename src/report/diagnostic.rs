//! Shows an error in the input with its file, line, snippet and hint.

use miette::{
    GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteDiagnostic, MietteError,
    MietteSpanContents, Severity, SourceCode, SourceSpan, SpanContents,
};

use super::Format;
use super::output::{self, inert};
use super::refusal::{Reason, Refusal};
use super::results::Tone;
use crate::review::ShownError;
use crate::secrets::{HIDDEN, hide_in_error, is_secret_name, may_contain_secret};
use crate::source::{InputError, Span};

pub fn print(errors: &[InputError]) {
    errors.iter().for_each(|error| output::stderr(&render(error, Severity::Error)));
}

/// Prints likely errors that do not stop the command.
pub fn warn(doubts: &[InputError]) {
    doubts.iter().for_each(|doubt| output::stderr(&render(doubt, Severity::Warning)));
}

/// Prints the errors that end a command. Formats other than text also get a document on stdout.
pub fn print_refusal(errors: &[InputError], format: Format) {
    print(errors);
    let errors: Vec<ShownError> = errors.iter().map(ShownError::of).collect();
    let reason = |ShownError { message, file, line, hint }: &ShownError| {
        let place = file.as_ref().zip(*line).map(|(file, line)| format!("{file}:{line}"));
        let hint = hint.iter().map(|hint| (Tone::Plain, format!("help: {hint}")));
        let rows = [(Tone::Error, message.clone())].into_iter().chain(hint).collect();
        Reason { heading: place.unwrap_or_else(|| "error".into()), rows }
    };
    let reasons = errors.iter().map(reason).collect();
    let (title, hint) = ("The input was refused", "Nothing was changed.");
    Refusal { title, hint, reasons, errors, stale: None }.print(format);
}

fn render(error: &InputError, severity: Severity) -> String {
    let ShownError { message, hint, .. } = ShownError::of(error);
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
            span.source().name() == "-e" || may_contain_secret(&format!("{before}{rest}"));
        let name = before.trim_end_matches([' ', '"', '\'', '[']).strip_suffix(['=', ':']);
        let mut words = name.unwrap_or_default().rsplit(|c: char| !c.is_alphanumeric() && c != '_');
        let is_its_value = words.find(|word| !word.is_empty()).is_some_and(is_secret_name);
        let marked = if is_its_value && !marked.contains("{{") { HIDDEN } else { marked };
        let (before, after) = if is_private { ("", "") } else { (before, after) };
        let part =
            |text: &str, skip| inert(&text.chars().skip(skip).take(MAX_AROUND).collect::<String>());
        let (before, marked) =
            (part(before, column.saturating_sub(MAX_AROUND)), part(&hide_in_error(marked), 0));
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
