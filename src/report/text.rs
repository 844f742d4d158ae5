//! The report for the terminal: what the run touches, its changes, its failures, and a count.
//!
//! By default the changes are the [`Summary`]'s. `-v` and an offline plan list every task instead.

use console::Style;
use indexmap::{IndexMap, IndexSet};

use super::batches::{self, Listing};
use super::output::inert;
use super::results::{Diffs, Fold, Results, Row, Tone};
use super::summary::{Entry, Failure, NodeResult, Play, Summary};
use super::timeline::{Lane, Timeline};
use super::words::{PRIVATE_INPUTS, conclusion, origin, private_input, some_of};
use super::{Kind, Report};
use crate::engine::{Stats, Status};
use crate::review::diff::Line;
use crate::review::{Document, Reach, Touch};

const MAX_HOSTS_NAMED: usize = 8;

pub fn render(report: &Report, colour: bool) -> String {
    let (document, verbose) = (&report.document, report.verbosity > 0);
    let page = Page { report, document, colour };
    let diffs = if report.shows_diffs || verbose { Diffs::Whole } else { Diffs::None };
    let reach = document.reach.as_ref().filter(|_| document.mode == Kind::Plan);
    let origin = origin(document).filter(|_| report.is_stored);
    let mut text = origin.map(|it| page.line(0, Style::new(), &it) + "\n").unwrap_or_default();
    text.extend(reach.map(|reach| page.reach(reach)));
    text += &page.private_inputs();
    text.extend(batches::of(document, verbose).iter().map(|it| page.batches(it)));

    let has_read_hosts = matches!(document.mode, Kind::Plan | Kind::Apply);
    let summary = has_read_hosts.then(|| Summary::of(report, diffs));
    match summary.as_ref().filter(|_| !verbose) {
        Some(summary) => {
            text.extend(summary.plays.iter().map(|play| page.play(play)));
            text.extend(summary.failures.iter().map(|failure| page.failure(failure)));
        }
        None => text += &page.every_task(Results { document, verbose, diffs }),
    }
    if report.is_stored {
        text.extend(Timeline::of(document).map(|timeline| page.timeline(&timeline)));
    }
    text += &super::doctor::diagnosis(&document.diagnosis);
    for warning in &document.warnings {
        text += &page.line(0, Style::new().yellow(), &format!("warning: {warning}"));
    }
    text.extend(summary.as_ref().map(|summary| page.counts(&summary.nodes)));
    text += &page.line(0, Style::new().bold(), &conclusion(document));
    text.extend(summary.as_ref().map(|summary| page.nodes(summary)));
    text
}

struct Page<'a> {
    report: &'a Report,
    document: &'a Document,
    colour: bool,
}

pub(super) fn style_of(status: Status) -> Style {
    match status {
        Status::Skipped => Style::new().dim(),
        Status::Ok => Style::new().green(),
        Status::Changed => Style::new().yellow(),
        Status::Unknown => Style::new().cyan(),
        Status::Ignored | Status::Rescued | Status::Blocked => Style::new().magenta(),
        Status::Failed | Status::Unreachable => Style::new().red().bold(),
    }
}

fn style_of_tone(tone: Tone) -> Style {
    match tone {
        Tone::Aside | Tone::Diff(Line::Heading) => Style::new().dim(),
        Tone::Error | Tone::Diff(Line::Removed) => Style::new().red(),
        Tone::Diff(Line::Added) => Style::new().green(),
        Tone::Warning => Style::new().yellow(),
        Tone::Plain | Tone::Argument | Tone::Diff(Line::Kept | Line::Setting) => Style::new(),
    }
}

/// Every line passes through here, so no text from a host or a file can control the terminal.
pub(super) fn line(colour: bool, indent: usize, style: Style, text: &str) -> String {
    let style = style.force_styling(colour);
    inert(text)
        .split('\n')
        .map(|line| format!("{:indent$}{}\n", "", style.apply_to(line)))
        .collect()
}

pub(super) fn row(colour: bool, (tone, text): &Row) -> String {
    let indent = if matches!(tone, Tone::Argument | Tone::Diff(_)) { 6 } else { 4 };
    line(colour, indent, style_of_tone(*tone), text)
}

impl Page<'_> {
    fn line(&self, indent: usize, style: Style, text: &str) -> String {
        line(self.colour, indent, style, text)
    }

    fn max_hosts(&self) -> usize {
        if self.report.verbosity > 0 { usize::MAX } else { MAX_HOSTS_NAMED }
    }

    fn hosts(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        some_of(names, self.max_hosts())
    }

    /// Every host on which something went wrong is named.
    fn hosts_with(&self, status: Status, names: &[&str]) -> String {
        if status > Status::Changed { names.join(", ") } else { self.hosts(names) }
    }

    fn reach(&self, reach: &Reach) -> String {
        let row = |place: &str, what: &str| {
            let what = if what.is_empty() { "none" } else { what };
            self.line(2, Style::new(), &format!("{place:<16}{what}"))
        };
        let touches = |place: &str, touches: &[Touch]| {
            let each = touches.iter().map(|touch| {
                let task = self.document.task_titled(&touch.task);
                let name = task.map_or(&touch.task, |(_, task)| &task.name);
                format!("{name} ({})", self.hosts(&touch.hosts))
            });
            let places = [place].into_iter().chain(std::iter::repeat(""));
            places.zip(each).map(|(place, what)| row(place, &what)).collect::<String>()
        };
        let mut text = self.line(0, Style::new().bold(), "This plan touches");
        text += &row("new nodes:", &self.hosts(&reach.new_nodes));
        text += &row("existing hosts:", &self.hosts(&reach.existing_hosts));
        for alert in &reach.alerts {
            let (style, what) = match alert.concern {
                Some(_) => (Style::new().red().bold(), alert.what.clone()),
                None => (Style::new().cyan(), self.document.label_of(&alert.task)),
            };
            let (label, hosts) = (alert.label(), self.hosts(&alert.hosts));
            text += &self.line(4, style, &format!("! {label} on {hosts}: {what}"));
        }
        if !reach.logins.is_empty() {
            let logins = reach.logins.iter().map(|(host, login)| {
                let names_the_host = login.rsplit('@').next() == Some(host);
                if names_the_host { login.clone() } else { format!("{host} at {login}") }
            });
            text += &row("logins:", &self.hosts(logins));
        }
        text += &match &reach.cluster[..] {
            [] => row("the cluster:", "nothing"),
            tasks => touches("the cluster:", tasks),
        };
        text + &touches("this machine:", &reach.controller) + "\n"
    }

    fn private_inputs(&self) -> String {
        let inputs = &self.document.private_inputs;
        if inputs.is_empty() || self.report.follows_plan {
            return String::new();
        }
        let rows: String =
            inputs.iter().map(|it| self.line(2, Style::new(), &private_input(it))).collect();
        self.line(0, Style::new().bold(), PRIVATE_INPUTS) + &rows + "\n"
    }

    fn batches(&self, Listing { play, count, listed, more }: &Listing<'_>) -> String {
        let rows = listed.iter().map(|(number, hosts)| format!("{number}. {}", self.hosts(*hosts)));
        let rows: String =
            rows.chain(more.clone()).map(|it| self.line(2, Style::new(), &it)).collect();
        self.line(0, Style::new().bold(), &format!("{play} runs in {count}")) + &rows + "\n"
    }

    /// Hosts are named where they are fewer than those of the heading above.
    fn play(&self, play: &Play<'_>) -> String {
        let mut text = String::new();
        for group in &play.groups {
            let hosts = group.hosts();
            let entries = group.entries.iter().filter(|entry| self.is_news(entry));
            let entries: String = entries.map(|entry| self.entry(entry, hosts.len())).collect();
            if !entries.is_empty() {
                let mut title = group.title.to_owned();
                if hosts.len() < play.hosts.len() {
                    title += &format!(" ({})", self.hosts(hosts));
                }
                text += &(self.line(2, Style::new().bold(), &title) + &entries);
            }
        }
        if text.is_empty() {
            return text;
        }
        let title = format!("{} ({})", play.name, self.hosts(&play.hosts));
        self.line(0, Style::new().bold().underlined(), &title) + &text + "\n"
    }

    /// An operator who has just read the plan needs only what it could not tell.
    fn is_news(&self, entry: &Entry<'_>) -> bool {
        let has_warning = entry.details.iter().any(|(tone, _)| *tone == Tone::Warning);
        let is_repeat = self.report.follows_plan && !self.report.shows_diffs;
        !is_repeat || entry.status != Status::Changed || has_warning
    }

    fn entry(&self, entry: &Entry<'_>, hosts_above: usize) -> String {
        let mark = match entry.status {
            Status::Changed => '~',
            Status::Unknown => '?',
            Status::Skipped | Status::Ok => '·',
            _ => '!',
        };
        let mark = style_of(entry.status).force_styling(self.colour).apply_to(mark);
        let mut text = entry.text.clone();
        if entry.hosts.len() < hosts_above {
            text = format!("{}: {text}", self.hosts_with(entry.status, &entry.hosts));
        }
        let details = entry.details.iter().map(|(tone, text)| {
            self.line(if *tone == Tone::Plain { 6 } else { 8 }, style_of_tone(*tone), text)
        });
        format!("    {mark} {}{}", self.line(0, Style::new(), &text), String::from_iter(details))
    }

    fn failure(
        &self,
        Failure { task, status, verdict, hosts, rows, cause }: &Failure<'_>,
    ) -> String {
        const SHORT_RESULT: usize = 8;
        let label = self.document.tasks.get(*task).map(|task| task.label()).unwrap_or_default();
        let length: usize = rows.iter().map(|(_, text)| text.lines().count()).sum();
        let quote = cause.split_once('\n').filter(|_| length > SHORT_RESULT);
        let lead = quote.filter(|_| !rows.iter().any(|(_, text)| text.contains(cause.as_str())));
        let lead = lead.map(|(_, line)| (Tone::Error, format!("cause: {line}")));
        let rows: Vec<Row> = lead.into_iter().chain(rows.iter().cloned()).collect();
        self.line(0, Style::new().bold(), &label)
            + &self.result(*status, verdict, hosts, &rows)
            + "\n"
    }

    fn result(&self, status: Status, verdict: &str, hosts: &[&str], rows: &[Row]) -> String {
        let heading = format!("{verdict}: {}", self.hosts_with(status, hosts));
        let rows: String = rows.iter().map(|it| row(self.colour, it)).collect();
        self.line(2, style_of(status), &heading) + &rows
    }

    fn every_task(&self, results: Results<'_>) -> String {
        let (mut text, mut last_play) = (String::new(), None);
        for task in &self.document.tasks {
            let folds = results.exact(task);
            if folds.is_empty() {
                continue;
            }
            if last_play.replace(&task.play) != Some(&task.play) {
                text += &self.line(0, Style::new().bold().underlined(), &task.play);
                text += "\n";
            }
            text += &self.line(0, Style::new().bold(), &task.label());
            for Fold { status, verdict, rows, hosts, .. } in &folds {
                text += &self.result(*status, verdict, hosts, rows);
            }
            text += "\n";
        }
        text
    }

    fn timeline(&self, timeline: &Timeline<'_>) -> String {
        let verbose = self.report.verbosity > 0;
        let chart = |title: &str, lanes: &[Lane<'_>]| {
            let lines = lanes.iter().map(|lane| {
                let line = timeline.line(lane, if verbose { usize::MAX } else { 3 });
                let status = Some(lane.whole.status).filter(|it| *it > Status::Changed);
                self.line(2, status.map_or(Style::new(), style_of), &line)
            });
            self.line(0, Style::new().bold(), title) + &lines.collect::<String>() + "\n"
        };
        let changes = Some(&timeline.changes).filter(|changes| !changes.is_empty());
        let title = format!("Critical path: {}", timeline.path_summary(verbose));
        changes.map(|it| chart("Each change and its duration", it)).unwrap_or_default()
            + &chart(&title, &timeline.path(verbose))
    }

    /// A line for each set of hosts with the same counts. A new node has its own line instead.
    fn counts(&self, nodes: &[NodeResult<'_>]) -> String {
        let verbose = self.report.verbosity > 0;
        let nodes: IndexSet<&str> = nodes.iter().map(|node| node.host).collect();
        let mut folded: IndexMap<_, Vec<&str>> = IndexMap::new();
        for (host, stats) in &self.document.stats {
            if verbose || !nodes.contains(host.as_str()) {
                let key = (worst_of(stats), counts_of(stats, self.document.mode, verbose));
                folded.entry(key).or_default().push(host);
            }
        }
        let lines = folded.into_iter().map(|((status, counts), hosts)| {
            self.line(
                0,
                style_of(status),
                &format!("{}: {counts}", self.hosts_with(status, &hosts)),
            )
        });
        lines.collect()
    }

    fn nodes(&self, Summary { nodes, next, .. }: &Summary<'_>) -> String {
        if nodes.is_empty() {
            return String::new();
        }
        let lines = nodes.iter().map(|NodeResult { host, status, text, .. }| {
            self.line(0, style_of(*status), &format!("{host}: {text}"))
        });
        let next = next.iter().map(|it| self.line(0, Style::new().bold(), &format!("Next: {it}")));
        format!("\n{}", lines.chain(next).collect::<String>())
    }
}

fn worst_of(stats: &Stats) -> Status {
    match (stats.failed.max(stats.unreachable), stats.unknown.unwrap_or(0).max(stats.changed)) {
        (1.., _) => Status::Failed,
        _ if stats.stopped => Status::Blocked,
        (0, 1..) => Status::Changed,
        (0, 0) => Status::Ok,
    }
}

/// Such as `6 to change, 2 unknown`.
fn counts_of(stats: &Stats, mode: Kind, verbose: bool) -> String {
    let if_verbose = |count: usize| if verbose { count } else { 0 };
    let counts = [
        (stats.changed, if mode == Kind::Apply { "changed" } else { "to change" }),
        (stats.unknown.unwrap_or(0), "unknown"),
        (stats.failed, "failed"),
        (stats.ignored, "ignored"),
        (stats.rescued, "rescued"),
        (if_verbose(stats.ok.saturating_sub(stats.changed)), "unchanged"),
        (if_verbose(stats.skipped), "skipped"),
    ];
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    let mut parts: Vec<String> = counts.map(|(count, what)| format!("{count} {what}")).collect();
    parts.extend((stats.unreachable > 0).then(|| "unreachable".to_owned()));
    parts.extend(stats.stopped.then(|| "stopped".to_owned()));
    if parts.is_empty() { "no changes".to_owned() } else { parts.join(", ") }
}
