//! What every view says of a task's results: their rows of text, and which hosts share them.

use indexmap::IndexMap;

use super::Kind;
use super::words::{counted, verdict};
use crate::engine::Status;
use crate::modules::Module;
use crate::review::diff::{Line, ShownDiff};
use crate::review::{CertaintyKind, Document, HostResult, Item, Task};

const MAX_OUTPUT_LINES: usize = 30;
const OWN_NAME: &str = "‹host›";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Tone {
    Plain,
    Aside,
    Warning,
    Error,
    Argument,
    Diff(Line),
}

/// The text is untrusted, and may contain line breaks.
pub type Row = (Tone, String);

/// Hosts with the same result of one task.
pub struct Fold<'a> {
    pub status: Status,
    pub verdict: &'static str,
    pub rows: Vec<Row>,
    pub hosts: Vec<&'a str>,
    /// Most hosts of the task share another result.
    pub is_odd: bool,
}

#[derive(Clone, Copy)]
pub struct Results<'a> {
    pub document: &'a Document,
    pub verbose: bool,
    pub diffs: Diffs,
}

/// How much of each diff a view shows.
#[derive(Clone, Copy)]
pub enum Diffs {
    None,
    /// What is safe to store and share.
    Shared,
    /// With the lines around each change, for the operator's terminal.
    Whole,
}

impl Results<'_> {
    /// The results that are worth showing, folded where they are exactly the same.
    pub fn exact<'t>(&self, task: &'t Task) -> Vec<Fold<'t>> {
        self.fold(task, |result| self.rows(task, result))
    }

    /// Also folds the results that differ only in the host's own name.
    pub fn alike<'t>(&self, task: &'t Task) -> Vec<Fold<'t>> {
        ignoring_own_names(task, self.exact(task))
    }

    /// Folds the hosts for which `rows` gives the same.
    pub(super) fn fold<'t>(
        &self,
        task: &'t Task,
        rows: impl Fn(&HostResult) -> Vec<Row>,
    ) -> Vec<Fold<'t>> {
        let mut folded: IndexMap<_, Vec<&str>> = IndexMap::new();
        for (host, result) in task.hosts.iter().filter(|(_, result)| self.shows(result)) {
            let key = (result.status, verdict(self.document.mode, result), rows(result));
            folded.entry(key).or_default().push(host);
        }
        let fold =
            |((status, verdict, rows), hosts)| Fold { status, verdict, rows, hosts, is_odd: false };
        folded.into_iter().map(fold).collect()
    }

    fn shows(&self, result: &HostResult) -> bool {
        let mut items = result.items.iter();
        match self.document.mode {
            Kind::Validate => {
                result.status == Status::Failed || items.any(|item| !item.warnings.is_empty())
            }
            _ => result.status > Status::Ok || items.any(|item| self.shows_item(item)),
        }
    }

    fn shows_item(&self, item: &Item) -> bool {
        item.is_notable() || self.verbose || self.document.mode == Kind::Offline
    }

    fn rows(&self, task: &Task, result: &HostResult) -> Vec<Row> {
        let items = result.items.iter().filter(|item| self.shows_item(item));
        items.flat_map(|item| self.item(task, item)).chain(self.uncertainty(task, result)).collect()
    }

    /// Says why a plan's result may turn out otherwise.
    ///
    /// Nearly every task after a package or a command is only expected, and most end the same
    /// whatever they find. An edit does not, because it keeps the rest of a file that the earlier
    /// task may write.
    pub(super) fn uncertainty(&self, task: &Task, result: &HostResult) -> Option<Row> {
        let after = result.after.filter(|_| self.document.mode == Kind::Plan)?;
        let cause = || match self.document.tasks.iter().find(|it| it.number == Some(after)) {
            Some(earlier) => format!("`{}`", earlier.name),
            None => "an earlier task".to_owned(),
        };
        let module = task.module.as_deref();
        let is_edit = !matches!(module, Some("copy" | "template"))
            && module.and_then(Module::find).is_some_and(|module| module.edits_a_file());
        let why = match (result.certainty, task.number == Some(after)) {
            (CertaintyKind::Unknown, true) => "it runs, and its result decides".to_owned(),
            (CertaintyKind::Unknown, false) => format!("decided when {} has run", cause()),
            (CertaintyKind::Expected, false) if is_edit && result.status == Status::Changed => {
                "an earlier task may still change this file".to_owned()
            }
            (CertaintyKind::Expected, false) if self.verbose => {
                format!("expected, after {}", cause())
            }
            (CertaintyKind::Expected | CertaintyKind::Definite, _) => return None,
        };
        Some((Tone::Aside, format!("({why})")))
    }

    fn item(&self, task: &Task, item: &Item) -> Vec<Row> {
        let heading = [
            item.item.as_ref().map(|label| format!("[{label}]")),
            item.delegate.as_ref().map(|host| format!("on {host}")),
            Some(item.summary.clone()).filter(|it| !it.is_empty() && item.error.is_none()),
        ];
        let heading: Vec<String> = heading.into_iter().flatten().collect();
        let mut rows = Vec::new();
        if !heading.is_empty() {
            rows.push((Tone::Plain, heading.join(" ")));
        }
        rows.extend(self.arguments(task, item));
        rows.extend(item.diffs.iter().flat_map(|diff| self.diff(diff)));
        rows.extend(self.error_and_warnings(task, item));
        rows
    }

    pub(super) fn arguments(&self, task: &Task, item: &Item) -> Vec<Row> {
        match (&item.arguments, &task.module, self.document.mode) {
            (Some(arguments), Some(module), Kind::Offline) => {
                let rows =
                    arguments.iter().map(|(name, it)| (Tone::Argument, format!("{name}: {it}")));
                [(Tone::Plain, format!("{module}:"))].into_iter().chain(rows).collect()
            }
            (Some(arguments), _, Kind::Plan) => vec![(Tone::Argument, listed_arguments(arguments))],
            _ => Vec::new(),
        }
    }

    pub(super) fn diff(&self, diff: &ShownDiff) -> Vec<Row> {
        let lines = match self.diffs {
            Diffs::None => Vec::new(),
            Diffs::Shared => diff.lines(),
            Diffs::Whole => diff.lines_for_terminal(),
        };
        lines.into_iter().map(|(kind, line)| (Tone::Diff(kind), line)).collect()
    }

    /// An item's error with the command and its output, and its warnings.
    pub(super) fn error_and_warnings(&self, task: &Task, item: &Item) -> Vec<Row> {
        let mut rows = Vec::new();
        rows.extend(item.command.iter().map(|it| (Tone::Plain, format!("$ {it}"))));
        rows.extend(item.error.iter().map(|error| (Tone::Error, error.clone())));
        if item.error.is_some() || self.verbose {
            rows.extend(item.stdout.iter().chain(&item.stderr).flat_map(|it| self.quoted(it)));
        }
        if item.error.is_some() {
            rows.push((Tone::Aside, format!("at {}", task.source)));
        }
        rows.extend(item.warnings.iter().map(|it| (Tone::Warning, format!("warning: {it}"))));
        rows
    }

    /// The end of a program's output, where the cause usually is.
    fn quoted(&self, output: &str) -> Vec<Row> {
        let lines: Vec<&str> = output.trim_end().lines().collect();
        let cut = if self.verbose { 0 } else { lines.len().saturating_sub(MAX_OUTPUT_LINES) };
        let note =
            (Tone::Aside, format!("│ … {} omitted; use -v to see all", counted(cut, "line")));
        let kept = lines[cut..].iter().map(|line| (Tone::Plain, format!("│ {line}")));
        (cut > 0).then_some(note).into_iter().chain(kept).collect()
    }
}

/// Merges the folds that differ only in the host's own name. Failed and unusual ones come first.
pub(super) fn ignoring_own_names<'t>(task: &Task, exact: Vec<Fold<'t>>) -> Vec<Fold<'t>> {
    let (mut folds, mut singles) = (Vec::new(), IndexMap::<_, Vec<Fold<'t>>>::new());
    for fold in exact {
        let [host] = fold.hosts[..] else {
            folds.push(fold);
            continue;
        };
        let parts = fold.rows.iter().map(|(tone, text)| (*tone, around_name(text, host)));
        let key = (fold.status, fold.verdict, parts.collect::<Vec<_>>());
        singles.entry(key).or_default().push(fold);
    }
    for ((status, verdict, parts), same) in singles {
        if same.len() == 1 {
            folds.extend(same);
            continue;
        }
        let rows = parts.into_iter().map(|(tone, parts)| (tone, parts.join(OWN_NAME)));
        let hosts = same.into_iter().flat_map(|fold| fold.hosts).collect();
        folds.push(Fold { status, verdict, rows: rows.collect(), hosts, is_odd: false });
    }
    let sizes = || folds.iter().map(|fold| fold.hosts.len());
    let unshown = task.hosts.len() - sizes().sum::<usize>();
    let most = sizes().fold(unshown, usize::max);
    for fold in &mut folds {
        fold.is_odd = most * 2 > task.hosts.len() && fold.hosts.len() < most;
    }
    folds.sort_by_key(|fold| (!fold.status.stops_the_host(), !fold.is_odd));
    folds
}

/// Text goes without quotes only where it cannot be mistaken for several settings.
pub fn listed_arguments(arguments: &serde_json::Map<String, serde_json::Value>) -> String {
    let listed: Vec<_> = arguments.iter().map(|(name, it)| setting(name, it)).collect();
    format!("with {}", listed.join(", "))
}

fn setting(name: &str, value: &serde_json::Value) -> String {
    let is_word = |text: &&str| !text.is_empty() && !text.contains([' ', ',', '"', '\n', '\t']);
    format!(
        "{name}={}",
        value.as_str().filter(is_word).map_or_else(|| value.to_string(), str::to_owned)
    )
}

/// Splits the text where the name occurs as a whole word.
fn around_name(text: &str, name: &str) -> Vec<String> {
    let (mut parts, mut from) = (Vec::new(), 0);
    for (at, _) in text.match_indices(name) {
        let (before, after) = (&text[..at], &text[at + name.len()..]);
        if !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric) {
            parts.push(text[from..at].to_owned());
            from = at + name.len();
        }
    }
    parts.push(text[from..].to_owned());
    parts
}
