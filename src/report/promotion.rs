//! The output of `enlist promote`.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Map, json};

use super::output::{self, inert};
use super::{Format, Report, counted};
use crate::inventory::promote::{FileEdit, Promotion};
use crate::inventory::{NEW_CONTROL_PLANE, NEW_NODES};
use crate::modules::{Diff, NewLines};
use crate::review::VERSION;
use crate::review::diff::ShownDiff;
use crate::secrets::hide_passwords;

pub struct PromotionReport<'a> {
    pub promotion: &'a Promotion,
    /// The hosts in `new_control_plane`.
    pub for_control_plane: Vec<&'a str>,
    pub joined: Vec<&'a str>,
    /// They have joined, and still have the taint.
    pub held: Vec<&'a str>,
    /// They have joined and are released, and this is why they cannot be promoted yet.
    pub unfinished: IndexMap<&'a str, String>,
    pub waiting: Vec<&'a str>,
    pub is_written: bool,
    /// The operator has just read the plan.
    pub follows_plan: bool,
}

impl PromotionReport<'_> {
    /// `survey` is the run that asked the hosts.
    pub fn print(&self, survey: &Report, format: Format) {
        if format == Format::Text {
            let plan = if self.follows_plan { String::new() } else { self.plan(survey) };
            let done = format!("Promoted {}.\n", counted(self.joined.len(), "host"));
            return output::stdout(&(plan + if self.is_written { &done } else { "" }));
        }
        let mut stats = json!(survey.document.stats);
        for host in &self.joined {
            stats[*host]["changed"] = 1.into();
        }
        let failures: Map<_, _> =
            failures(survey).map(|(host, why)| (host.to_owned(), why.into())).collect();
        output::json(&json!({
            "version": VERSION,
            "mode": survey.document.mode,
            "promoted": self.joined,
            "held": self.held,
            "unfinished": self.unfinished,
            "waiting": self.waiting,
            "diffs": diffs(self.promotion).collect::<Vec<_>>(),
            "warnings": self.promotion.notes,
            "failures": failures,
            "stats": stats,
        }));
    }

    /// It must not mix into a JSON document.
    pub fn print_for_question(&self, survey: &Report, format: Format) {
        let write = if format == Format::Json { output::stderr } else { output::stdout };
        write(&self.plan(survey));
    }

    fn plan(&self, survey: &Report) -> String {
        let group = |host: &&str| {
            if self.for_control_plane.contains(host) { NEW_CONTROL_PLANE } else { NEW_NODES }
        };
        let mut lines = Vec::new();
        lines.extend(
            self.waiting
                .iter()
                .map(|host| format!("{host} has not joined, and stays in {}", group(host))),
        );
        lines.extend(self.held.iter().map(|host| {
            format!(
                "{host} is not proven yet, and stays in {}; `enlist scaleup` goes on with it",
                group(host)
            )
        }));
        lines.extend(
            self.unfinished
                .iter()
                .map(|(host, why)| format!("{host} stays in {}, since {why}", group(host))),
        );
        lines.extend(failures(survey).map(|(host, why)| format!("cannot check {host}: {why}")));
        for (from, to) in [(NEW_CONTROL_PLANE, "control_plane"), (NEW_NODES, "nodes")] {
            let hosts =
                Vec::from_iter(self.joined.iter().copied().filter(|host| group(host) == from));
            lines.extend(
                (!hosts.is_empty()).then(|| format!("From {from} to {to}: {}", hosts.join(", "))),
            );
        }
        lines.extend(self.joined.is_empty().then(|| "There is no host to promote.".into()));
        edit_lines(self.promotion) + &inert(&(lines.join("\n") + "\n"))
    }
}

/// Returns the diff of each file, and the warnings about it.
pub fn edit_lines(promotion: &Promotion) -> String {
    let diffs = diffs(promotion).flat_map(|it| it.lines_for_terminal()).map(|(_, line)| line);
    let lines = diffs.chain(promotion.notes.iter().map(|note| format!("warning: {note}")));
    inert(&lines.map(|line| line + "\n").collect::<String>())
}

fn diffs(promotion: &Promotion) -> impl Iterator<Item = ShownDiff> {
    let diff = |edit: &FileEdit| Diff::Text {
        new_lines: NewLines::Project,
        subject: edit.path.display().to_string(),
        before: shown(&edit.before),
        after: shown(&edit.after),
    };
    promotion.edits.iter().map(move |edit| ShownDiff::of(&diff(edit)))
}

fn failures(survey: &Report) -> impl Iterator<Item = (&str, &str)> {
    survey.document.tasks.iter().flat_map(|task| &task.hosts).filter_map(|(host, result)| {
        Some((host.as_str(), result.items.iter().find_map(|item| item.error.as_deref())?))
    })
}

/// The file without the values of keys that name a secret.
fn shown(text: &str) -> Option<Arc<str>> {
    Some(hide_passwords(&text.replace("\r\n", "\n")).into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_password_is_not_shown() {
        let text = r#"a = { ansible_become_password = "x\"y", user = 'ops', "api_token" = 'z' }"#;
        let hidden =
            r#"a = { ansible_become_password = (secret), user = 'ops', "api_token" = (secret) }"#;
        assert_eq!(super::shown(text).as_deref(), Some(hidden));
    }
}
