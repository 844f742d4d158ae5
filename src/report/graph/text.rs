//! Writes the graph as a list. A step follows the one above it unless a note says otherwise.

use console::Style;

use super::diagram::{in_batches, numbered};
use crate::report::text::line;
use crate::report::words::{counted, some_of};
use crate::review::{EdgeType, Outline, OutlineEdge, StepType};

pub fn render(outline: &Outline, colour: bool) -> String {
    let line = |indent, style, text: &str| line(colour, indent, style, text);
    let plays = outline.plays();
    let (mut text, mut template) = (String::new(), None);
    for (at, step) in outline.steps.iter().enumerate() {
        if step.template.as_ref() != std::mem::replace(&mut template, step.template.as_ref()) {
            text.extend(template.map(|name| line(2, Style::new().bold(), name)));
        }
        let indent = if template.is_some() { 4 } else { 2 };
        text += &match step.kind {
            StepType::Play => {
                let mut title = format!("{} ({})", step.name, some_of(&step.hosts, 8));
                title.extend(in_batches(step).map(|batches| format!(", {batches}")));
                "\n".repeat(at.min(1)) + &line(0, Style::new().bold().underlined(), &title)
            }
            StepType::Task => line(indent, Style::new(), &numbered(step)),
            StepType::Handler => line(indent, Style::new(), &format!("Handler: {}", step.name)),
        };
        let indent = if step.kind == StepType::Play { 2 } else { indent + 2 };
        for OutlineEdge { step: from, kind } in &step.after {
            let Some(earlier) = outline.steps.get(*from) else { continue };
            let (name, play) = (numbered(earlier), &outline.steps[plays[*from]]);
            let (style, note) = match kind {
                EdgeType::Follows if from + 1 == at && step.after.len() == 1 => continue,
                EdgeType::Follows if earlier.kind == StepType::Play => {
                    (Style::new().cyan(), "← from the start of the play".to_owned())
                }
                EdgeType::Follows => (Style::new().cyan(), format!("← after {name}")),
                EdgeType::Notify => (Style::new().dim(), format!("← notified by {name}")),
                EdgeType::AfterPlay => {
                    (Style::new().cyan(), format!("⇐ after {name}, on all hosts"))
                }
                EdgeType::Needs => {
                    let hosts = some_of(&play.hosts, 3);
                    (Style::new().yellow().bold(), format!("⇐ needs {name}, on {hosts}"))
                }
            };
            text += &line(indent, style, &note);
        }
    }
    let count = |kind| outline.steps.iter().filter(|step| step.kind == kind).count();
    let counts =
        [(StepType::Play, "play"), (StepType::Task, "task"), (StepType::Handler, "handler")];
    let counts = counts.map(|(kind, noun)| counted(count(kind), noun)).join(", ");
    text + "\n" + &line(0, Style::new().bold(), &format!("{counts}."))
}
