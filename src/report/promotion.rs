//! The output of `enlist promote`.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Map, json};

use super::output::{self, inert};
use super::{Format, Report, counted};
use crate::inventory::promote::Promotion;
use crate::modules::{Diff, NewLines};
use crate::review::VERSION;
use crate::review::diff::ShownDiff;
use crate::secrets::hide_passwords;

pub struct PromotionReport<'a> {
    pub promotion: &'a Promotion,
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
            "diffs": self.diffs().collect::<Vec<_>>(),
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
        let mut lines: Vec<String> =
            self.diffs().flat_map(|it| it.lines_for_terminal()).map(|(_, line)| line).collect();
        lines.extend(self.promotion.notes.iter().map(|note| format!("warning: {note}")));
        lines.extend(
            self.waiting
                .iter()
                .map(|host| format!("{host} has not joined, and stays in new_nodes")),
        );
        lines.extend(self.held.iter().map(|host| {
            format!(
                "{host} is not proven yet, and stays in new_nodes; `enlist scaleup` goes on with it"
            )
        }));
        lines.extend(
            self.unfinished
                .iter()
                .map(|(host, why)| format!("{host} stays in new_nodes, since {why}")),
        );
        lines.extend(failures(survey).map(|(host, why)| format!("cannot check {host}: {why}")));
        lines.push(match &self.joined[..] {
            [] => "There is no host to promote.".into(),
            hosts => format!("From new_nodes to nodes: {}", hosts.join(", ")),
        });
        inert(&(lines.join("\n") + "\n"))
    }

    fn diffs(&self) -> impl Iterator<Item = ShownDiff> {
        self.promotion
            .edits
            .iter()
            .map(|edit| Diff::Text {
                new_lines: NewLines::Project,
                subject: edit.path.display().to_string(),
                before: shown(&edit.before),
                after: shown(&edit.after),
            })
            .map(|diff| ShownDiff::of(&diff))
    }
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
