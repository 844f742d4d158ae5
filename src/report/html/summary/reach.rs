//! What the run touches, and its alerts about existing hosts.

use indexmap::IndexSet;

use super::notice;
use crate::report::html::alerts::Alerts;
use crate::report::html::link;
use crate::report::html::names::hosts;
use crate::report::output::escaped;
use crate::report::words::{counted, some_of};
use crate::review::{Document, Reach, Touch};

const MAX_LOGINS_LISTED: usize = 8;

pub fn render(document: &Document, reach: &Reach, alerts: &Alerts<'_>) -> String {
    let task_link =
        |title: &str, hosts: &IndexSet<String>| match alerts.results(title, hosts).next() {
            Some((at, host)) => link(at, host, &document.tasks[at].label()),
            None => escaped(title),
        };
    let of_hosts = |title, names: &[String]| {
        let logins = names.iter().filter_map(|name| reach.logins.get(name));
        let logins = match some_of(logins, MAX_LOGINS_LISTED) {
            none if none.is_empty() => none,
            logins => format!("<p>Logins: {}</p>", escaped(&logins)),
        };
        tile(title, names.len(), "host", &(hosts(names) + &logins))
    };
    let of_tasks = |title, touches: &[Touch]| {
        let each = |it: &Touch| {
            format!("<p>{} for {}</p>", task_link(&it.task, &it.hosts), hosts(&it.hosts))
        };
        tile(title, touches.len(), "task", &touches.iter().map(each).collect::<String>())
    };
    let mut tiles = of_hosts("New nodes", &reach.new_nodes)
        + &of_hosts("Existing hosts", &reach.existing_hosts)
        + &of_tasks("The cluster", &reach.cluster);
    if !reach.controller.is_empty() {
        tiles += &of_tasks("The controller", &reach.controller);
    }
    let items = reach.alerts.iter().map(|alert| {
        let class = if alert.concern.is_some() { "" } else { " unknown" };
        format!(
            r#"<li><b class="tag{class}">{}</b><span>on {}, in {}<samp>{}</samp></span></li>"#,
            alert.label(),
            hosts(&alert.hosts),
            task_link(&alert.task, &alert.hosts),
            escaped(&alert.what),
        )
    });
    let title = format!("{} on existing hosts", counted(reach.alerts.len(), "alert"));
    format!(r#"<section class="reach" aria-label="What the run touches">{tiles}</section>"#)
        + &notice("alerts failed", &title, &items.collect::<String>())
}

fn tile(title: &str, count: usize, noun: &str, body: &str) -> String {
    let count = if count == 0 { "untouched".to_owned() } else { counted(count, noun) };
    format!(r#"<div class="panel"><h2>{title}</h2><strong>{count}</strong><div>{body}</div></div>"#)
}
