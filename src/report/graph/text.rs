//! The graph as a list. A step follows the one above it unless a note says otherwise.

use console::Style;

use super::cards::{in_batches, numbered};
use crate::report::text::line;
use crate::report::words::{counted, some_of};
use crate::review::{Link, Outline, Role, Wait};

pub fn render(outline: &Outline, colour: bool) -> String {
    let line = |indent, style, text: &str| line(colour, indent, style, text);
    let plays = outline.plays();
    let (mut text, mut template) = (String::new(), None);
    for (at, stop) in outline.steps.iter().enumerate() {
        if stop.template.as_ref() != std::mem::replace(&mut template, stop.template.as_ref()) {
            text.extend(template.map(|name| line(2, Style::new().bold(), name)));
        }
        let indent = if template.is_some() { 4 } else { 2 };
        text += &match stop.kind {
            Role::Play => {
                let mut title = format!("{} ({})", stop.name, some_of(&stop.hosts, 8));
                title.extend(in_batches(stop).map(|batches| format!(", {batches}")));
                "\n".repeat(at.min(1)) + &line(0, Style::new().bold().underlined(), &title)
            }
            Role::Task => line(indent, Style::new(), &numbered(stop)),
            Role::Handler => line(indent, Style::new(), &format!("Handler: {}", stop.name)),
        };
        let indent = if stop.kind == Role::Play { 2 } else { indent + 2 };
        for Link { step, kind } in &stop.after {
            let Some(earlier) = outline.steps.get(*step) else { continue };
            let (name, play) = (numbered(earlier), &outline.steps[plays[*step]]);
            let (style, note) = match kind {
                Wait::Follows if step + 1 == at && stop.after.len() == 1 => continue,
                Wait::Follows if earlier.kind == Role::Play => {
                    (Style::new().cyan(), "← from the start of the play".to_owned())
                }
                Wait::Follows => (Style::new().cyan(), format!("← after {name}")),
                Wait::Notify => (Style::new().dim(), format!("← notified by {name}")),
                Wait::AfterPlay => (Style::new().cyan(), format!("⇐ after {name}, on all hosts")),
                Wait::Needs => {
                    let hosts = some_of(&play.hosts, 3);
                    (Style::new().yellow().bold(), format!("⇐ needs {name}, on {hosts}"))
                }
            };
            text += &line(indent, style, &note);
        }
    }
    let count = |kind| outline.steps.iter().filter(|stop| stop.kind == kind).count();
    let counts = [(Role::Play, "play"), (Role::Task, "task"), (Role::Handler, "handler")];
    let counts = counts.map(|(kind, noun)| counted(count(kind), noun)).join(", ");
    text + "\n" + &line(0, Style::new().bold(), &format!("{counts}."))
}
