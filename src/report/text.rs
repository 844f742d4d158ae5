//! The report for a person. What is unchanged is left out, hosts with the same result are folded
//! together, and the counts come last.

use console::Style;
use indexmap::IndexMap;

use super::diff::{self, Line};
use super::output::inert;
use super::{Kind, Numbers, Report, counted};
use crate::engine::{Certainty, Detail, Record, Status};
use crate::inventory::HostId;
use crate::playbook::{Step, StepKind};
use crate::step::StepId;

const MAX_HOSTS_NAMED: usize = 8;
const MAX_OUTPUT_LINES: usize = 30;

pub fn render(report: &Report<'_>, colour: bool) -> String {
    let page = Page { report, colour, numbers: Numbers::of(&report.job.playbook) };
    let mut text = String::new();
    let mut last_play = None;
    let same_task = |a: &Record, b: &Record| (a.position, a.step) == (b.position, b.step);
    for records in report.outcome.records.chunk_by(same_task) {
        let mut folded: IndexMap<(Status, String), Vec<&Record>> = IndexMap::new();
        for record in records.iter().filter(|record| page.shows(record)) {
            folded.entry((record.status, page.body(record))).or_default().push(record);
        }
        let Some(first) = folded.values().flatten().next() else { continue };
        let play = report.job.playbook.step(first.step).play;
        if last_play.replace(play) != Some(play) {
            text += &page.line(
                0,
                Style::new().bold().underlined(),
                &report.job.playbook.plays[play].name,
            );
            text += "\n";
        }
        text += &page.title(records);
        for ((status, body), records) in &folded {
            text += &page.verdict(*status, records);
            text += body;
        }
        text += "\n";
    }
    for warning in &report.outcome.warnings {
        text += &page.line(0, Style::new().yellow(), &format!("warning: {warning}"));
    }
    text + &page.recap()
}

struct Page<'a> {
    report: &'a Report<'a>,
    colour: bool,
    numbers: Numbers,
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

    fn shows(&self, record: &Record) -> bool {
        match self.report.kind {
            Kind::Validate => {
                record.status == Status::Failed
                    || record.details.iter().any(|detail| !detail.warnings.is_empty())
            }
            _ => {
                record.status > Status::Ok
                    || record.details.iter().any(|detail| self.shows_detail(detail))
            }
        }
    }

    fn shows_detail(&self, detail: &Detail) -> bool {
        let is_notable =
            detail.status > Status::Ok || detail.is_message || !detail.warnings.is_empty();
        is_notable || self.report.verbosity > 0 || self.report.kind == Kind::Offline
    }

    fn title(&self, records: &[Record]) -> String {
        let Some(first) = records.first() else { return String::new() };
        let step = self.report.job.playbook.step(first.step);
        let name = if records.iter().all(|record| record.name == first.name) {
            &first.name
        } else {
            &step.name
        };
        let number = match step.kind {
            StepKind::Handler { .. } => "Handler: ".to_owned(),
            StepKind::Facts(_) | StepKind::Task(_) => format!("{}. ", self.numbers.get(first.step)),
            StepKind::Start | StepKind::Flush { .. } => String::new(),
        };
        let template =
            step.template.as_ref().map(|template| format!("{template}: ")).unwrap_or_default();
        self.line(0, Style::new().bold(), &format!("{number}{template}{name}"))
    }

    fn verdict(&self, status: Status, records: &[&Record]) -> String {
        let is_pending =
            records.iter().flat_map(|record| &record.details).any(|detail| detail.is_pending);
        let word = match (status, self.report.kind) {
            (Status::Changed, Kind::Apply) => "changed",
            (Status::Changed, _) => "will change",
            (Status::Unknown, Kind::Offline | Kind::Validate) => "for",
            (Status::Unknown, _) => "unknown",
            (Status::Ok, Kind::Plan) if is_pending => "will run",
            (Status::Ok, _) => "ok",
            (Status::Skipped, _) => "skipped",
            (Status::Ignored, _) => "failed, ignored",
            (Status::Rescued, _) => "failed, rescued",
            (Status::Blocked, _) => "not run",
            (Status::Failed, _) => "failed",
            (Status::Unreachable, _) => "unreachable",
        };
        let hosts: Vec<HostId> = records.iter().map(|record| record.host).collect();
        // Each host that went wrong is named.
        let all = status > Status::Changed || self.report.verbosity > 0;
        self.line(2, style_of(status), &format!("{word}: {}", self.host_list(&hosts, all)))
    }

    fn host_list(&self, hosts: &[HostId], all: bool) -> String {
        let named = if all { hosts.len() } else { MAX_HOSTS_NAMED.min(hosts.len()) };
        let names: Vec<&str> =
            hosts[..named].iter().map(|host| self.report.job.inventory.name(*host)).collect();
        match hosts.len() - named {
            0 => names.join(", "),
            more => format!("{} and {more} more", names.join(", ")),
        }
    }

    fn body(&self, record: &Record) -> String {
        let details = record.details.iter().filter(|detail| self.shows_detail(detail));
        let mut text: String = details.map(|detail| self.detail(record, detail)).collect();
        let cause = |step: StepId| match &self.report.job.playbook.step(step) {
            _ if step == record.step => "its earlier items".to_owned(),
            Step { kind: StepKind::Handler { .. }, name, .. } => format!("the handler `{name}`"),
            _ => format!("task {}", self.numbers.get(step)),
        };
        let note = match record.certainty {
            _ if self.report.kind != Kind::Plan => return text,
            Certainty::Definite => return text,
            Certainty::Expected(step) => format!("expected, after {}", cause(step)),
            Certainty::Unknown(step) if step == record.step => {
                "it runs, and its result decides".into()
            }
            Certainty::Unknown(step) => format!("decided when {} has run", cause(step)),
        };
        text += &self.line(4, Style::new().dim(), &format!("({note})"));
        text
    }

    fn detail(&self, record: &Record, detail: &Detail) -> String {
        let (plain, red) = (Style::new, || Style::new().red());
        let delegate =
            detail.delegate.map(|host| format!("on {}", self.report.job.inventory.name(host)));
        let item = detail.item.as_ref().map(|item| format!("[{item}]"));
        let summary = Some(detail.summary.clone())
            .filter(|summary| !summary.is_empty() && detail.failure.is_none());
        let heading: Vec<String> = [item, delegate, summary].into_iter().flatten().collect();
        let mut text = if heading.is_empty() {
            String::new()
        } else {
            self.line(4, plain(), &heading.join(" "))
        };

        let step = self.report.job.playbook.step(record.step);
        if let (Some(arguments), Some(task), Kind::Offline) =
            (&detail.arguments, step.task(), self.report.kind)
        {
            text += &self.line(4, plain(), &format!("{}:", task.module.name()));
            text.extend(
                arguments
                    .iter()
                    .map(|(name, value)| self.line(6, plain(), &format!("{name}: {value}"))),
            );
        }
        for (kind, line) in
            detail.diffs.iter().filter(|_| !self.report.follows_plan).flat_map(diff::lines)
        {
            let style = match kind {
                Line::Heading => Style::new().dim(),
                Line::Kept | Line::Setting => plain(),
                Line::Removed => red(),
                Line::Added => Style::new().green(),
            };
            text += &self.line(6, style, &line);
        }
        if let Some(failure) = &detail.failure {
            text.extend(
                failure
                    .command
                    .iter()
                    .map(|command| self.line(4, plain(), &format!("$ {command}"))),
            );
            text += &self.line(4, red(), &failure.message);
        }
        if let Some(reply) =
            detail.reply.as_ref().filter(|_| detail.failure.is_some() || self.report.verbosity > 0)
        {
            text += &self.quoted(&reply.text());
            text += &self.quoted(&reply.error_text());
        }
        if detail.failure.is_some() {
            text += &self.line(4, Style::new().dim(), &format!("at {}", step.span));
        }
        text.extend(
            detail
                .warnings
                .iter()
                .map(|warning| self.line(4, Style::new().yellow(), &format!("warning: {warning}"))),
        );
        text
    }

    /// The end of a program's output, where the cause usually is.
    fn quoted(&self, output: &str) -> String {
        let lines: Vec<&str> = output.trim_end().lines().collect();
        let cut = if self.report.verbosity > 0 {
            0
        } else {
            lines.len().saturating_sub(MAX_OUTPUT_LINES)
        };
        let note = (cut > 0).then(|| {
            self.line(
                4,
                Style::new().dim(),
                &format!("│ … {} before; -v shows all", counted(cut, "line")),
            )
        });
        note.into_iter()
            .chain(lines[cut..].iter().map(|line| self.line(4, Style::new(), &format!("│ {line}"))))
            .collect()
    }

    fn recap(&self) -> String {
        let (outcome, kind) = (self.report.outcome, self.report.kind);
        let stats = outcome.stats();
        let (tasks, hosts) =
            (self.numbers.0.last().copied().unwrap_or(0), counted(stats.len(), "host"));
        let bold = |text: String| self.line(0, Style::new().bold(), &text);
        match kind {
            Kind::Validate if outcome.has(Status::Failed) => {
                return bold("The checks failed.".into());
            }
            Kind::Validate => {
                return bold(format!("Valid: {} for {hosts}.", counted(tasks, "task")));
            }
            Kind::Offline => {
                return bold(format!(
                    "Offline plan: {} for {hosts}. No host was read.",
                    counted(tasks, "task")
                ));
            }
            Kind::Plan | Kind::Apply => {}
        }
        let width = stats
            .iter()
            .map(|(host, _)| console::measure_text_width(self.report.job.inventory.name(*host)))
            .max();
        let mut text = String::new();
        for (host, stats) in &stats {
            let unknown = if kind == Kind::Plan {
                format!(" unknown={}", stats.unknown)
            } else {
                String::new()
            };
            let worst = [
                (stats.failed + stats.unreachable, Status::Failed),
                (stats.changed + stats.unknown, Status::Changed),
            ];
            let worst = worst
                .iter()
                .find(|(count, _)| *count > 0)
                .map_or(Status::Ok, |(_, status)| *status);
            let name = console::pad_str(
                self.report.job.inventory.name(*host),
                width.unwrap_or(0),
                console::Alignment::Left,
                None,
            );
            text += &self.line(0, style_of(worst), &format!(
                "{name}  ok={} changed={}{unknown} failed={} unreachable={} skipped={} ignored={}",
                stats.ok, stats.changed, stats.failed, stats.unreachable, stats.skipped, stats.ignored
            ));
        }
        let total = |count: fn(&crate::engine::Stats) -> usize| {
            stats.iter().map(|(_, stats)| count(stats)).sum::<usize>()
        };
        let mut parts =
            vec![
                match (total(|stats| stats.changed), total(|stats| usize::from(stats.changed > 0)))
                {
                    (0, _) => "no changes".to_owned(),
                    (changes, changed_hosts) => {
                        format!("{} on {changed_hosts} of {hosts}", counted(changes, "change"))
                    }
                },
            ];
        let blocked =
            outcome.records.iter().filter(|record| record.status == Status::Blocked).count();
        let others = [
            (total(|stats| stats.unknown), "unknown"),
            (total(|stats| stats.failed), "failed"),
            (total(|stats| stats.unreachable), "unreachable"),
            (blocked, "held back"),
        ];
        parts.extend(
            others
                .iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, what)| format!("{count} {what}")),
        );
        let label = match kind {
            _ if outcome.interrupted => "Interrupted",
            Kind::Apply => "Applied",
            _ => "Plan",
        };
        text + &bold(format!("{label}: {}.", parts.join(", ")))
    }
}
