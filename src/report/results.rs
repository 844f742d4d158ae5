//! What every view says of a task's results: their rows of text, and which hosts share them.

use indexmap::IndexMap;

use super::Kind;
use super::words::{counted, verdict};
use crate::engine::Status;
use crate::review::diff::Line;
use crate::review::{Document, HostResult, Item, Task};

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

/// The text is foreign, and may hold line breaks.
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
    /// What may be passed on.
    Shared,
    /// With the lines around each change, for the operator's terminal.
    Whole,
}

impl Results<'_> {
    /// The results that are worth showing, folded where they are the same to the letter.
    pub fn exact<'t>(&self, task: &'t Task) -> Vec<Fold<'t>> {
        let mut folded: IndexMap<_, Vec<&str>> = IndexMap::new();
        for (host, result) in task.hosts.iter().filter(|(_, result)| self.shows(result)) {
            let key = (result.status, verdict(self.document.mode, result), self.rows(task, result));
            folded.entry(key).or_default().push(host);
        }
        let fold =
            |((status, verdict, rows), hosts)| Fold { status, verdict, rows, hosts, is_odd: false };
        folded.into_iter().map(fold).collect()
    }

    /// Also folds those that differ only in the host's own name. The worst and the odd come first.
    pub fn alike<'t>(&self, task: &'t Task) -> Vec<Fold<'t>> {
        let (mut folds, mut singles) = (Vec::new(), IndexMap::<_, Vec<Fold<'t>>>::new());
        for fold in self.exact(task) {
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
        let doubt = self.document.doubt(task, result).map(|it| (Tone::Aside, format!("({it})")));
        items.flat_map(|item| self.item(task, item)).chain(doubt).collect()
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
        if let (Some(arguments), Some(module), Kind::Offline) =
            (&item.arguments, &task.module, self.document.mode)
        {
            rows.push((Tone::Plain, format!("{module}:")));
            rows.extend(
                arguments.iter().map(|(name, it)| (Tone::Argument, format!("{name}: {it}"))),
            );
        }
        if let (Some(arguments), Kind::Plan) = (&item.arguments, self.document.mode) {
            rows.push((Tone::Argument, listed_arguments(arguments)));
        }
        let lines = item.diffs.iter().flat_map(|diff| match self.diffs {
            Diffs::None => Vec::new(),
            Diffs::Shared => diff.lines(),
            Diffs::Whole => diff.lines_for_terminal(),
        });
        rows.extend(lines.map(|(kind, line)| (Tone::Diff(kind), line)));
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
        let note = (Tone::Aside, format!("│ … {} before; -v shows all", counted(cut, "line")));
        let kept = lines[cut..].iter().map(|line| (Tone::Plain, format!("│ {line}")));
        (cut > 0).then_some(note).into_iter().chain(kept).collect()
    }
}

/// Text goes without quotes only where it cannot be taken for several settings.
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

/// Splits the text where the name stands as a whole word.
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
