//! The output of `enlist status`.

use indexmap::IndexMap;
use serde_json::json;

use super::inquiry::Inquiry;
use super::output::{self, inert};
use super::words::{counted, some_of, table};
use super::{Format, ranges};
use crate::engine::{Job, Outcome};
use crate::kube::status::{Difference, Row, Status};

/// Beyond this many rows, the nodes that are alike share one.
const MAX_ROWS: usize = 20;
const MAX_NAMES: usize = 3;

/// `status` is `None` if the cluster gave no answer.
pub fn print(
    job: &Job,
    outcome: &Outcome,
    status: Option<&Status>,
    format: Format,
    shows_all: bool,
) {
    let inquiry = Inquiry::print_problems(job, outcome);
    match status {
        _ if format == Format::Json => inquiry.print_json(job, outcome, "status", json!(status)),
        None => {}
        Some(status) => {
            status
                .not_compared
                .iter()
                .for_each(|why| output::stderr(&inert(&format!("warning: {why}\n"))));
            output::stdout(&inert(&text(status, shows_all)));
        }
    }
}

fn text(status: &Status, shows_all: bool) -> String {
    let versions =
        Vec::from_iter(status.api_server_versions.iter().map(ToString::to_string)).join(" and ");
    let nodes = status.nodes.iter().filter(|row| row.node.is_some()).count();
    let mut text =
        format!("Cluster:      {} {versions}, {}\n", status.distribution, counted(nodes, "node"));
    text.extend(status.etcd.iter().map(|etcd| format!("etcd:         {etcd}\n")));
    text.extend(status.first_certificate.iter().map(|first| {
        format!(
            "Certificates: on {}, {}, which is the first\n",
            first.host,
            first.certificate.describe()
        )
    }));
    let folds = !shows_all && status.nodes.len() > MAX_ROWS;
    text += &format!(
        "\n{}\n",
        table(["HOST", "ROLE", "STATE", "KUBELET", "RUNTIME"], rows(&status.nodes, folds))
    );
    if status.differences.is_empty() {
        return text + "No differences.\n";
    }
    let mut subjects: IndexMap<&str, Vec<String>> = IndexMap::new();
    for Difference { subject, text, .. } in &status.differences {
        subjects.entry(text).or_default().push(subject.clone());
    }
    text += &format!("{}:\n", counted(status.differences.len(), "difference"));
    for (what, subjects) in subjects {
        text += &match &subjects[..] {
            [subject] if subject == "cluster" => format!("  the cluster {what}\n"),
            [subject] => format!("  {subject} {what}\n"),
            _ => format!(
                "  each of {} {what}\n",
                some_of(
                    ranges::fold(&subjects),
                    if shows_all { usize::MAX } else { 2 * MAX_NAMES }
                )
            ),
        };
    }
    text
}

fn rows(nodes: &[Row], folds: bool) -> Vec<[String; 5]> {
    let mut groups: IndexMap<(Option<usize>, [String; 4]), Vec<String>> = IndexMap::new();
    for (at, row) in nodes.iter().enumerate() {
        let shown = |value: Option<String>| value.unwrap_or_else(|| "-".into());
        let kubelet = shown(row.kubelet.map(|version| version.to_string()));
        let runtime = shown(row.runtime.as_ref().map(|runtime| runtime.replace("://", " ")));
        let key = ((!folds).then_some(at), [row.role.into(), state(row), kubelet, runtime]);
        groups.entry(key).or_default().extend(row.host.clone().or(row.node.clone()));
    }
    let row = |((_, [role, state, kubelet, runtime]), names): ((_, [String; 4]), Vec<String>)| {
        let count = if names.len() > 1 { format!(" ({})", names.len()) } else { String::new() };
        [some_of(ranges::fold(&names), MAX_NAMES) + &count, role, state, kubelet, runtime]
    };
    groups.into_iter().map(row).collect()
}

fn state(row: &Row) -> String {
    let words = [
        (row.node.is_none(), "no Node"),
        (row.ready, "Ready"),
        (row.node.is_some() && !row.ready, "NotReady"),
        (row.cordoned, "cordoned"),
        (row.unproven, "unproven"),
        (row.in_maintenance, "in maintenance"),
        (row.reboot_pending == Some(true), "needs a reboot"),
        (row.host.is_none(), "not listed"),
    ];
    Vec::from_iter(words.into_iter().filter(|(applies, _)| *applies).map(|(_, word)| word))
        .join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nodes_of_a_large_cluster_that_are_alike_share_a_row() {
        let row = |number| {
            let name = Some(format!("n{number}"));
            Row {
                host: name.clone(),
                node: name,
                role: "worker",
                ready: number != 7,
                ..Row::default()
            }
        };
        let rows = rows(&Vec::from_iter((1..=500).map(row)), true);
        assert_eq!(
            Vec::from_iter(rows.iter().map(|row| (&*row[0], &*row[2]))),
            [("n[1:6], n[8:500] (499)", "Ready"), ("n7", "NotReady")]
        );
    }
}
