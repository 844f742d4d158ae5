//! The report for a person. It opens with what the run touches. What is unchanged is left out,
//! hosts with the same result are folded together, and the counts come last.

use console::Style;

use super::batches::{self, Listing};
use super::output::inert;
use super::results::{Diffs, Fold, Results, Row, Tone};
use super::timeline::{Lane, Timeline};
use super::words::{PRIVATE_INPUTS, conclusion, origin, private_input, some_of};
use super::{Kind, Report};
use crate::engine::{Stats, Status};
use crate::review::diff::Line;
use crate::review::{Document, Reach, Task, Touch};

const MAX_HOSTS_NAMED: usize = 8;

pub fn render(report: &Report, colour: bool) -> String {
    let page = Page { report, document: &report.document, colour };
    let reach = page.document.reach.as_ref().filter(|_| page.document.mode == Kind::Plan);
    let origin = origin(page.document).filter(|_| report.looks_back);
    let mut text = origin.map(|it| page.line(0, Style::new(), &it) + "\n").unwrap_or_default();
    text.extend(reach.map(|reach| page.reach(reach)));
    text += &page.private_inputs();
    text.extend(batches::of(page.document, report.verbosity > 0).iter().map(|it| page.batches(it)));
    let mut last_play = None;
    for task in &page.document.tasks {
        let results = page.results(task);
        if results.is_empty() {
            continue;
        }
        if last_play.replace(&task.play) != Some(&task.play) {
            text += &page.line(0, Style::new().bold().underlined(), &task.play);
            text += "\n";
        }
        text += &page.line(0, Style::new().bold(), &task.title());
        text += &results;
        text += "\n";
    }
    if report.looks_back {
        text.extend(Timeline::of(page.document).map(|timeline| page.timeline(&timeline)));
    }
    for warning in &page.document.warnings {
        text += &page.line(0, Style::new().yellow(), &format!("warning: {warning}"));
    }
    text + &page.recap() + &page.line(0, Style::new().bold(), &conclusion(page.document))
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

/// Every line passes through here, so no text from a host or a file can steer the terminal.
pub(super) fn line(colour: bool, indent: usize, style: Style, text: &str) -> String {
    let style = style.force_styling(colour);
    inert(text)
        .split('\n')
        .map(|line| format!("{:indent$}{}\n", "", style.apply_to(line)))
        .collect()
}

pub(super) fn row(colour: bool, (tone, text): &Row) -> String {
    let style = match tone {
        Tone::Aside | Tone::Diff(Line::Heading) => Style::new().dim(),
        Tone::Error | Tone::Diff(Line::Removed) => Style::new().red(),
        Tone::Diff(Line::Added) => Style::new().green(),
        Tone::Warning => Style::new().yellow(),
        Tone::Plain | Tone::Argument | Tone::Diff(Line::Kept | Line::Setting) => Style::new(),
    };
    line(colour, if matches!(tone, Tone::Argument | Tone::Diff(_)) { 6 } else { 4 }, style, text)
}

impl Page<'_> {
    fn line(&self, indent: usize, style: Style, text: &str) -> String {
        line(self.colour, indent, style, text)
    }

    fn hosts(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
        some_of(names, if self.report.verbosity > 0 { usize::MAX } else { MAX_HOSTS_NAMED })
    }

    fn reach(&self, reach: &Reach) -> String {
        let row = |place: &str, what: &str| {
            let what = if what.is_empty() { "none" } else { what };
            self.line(2, Style::new(), &format!("{place:<16}{what}"))
        };
        let touches = |place: &str, touches: &[Touch]| {
            let each = touches.iter().map(|it| format!("{} ({})", it.task, self.hosts(&it.hosts)));
            let places = [place].into_iter().chain(std::iter::repeat(""));
            places.zip(each).map(|(place, what)| row(place, &what)).collect::<String>()
        };
        let mut text = self.line(0, Style::new().bold(), "This plan touches");
        text += &row("new nodes:", &self.hosts(&reach.new_nodes));
        text += &row("existing hosts:", &self.hosts(&reach.existing_hosts));
        for alert in &reach.alerts {
            let style = alert.concern.map_or(Style::new().cyan(), |_| Style::new().red().bold());
            let what = if alert.concern.is_some() { &alert.what } else { &alert.task };
            let (label, hosts) = (alert.label(), self.hosts(&alert.hosts));
            text += &self.line(4, style, &format!("! {label} on {hosts}: {what}"));
        }
        if !reach.logins.is_empty() {
            let most = if self.report.verbosity > 0 { usize::MAX } else { MAX_HOSTS_NAMED };
            let logins = reach.logins.iter().map(|(host, login)| format!("{host} at {login}"));
            let more = reach.logins.len().checked_sub(most).filter(|more| *more > 0);
            let logins = logins.take(most).chain(more.map(|more| format!("and {more} more")));
            text += &row("logins:", &logins.collect::<Vec<_>>().join(", "));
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
        self.line(0, Style::new().bold(), &format!("{play} goes in {count}")) + &rows + "\n"
    }

    fn results(&self, task: &Task) -> String {
        let verbose = self.report.verbosity > 0;
        let diffs = if self.report.follows_plan { Diffs::None } else { Diffs::Whole };
        let block = |Fold { status, verdict, rows, hosts, .. }: Fold<'_>| {
            // Each host that went wrong is named.
            let hosts = if status > Status::Changed { hosts.join(", ") } else { self.hosts(hosts) };
            let rows: String = rows.iter().map(|it| row(self.colour, it)).collect();
            self.line(2, style_of(status), &format!("{verdict}: {hosts}")) + &rows
        };
        let results = Results { document: self.document, verbose, diffs };
        results.exact(task).into_iter().map(block).collect()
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

    fn recap(&self) -> String {
        if matches!(self.document.mode, Kind::Validate | Kind::Offline) {
            return String::new();
        }
        let stats = &self.document.stats;
        let width = stats.keys().map(|host| console::measure_text_width(host)).max().unwrap_or(0);
        let row = |(host, stats): (&String, &Stats)| {
            let Stats {
                ok, changed, failed, skipped, unreachable, ignored, rescued, unknown, ..
            } = stats;
            let worst = match (*failed.max(unreachable), unknown.unwrap_or(0).max(*changed)) {
                (1.., _) => Status::Failed,
                _ if stats.stopped => Status::Blocked,
                (0, 1..) => Status::Changed,
                (0, 0) => Status::Ok,
            };
            let name = console::pad_str(host, width, console::Alignment::Left, None);
            let unknown = unknown.map(|count| format!(" unknown={count}")).unwrap_or_default();
            let rescued = if *rescued > 0 { format!(" rescued={rescued}") } else { String::new() };
            let stopped = if stats.stopped { " (stopped)" } else { "" };
            self.line(0, style_of(worst), &format!(
                "{name}  ok={ok} changed={changed}{unknown} failed={failed} unreachable={unreachable} skipped={skipped} ignored={ignored}{rescued}{stopped}"
            ))
        };
        stats.iter().map(row).collect()
    }
}
