//! The report for a person. It opens with what the run touches. What is unchanged is left out,
//! hosts with the same result are folded together, and the counts come last.

use console::Style;
use indexmap::IndexMap;

use super::output::inert;
use super::words::{conclusion, counted, some_of, verdict};
use super::{Kind, Report};
use crate::engine::{Stats, Status};
use crate::review::diff::Line;
use crate::review::{Document, HostResult, Item, Reach, Task, Touch};

const MAX_HOSTS_NAMED: usize = 8;
const MAX_OUTPUT_LINES: usize = 30;

pub fn render(report: &Report, colour: bool) -> String {
    let page = Page { report, document: &report.document, colour };
    let reach = page.document.reach.as_ref().filter(|_| page.document.mode == Kind::Plan);
    let mut text = reach.map(|reach| page.reach(reach)).unwrap_or_default();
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
        text += &match &reach.cluster[..] {
            [] => row("the cluster:", "nothing"),
            tasks => touches("the cluster:", tasks),
        };
        text + &touches("this machine:", &reach.controller) + "\n"
    }

    fn results(&self, task: &Task) -> String {
        let mut folded: IndexMap<(Status, &str, String), Vec<&str>> = IndexMap::new();
        for (host, result) in task.hosts.iter().filter(|(_, result)| self.shows(result)) {
            let key = (result.status, verdict(self.document.mode, result), self.body(task, result));
            folded.entry(key).or_default().push(host);
        }
        let block = |((status, word, body), hosts): ((Status, &str, String), Vec<&str>)| {
            // Each host that went wrong is named.
            let hosts = if status > Status::Changed { hosts.join(", ") } else { self.hosts(hosts) };
            self.line(2, style_of(status), &format!("{word}: {hosts}")) + &body
        };
        folded.into_iter().map(block).collect()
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
        item.is_notable() || self.report.verbosity > 0 || self.document.mode == Kind::Offline
    }

    fn body(&self, task: &Task, result: &HostResult) -> String {
        let items = result.items.iter().filter(|item| self.shows_item(item));
        let doubt = self.document.doubt(task, result);
        let doubt = doubt.map(|note| self.line(4, Style::new().dim(), &format!("({note})")));
        items.map(|item| self.item(task, item)).chain(doubt).collect()
    }

    fn item(&self, task: &Task, item: &Item) -> String {
        let (plain, red) = (Style::new, || Style::new().red());
        let heading = [
            item.item.as_ref().map(|label| format!("[{label}]")),
            item.delegate.as_ref().map(|host| format!("on {host}")),
            Some(item.summary.clone()).filter(|it| !it.is_empty() && item.error.is_none()),
        ];
        let heading: Vec<String> = heading.into_iter().flatten().collect();
        let mut text = String::new();
        if !heading.is_empty() {
            text += &self.line(4, plain(), &heading.join(" "));
        }
        if let (Some(arguments), Some(module), Kind::Offline) =
            (&item.arguments, &task.module, self.document.mode)
        {
            text += &self.line(4, plain(), &format!("{module}:"));
            for (name, value) in arguments {
                text += &self.line(6, plain(), &format!("{name}: {value}"));
            }
        }
        let diffs = item.diffs.iter().filter(|_| !self.report.follows_plan);
        for (kind, line) in diffs.flat_map(|diff| diff.lines()) {
            let style = match kind {
                Line::Heading => Style::new().dim(),
                Line::Kept | Line::Setting => plain(),
                Line::Removed => red(),
                Line::Added => Style::new().green(),
            };
            text += &self.line(6, style, &line);
        }
        text.extend(item.command.iter().map(|it| self.line(4, plain(), &format!("$ {it}"))));
        text.extend(item.error.iter().map(|error| self.line(4, red(), error)));
        if item.error.is_some() || self.report.verbosity > 0 {
            text.extend(item.stdout.iter().chain(&item.stderr).map(|output| self.quoted(output)));
        }
        if item.error.is_some() {
            text += &self.line(4, Style::new().dim(), &format!("at {}", task.source));
        }
        for warning in &item.warnings {
            text += &self.line(4, Style::new().yellow(), &format!("warning: {warning}"));
        }
        text
    }

    /// The end of a program's output, where the cause usually is.
    fn quoted(&self, output: &str) -> String {
        let lines: Vec<&str> = output.trim_end().lines().collect();
        let kept = if self.report.verbosity > 0 { usize::MAX } else { MAX_OUTPUT_LINES };
        let cut = lines.len().saturating_sub(kept);
        let note = format!("│ … {} before; -v shows all", counted(cut, "line"));
        let note = (cut > 0).then(|| self.line(4, Style::new().dim(), &note));
        note.into_iter()
            .chain(lines[cut..].iter().map(|line| self.line(4, Style::new(), &format!("│ {line}"))))
            .collect()
    }

    fn recap(&self) -> String {
        if matches!(self.document.mode, Kind::Validate | Kind::Offline) {
            return String::new();
        }
        let stats = &self.document.stats;
        let width = stats.keys().map(|host| console::measure_text_width(host)).max().unwrap_or(0);
        let row = |(host, stats): (&String, &Stats)| {
            let Stats { ok, changed, failed, skipped, unreachable, ignored, rescued, unknown } =
                stats;
            let worst = match (failed + unreachable, changed + unknown.unwrap_or(0)) {
                (1.., _) => Status::Failed,
                (0, 1..) => Status::Changed,
                (0, 0) => Status::Ok,
            };
            let name = console::pad_str(host, width, console::Alignment::Left, None);
            let unknown = unknown.map(|count| format!(" unknown={count}")).unwrap_or_default();
            let rescued = if *rescued > 0 { format!(" rescued={rescued}") } else { String::new() };
            self.line(0, style_of(worst), &format!(
                "{name}  ok={ok} changed={changed}{unknown} failed={failed} unreachable={unreachable} skipped={skipped} ignored={ignored}{rescued}"
            ))
        };
        stats.iter().map(row).collect()
    }
}
