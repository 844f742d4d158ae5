//! The top of the page: what the run touches, its alerts, its failures and its warnings.

use indexmap::IndexSet;

use super::alerts::Alerts;
use super::names::hosts;
use super::{link, title};
use crate::report::batches::{self, Listing};
use crate::report::output::escaped;
use crate::report::words::{PRIVATE_INPUTS, counted, private_input};
use crate::review::{Document, Reach, Touch};

const MAX_FAILURES_LISTED: usize = 20;

pub fn render(document: &Document, alerts: &Alerts<'_>) -> String {
    let warning =
        |it: &String| format!("<li><b class=\"tag\">warning</b><span>{}</span></li>", escaped(it));
    let warnings: String = document.warnings.iter().map(warning).collect();
    let reach = document.reach.as_ref().map(|it| reach(document, it, alerts)).unwrap_or_default();
    let batches: String = batches::of(document, true).iter().map(batches).collect();
    let input = |it| format!("<li><span>{}</span></li>", escaped(&private_input(it)));
    let inputs: String = document.private_inputs.iter().map(input).collect();
    failures(document)
        + &reach
        + &notice("unknown", PRIVATE_INPUTS, &inputs)
        + &batches
        + &notice("changed", "Warnings", &warnings)
}

fn notice(class: &str, title: &str, items: &str) -> String {
    if items.is_empty() {
        return String::new();
    }
    format!(r#"<section class="notice {class}"><h2>{title}</h2><ul>{items}</ul></section>"#)
}

fn batches(Listing { play, count, listed, .. }: &Listing<'_>) -> String {
    let rows = listed
        .iter()
        .map(|(number, names)| format!(r#"<li><b class="tag">{number}</b>{}</li>"#, hosts(*names)));
    notice("unknown", &format!("{} goes in {count}", escaped(play)), &rows.collect::<String>())
}

fn reach(document: &Document, reach: &Reach, alerts: &Alerts<'_>) -> String {
    let task_link = |task: &str, hosts: &IndexSet<String>| match alerts.results(task, hosts).next()
    {
        Some((at, host)) => link(at, host, &title(&document.tasks[at])),
        None => escaped(task),
    };
    let tile = |title: &str, count: usize, noun: &str, body: String| {
        let count = if count == 0 { "untouched".to_owned() } else { counted(count, noun) };
        format!(
            r#"<div class="panel"><h2>{title}</h2><strong>{count}</strong><div>{body}</div></div>"#
        )
    };
    let of_hosts = |title, names: &[String]| tile(title, names.len(), "host", hosts(names));
    let of_tasks = |title, touches: &[Touch]| {
        let each = |it: &Touch| {
            format!("<p>{} for {}</p>", task_link(&it.task, &it.hosts), hosts(&it.hosts))
        };
        tile(title, touches.len(), "task", touches.iter().map(each).collect())
    };
    let mut tiles = of_hosts("New nodes", &reach.new_nodes)
        + &of_hosts("Existing hosts", &reach.existing_hosts)
        + &of_tasks("The cluster", &reach.cluster);
    if !reach.controller.is_empty() {
        tiles += &of_tasks("The controller", &reach.controller);
    }
    let alerts = reach.alerts.iter().map(|alert| {
        let class = if alert.concern.is_some() { "" } else { " unknown" };
        let (what, task) = (escaped(&alert.what), task_link(&alert.task, &alert.hosts));
        let (label, hosts) = (alert.label(), hosts(&alert.hosts));
        format!(r#"<li><b class="tag{class}">{label}</b><span>on {hosts}, in {task}<code>{what}</code></span></li>"#)
    });
    let heading = format!("{} on existing hosts", counted(reach.alerts.len(), "alert"));
    format!(r#"<section class="reach" aria-label="What it touches">{tiles}</section>"#)
        + &format!(
            r#"<div id="alerts">{}</div>"#,
            notice("failed", &heading, &alerts.collect::<String>())
        )
}

fn failures(document: &Document) -> String {
    let mut items = document.tasks.iter().enumerate().filter_map(|(at, task)| {
        let failed = task.hosts.iter().filter(|(_, result)| result.status.stops_the_host());
        let names: Vec<&String> = failed.map(|(host, _)| host).collect();
        let link = link(at, names.first()?, &title(task));
        Some(format!("<li><span>{link} on {}</span></li>", hosts(names)))
    });
    let mut listed: String = items.by_ref().take(MAX_FAILURES_LISTED).collect();
    if let more @ 1.. = items.count() {
        listed += &format!("<li>and {more} more, below</li>");
    }
    notice("failed", "Failed or held back", &listed)
}
