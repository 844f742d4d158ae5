//! The report as a comment on a pull request. Untrusted text appears only in code, where GitHub
//! makes no link, mention or markup of it.

mod budget;
mod quote;

use indexmap::IndexSet;

use self::budget::{Part, Rank};
use self::quote::{code, fenced, tag};
use super::batches::{self, Listing};
use super::refusal::{Reason, Refusal};
use super::results::{Diffs, Fold, Results, Row, Tone};
use super::summary::{Failure, Group, NodeResult, Summary};
use super::timeline::{Lane, Timeline};
use super::words::{PRIVATE_INPUTS, conclusion, counted, origin, private_input, some_of};
use super::{Kind, Report};
use crate::engine::Status;
use crate::kube::doctor::Finding;
use crate::review::diff::Line;
use crate::review::{Document, Reach, Task};
use crate::source::privacy::PrivateInput;

const MAX_HOSTS_NAMED: usize = 8;
/// How many failures stand at the very top. The section on failures has them all.
const MAX_CAUSES: usize = 5;

pub fn render(report: &Report) -> String {
    let document = &report.document;
    let mut head = format!("## {}\n\n{}", conclusion(document), code(&document.playbook));
    head.extend(origin(document).map(|origin| format!(" · {}", code(&origin))));
    let mut parts = vec![Part::new(Rank::Frame, head + "\n\n")];
    let summary = Summary::of(report, Diffs::None);
    parts.extend(summary.failures.iter().take(MAX_CAUSES).map(|it| cause(it, document)));
    parts.extend(document.diagnosis.iter().take(MAX_CAUSES).map(finding));
    parts.extend(nodes(&summary));
    parts.extend(document.reach.iter().flat_map(|it| reach(it, document)));
    parts.extend(private_inputs(&document.private_inputs));
    parts.extend(batches::of(document, report.verbosity > 0).iter().map(batches));
    let warning = |it: &String| Part::new(Rank::Warning, format!("**Warning:** {}\n\n", code(it)));
    parts.extend(document.warnings.iter().map(warning));
    if matches!(document.mode, Kind::Plan | Kind::Apply) {
        parts.extend(templates(&summary));
    }

    let results = Results { document, verbose: report.verbosity > 0, diffs: Diffs::Shared };
    let (mut failures, mut changes, mut last_play) = (Vec::new(), Vec::new(), None);
    for task in &document.tasks {
        for fold in results.alike(task) {
            if fold.status.stops_the_host() {
                failures.push(result(task, &fold));
                continue;
            }
            if last_play.replace(&task.play) != Some(&task.play) {
                changes
                    .push(Part::new(Rank::Heading, format!("### Play {}\n\n", code(&task.play))));
            }
            changes.push(result(task, &fold));
        }
    }
    if !failures.is_empty() {
        parts.push(Part::new(Rank::Frame, "### Failures\n\n".into()));
    }
    parts.extend(failures.into_iter().chain(changes));
    parts.extend(Timeline::of(document).iter().flat_map(|it| timeline(it, results.verbose)));
    budget::fit(&parts)
}

pub fn refusal(Refusal { title, hint, reasons, .. }: &Refusal<'_>) -> String {
    let mut parts = vec![Part::new(Rank::Frame, format!("## {title}\n\n{hint}\n\n"))];
    for Reason { heading, rows } in reasons {
        parts.push(folded(Rank::Failure, &tag(heading), true, "diff", marked(rows)));
    }
    budget::fit(&parts)
}

fn hosts(names: impl IntoIterator<Item = impl AsRef<str>>, quote: fn(&str) -> String) -> String {
    some_of(names.into_iter().map(|name| quote(name.as_ref())), MAX_HOSTS_NAMED)
}

fn cause(failure: &Failure<'_>, document: &Document) -> Part {
    let label = document.tasks.get(failure.task).map(Task::label).unwrap_or_default();
    let (verdict, hosts) = (failure.verdict, hosts(&failure.hosts, code));
    let cause = code(&failure.cause.split_whitespace().collect::<Vec<_>>().join(" "));
    Part::new(Rank::Frame, format!("**{verdict}** on {hosts}, in {}: {cause}\n\n", code(&label)))
}

fn finding(Finding { subject, cause, evidence, fix, .. }: &Finding) -> Part {
    let [subject, cause, evidence, fix] = [subject, cause, evidence, fix].map(|text| code(text));
    let text = format!("**Diagnosis** of {subject}: {cause} {evidence} **Fix:** {fix}\n\n");
    Part::new(Rank::Summary, text)
}

fn nodes(Summary { nodes, next, .. }: &Summary<'_>) -> Vec<Part> {
    let node = |NodeResult { host, text, .. }: &NodeResult<'_>| {
        Part::new(Rank::Summary, format!("- {}: {}\n", code(host), code(text)))
    };
    let next =
        next.iter().map(|it| Part::new(Rank::Frame, format!("\n**Next:** {}\n\n", code(it))));
    nodes.iter().map(node).chain(next).collect()
}

/// What each template does. A task of no template is as short in the list of results below.
fn templates(summary: &Summary<'_>) -> Vec<Part> {
    let template = |group: &Group<'_>| {
        let mut text = format!("- {} on {}\n", code(group.title), hosts(group.hosts(), code));
        let lines: IndexSet<&str> = group.entries.iter().map(|it| it.text.as_str()).collect();
        text.extend(lines.into_iter().map(|line| format!("  - {}\n", code(line))));
        Part::new(Rank::Summary, text)
    };
    let groups = summary.plays.iter().flat_map(|play| &play.groups);
    let mut parts: Vec<Part> = groups.filter(|group| group.is_template).map(template).collect();
    if !parts.is_empty() {
        parts.insert(0, Part::new(Rank::Frame, "### By template\n\n".into()));
        parts.push(Part::new(Rank::Frame, "\n".into()));
    }
    parts
}

fn reach(reach: &Reach, document: &Document) -> Vec<Part> {
    let list = |names: &[String]| match names.len() {
        0 => "none".to_owned(),
        _ => hosts(names, code),
    };
    let subject = if document.mode == Kind::Apply { "run touched" } else { "plan touches" };
    let (new, existing) = (list(&reach.new_nodes), list(&reach.existing_hosts));
    let opening =
        format!("### This {subject}\n\n- **New nodes:** {new}\n- **Existing hosts:** {existing}\n");
    let mut parts = vec![Part::new(Rank::Frame, opening)];
    if reach.cluster.is_empty() {
        parts.push(Part::new(Rank::Frame, "- **The cluster:** nothing\n".into()));
    }
    for (place, touches) in [("The cluster", &reach.cluster), ("The controller", &reach.controller)]
    {
        for touch in touches {
            let (task, hosts) = (code(&document.label_of(&touch.task)), hosts(&touch.hosts, code));
            parts.push(Part::new(Rank::Touch, format!("- **{place}:** {task} for {hosts}\n")));
        }
    }
    if !reach.alerts.is_empty() {
        let count = counted(reach.alerts.len(), "alert");
        parts.push(Part::new(
            Rank::Frame,
            format!("\n> [!CAUTION]\n> **{count} on existing hosts**\n"),
        ));
    }
    for alert in &reach.alerts {
        let (label, hosts) = (alert.label(), hosts(&alert.hosts, code));
        let (what, task) = (code(&alert.what), code(&document.label_of(&alert.task)));
        parts.push(Part::new(
            Rank::Alert,
            format!("> - **{label}** on {hosts}: {what}, in {task}\n"),
        ));
    }
    parts.push(Part::new(Rank::Frame, "\n".into()));
    parts
}

fn private_inputs(inputs: &[PrivateInput]) -> Option<Part> {
    let rows: String =
        inputs.iter().map(|it| format!("- {}\n", code(&private_input(it)))).collect();
    (!rows.is_empty())
        .then(|| Part::new(Rank::Warning, format!("### {PRIVATE_INPUTS}\n\n{rows}\n")))
}

fn batches(Listing { play, count, listed, more }: &Listing<'_>) -> Part {
    let rows = listed.iter().map(|(number, names)| format!("{number}. {}\n", hosts(*names, code)));
    let rows: String = rows.chain(more.iter().map(|more| format!("\n{more}\n"))).collect();
    Part::new(Rank::Touch, format!("### {} runs in {count}\n\n{rows}\n", code(play)))
}

fn result(task: &Task, fold: &Fold<'_>) -> Part {
    let odd = if fold.is_odd { " <b>(unlike the other hosts)</b>" } else { "" };
    let (title, names) = (tag(&task.label()), hosts(&fold.hosts, tag));
    let summary = format!("{title} <b>{}</b>: {names}{odd}", fold.verdict);
    let rank = match fold.status {
        status if status.stops_the_host() => Rank::Failure,
        _ if fold.is_odd => Rank::Odd,
        _ => Rank::Change,
    };
    let is_open = fold.status >= Status::Failed;
    folded(rank, &summary, is_open, "diff", marked(&fold.rows))
}

/// A mark on each line keeps a host's output from being coloured as a diff.
fn marked(rows: &[Row]) -> Vec<String> {
    let lines = rows.iter().flat_map(|(tone, text)| {
        let mark = match tone {
            Tone::Diff(Line::Added | Line::Removed | Line::Kept) => "",
            Tone::Error | Tone::Warning => "! ",
            Tone::Aside | Tone::Diff(Line::Heading) => "# ",
            Tone::Plain | Tone::Argument | Tone::Diff(Line::Setting) => "  ",
        };
        text.split('\n').map(move |line| format!("{mark}{line}"))
    });
    lines.collect()
}

fn folded(rank: Rank, summary: &str, is_open: bool, language: &str, lines: Vec<String>) -> Part {
    let mut part = Part::new(rank, format!("<p>{summary}</p>\n\n"));
    if !lines.is_empty() {
        let (open, body) = (if is_open { " open" } else { "" }, fenced(language, &lines));
        part.full =
            Some(format!("<details{open}><summary>{summary}</summary>\n\n{body}\n</details>\n\n"));
    }
    part
}

fn timeline(timeline: &Timeline<'_>, verbose: bool) -> Vec<Part> {
    let chart = |summary: &str, lanes: &[Lane<'_>]| {
        let lines = lanes.iter().map(|lane| timeline.line(lane, 3)).collect();
        folded(Rank::Change, summary, false, "text", lines)
    };
    vec![
        Part::new(Rank::Heading, "### Timeline\n\n".into()),
        chart(
            &format!("Critical path: {}", timeline.path_summary(verbose)),
            &timeline.path(verbose),
        ),
        chart("Each change and its duration", &timeline.changes),
    ]
}
