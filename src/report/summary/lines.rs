//! What the summary says of one task on one host.
//!
//! A user's own task keeps its name and its whole diffs. A shipped task leaves out what only
//! repeats its summary or its template, and nothing that depends on the inventory or the host.

use std::cell::OnceCell;
use std::collections::HashSet;

use indexmap::IndexMap;

use super::boilerplate::Boilerplate;
use crate::engine::Status;
use crate::report::results::{Results, Row, Tone, listed_arguments};
use crate::report::words::{counted, status_word};
use crate::review::diff::{Line, ShownDiff};
use crate::review::{HostResult, Item, Task};

/// A detail joins the line above it while that stays within this many characters.
const WIDTH: usize = 110;
/// What a new path is unless the task says otherwise.
const USUAL_PATHS: [&str; 2] = ["a file, 0644 root:root", "a directory, 0755 root:root"];

pub struct Lines<'a> {
    results: Results<'a>,
    task: &'a Task,
    boilerplate: OnceCell<Boilerplate>,
}

impl<'a> Lines<'a> {
    pub fn new(results: Results<'a>, task: &'a Task) -> Self {
        Self { results, task, boilerplate: OnceCell::new() }
    }

    /// For each item, one [`Tone::Plain`] row and then its details in other tones.
    pub fn of(&self, result: &HostResult) -> Vec<Row> {
        let (mut rows, mut created) = (Vec::new(), HashSet::new());
        // A note in the journal changes nothing that an operator reviews.
        let is_quiet = |item: &Item| !item.message && item.warnings.is_empty();
        let is_routine = result.status == Status::Ok && result.items.iter().all(is_quiet);
        let keeps_notes = ["pending_hook", "config_revert", "kernel_revert"];
        if keeps_notes.iter().any(|module| self.is_shipped(module)) && is_routine {
            return rows;
        }
        for item in result.items.iter().filter(|item| item.is_notable()) {
            let (mut text, mut details) = (self.headline(item, result.status), Vec::new());
            if self.task.is_shipped() {
                self.add_briefly(item, &mut created, &mut text, &mut details);
            } else {
                details.extend(self.results.arguments(self.task, item));
                details.extend(item.diffs.iter().flat_map(|diff| self.results.diff(diff)));
            }
            details.extend(self.results.error_and_warnings(self.task, item));
            let indented = |(tone, text)| match tone {
                Tone::Plain => (Tone::Argument, text),
                _ => (tone, text),
            };
            rows.push((Tone::Plain, text));
            rows.extend(details.into_iter().map(indented));
        }
        if rows.is_empty() {
            rows.push((Tone::Plain, self.task.name.clone()));
        }
        rows.extend(self.results.uncertainty(self.task, result));
        rows
    }

    fn is_shipped(&self, module: &str) -> bool {
        self.task.is_shipped() && self.task.module.as_deref() == Some(module)
    }

    fn headline(&self, item: &Item, status: Status) -> String {
        let (task, is_shipped) = (self.task, self.task.is_shipped());
        let summary = match item.error {
            Some(_) => status_word(self.results.document.mode, status),
            None if item.summary.is_empty() && item.status == Status::Unknown => "not known yet",
            None if item.summary.is_empty() => status_word(self.results.document.mode, item.status),
            None => &item.summary,
        };
        let explains_itself = is_shipped
            && summary == item.summary
            && !summary.starts_with("hidden")
            && item.status != Status::Unknown;
        let label = item.item.as_ref().filter(|label| !(is_shipped && self.mentions(item, label)));
        let parts = [
            (task.template.is_some() && !explains_itself).then(|| format!("{}:", task.name)),
            label.map(|label| format!("[{label}]")),
            item.delegate.as_ref().map(|host| format!("on {host}")),
            Some(summary.to_owned()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    /// Whether the item's summary, or a diff that is shown, names its loop label.
    fn mentions(&self, item: &Item, label: &str) -> bool {
        let mut rows = item.diffs.iter().flat_map(|diff| self.results.diff(diff));
        item.summary.contains(label) || rows.any(|(_, line)| line.contains(label))
    }

    /// `created` has the files that earlier items of the loop have created.
    fn add_briefly<'i>(
        &self,
        item: &'i Item,
        created: &mut HashSet<&'i str>,
        text: &mut String,
        details: &mut Vec<Row>,
    ) {
        let mut edits: IndexMap<Vec<Row>, Vec<&str>> = IndexMap::new();
        for diff in item.diffs.iter().filter(|diff| !self.only_repeats_the_summary(item, diff)) {
            let (path, rows) = (diff.subject(), self.results.diff(diff));
            let [(_, old), (_, new), hunks @ ..] = &rows[..] else {
                details.extend(rows);
                continue;
            };
            let is_new = old == "--- /dev/null";
            match added_lines(hunks).filter(|_| is_new || created.contains(path)) {
                Some(added) => {
                    created.insert(path);
                    self.add_new_file(path, is_new, &added, text, details);
                }
                None if is_new || new == "+++ /dev/null" => details.extend(rows),
                // A firewall's live rules and its saved rules usually get the same edit.
                None => edits.entry(hunks.to_vec()).or_default().push(path),
            }
        }
        for (hunks, paths) in edits {
            details.push((Tone::Diff(Line::Heading), format!("--- {}", paths.join(" and "))));
            details.extend(hunks);
        }
        if let Some(arguments) = item.arguments.as_deref().map(listed_arguments) {
            if fits(text, &arguments) {
                *text += &format!(", {arguments}");
            } else {
                details.insert(0, (Tone::Argument, arguments));
            }
        }
    }

    fn only_repeats_the_summary(&self, item: &Item, diff: &ShownDiff) -> bool {
        let ShownDiff::Value { subject, before, after } = diff else { return false };
        let is_named = item.summary.contains(subject.as_str());
        self.is_shipped("service")
            || is_named && before == "absent" && USUAL_PATHS.contains(&&**after)
    }

    fn add_new_file(
        &self,
        path: &str,
        is_new: bool,
        added: &[&str],
        text: &mut String,
        details: &mut Vec<Row>,
    ) {
        let boilerplate = self.boilerplate.get_or_init(|| Boilerplate::of(self.task));
        let mut shown: Vec<String> =
            boilerplate.remove_from(added).into_iter().map(str::to_owned).collect();
        if self.is_shipped("config_merge") {
            shown = by_section(shown);
        }
        let mut note = match (is_new, added.len()) {
            (false, _) => String::new(),
            (true, 1) => " (new)".to_owned(),
            (true, count) => format!(" (new, {})", counted(count, "line")),
        };
        let is_named = text.ends_with(path);
        // Where nothing was left out, the file may be a user's own, whose lines stay apart.
        let may_join = shown.len() == 1
            || shown.len() < added.len() && shown.iter().all(|line| !line.contains([';', '#']));
        let on_one_line = Some(shown.join("; ")).filter(|line| {
            may_join && !line.is_empty() && fits(if is_named { text } else { path }, line)
        });
        note.extend(on_one_line.iter().map(|line| format!(": {line}")));
        // Lines that follow other details need the file's name above them.
        if is_named && (on_one_line.is_some() || shown.is_empty() || details.is_empty()) {
            *text += &note;
        } else {
            details.push((Tone::Argument, format!("{path}{note}")));
        }
        let rest = shown.iter().filter(|_| on_one_line.is_none());
        details.extend(rest.map(|line| (Tone::Diff(Line::Added), format!("+{line}"))));
    }
}

/// Puts the settings of each `[section]` on the line of its heading.
fn by_section(lines: Vec<String>) -> Vec<String> {
    let mut sections: Vec<String> = Vec::new();
    for line in lines {
        match sections.last_mut().filter(|last| last.starts_with('[') && !line.starts_with('[')) {
            Some(section) => *section += &format!("  {line}"),
            None => sections.push(line),
        }
    }
    sections
}

fn fits(line: &str, more: &str) -> bool {
    !line.contains('\n') && line.chars().count() + more.chars().count() <= WIDTH
}

/// The lines that these hunks add, unless they also remove some or leave some out.
fn added_lines(hunks: &[Row]) -> Option<Vec<&str>> {
    let mut added = Vec::new();
    for (tone, line) in hunks {
        match tone {
            Tone::Diff(Line::Added) => added.push(line.strip_prefix('+')?),
            Tone::Diff(Line::Kept) => {}
            _ if line.starts_with("@@") => {}
            _ => return None,
        }
    }
    Some(added)
}
