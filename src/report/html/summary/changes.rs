//! The changes by template, as the terminal lists them. Each line links to its whole result.

use crate::report::html::link;
use crate::report::html::tasks::rows;
use crate::report::output::escaped;
use crate::report::summary::{Entry, Group, Play};
use crate::report::words::{class_of, counted, some_of};

/// The list of tasks below has everything, so the summary can stop when it is no longer short.
const MAX_ENTRIES: usize = 120;
const MAX_DETAILS: usize = 16;
const MAX_HOSTS_NAMED: usize = 4;

pub fn render(plays: &[Play<'_>]) -> String {
    let (mut html, mut listed) = (String::new(), 0);
    for play in plays {
        let mut groups = String::new();
        for it in &play.groups {
            let room = MAX_ENTRIES.saturating_sub(listed);
            if room > 0 {
                groups += &group(it, play.hosts.len(), room);
            }
            listed += it.entries.len();
        }
        if !groups.is_empty() {
            let (name, hosts) = (escaped(play.name), names(&play.hosts));
            html += &format!("<h3>{name} {hosts}</h3>{groups}");
        }
    }
    if let more @ 1.. = listed.saturating_sub(MAX_ENTRIES) {
        html += &format!(r##"<p><a href="#tasks">and {more} more, in the list of tasks</a></p>"##);
    }
    if html.is_empty() {
        return html;
    }
    format!(r#"<section id="changes"><h2>Summary</h2><div class="panel">{html}</div></section>"#)
}

fn names(hosts: &[&str]) -> String {
    format!("<small>{}</small>", escaped(&some_of(hosts, MAX_HOSTS_NAMED)))
}

/// Names the hosts only where they are fewer than those of the heading above.
fn names_if_fewer(hosts: &[&str], hosts_above: usize) -> String {
    if hosts.len() < hosts_above { format!(" {}", names(hosts)) } else { String::new() }
}

fn group(group: &Group<'_>, hosts_in_play: usize, max_entries: usize) -> String {
    let hosts = group.hosts();
    let entries: String =
        group.entries.iter().take(max_entries).map(|it| entry(it, hosts.len())).collect();
    let (title, hosts) = (escaped(group.title), names_if_fewer(&hosts, hosts_in_play));
    format!(r#"<div class="group"><h4>{title}{hosts}</h4><ul>{entries}</ul></div>"#)
}

fn entry(
    Entry { task, status, hosts, text, details }: &Entry<'_>,
    hosts_in_group: usize,
) -> String {
    let (shown, rest) = details.split_at(details.len().min(MAX_DETAILS));
    let mut details = rows(shown);
    if !rest.is_empty() {
        details += &format!("<span class=aside>… and {}</span>", counted(rest.len(), "more line"));
    }
    if !details.is_empty() {
        details = format!("<pre>{details}</pre>");
    }
    format!(
        r#"<li class="{}">{}{}{details}</li>"#,
        class_of(*status),
        link(*task, hosts.first().unwrap_or(&""), text),
        names_if_fewer(hosts, hosts_in_group),
    )
}
