//! Writes the graph as source text for Graphviz (DOT) and Mermaid.

use super::diagram::{Diagram, TaskBox, caption};
use crate::report::output::escaped;
use crate::review::{EdgeType, StepType};

const NEEDS_COLOUR: &str = "#c2410c";

pub fn dot(diagram: &Diagram<'_>) -> String {
    let mut text = String::from(
        "digraph enlist {\n  node [shape=box, style=\"rounded,filled\", fillcolor=white, \
         fontname=Helvetica, fontsize=11]\n  edge [fontname=Helvetica, fontsize=10]\n",
    );
    // Graphviz expands escapes such as `\N` even in an HTML label.
    let quote = |line: &str| escaped(line).replace('\\', "\\\\");
    for (play, boxes) in diagram.by_play() {
        text += &format!(
            "  subgraph cluster_{play} {{\n    style=\"rounded,filled\"; color=\"#f1f3f6\"\n"
        );
        for (at, task_box) in boxes {
            let label = label(task_box, quote, "<br align=\"left\"/>");
            let style = match task_box.first.kind {
                StepType::Play => ", fillcolor=\"#dbe5fb\"",
                StepType::Handler => ", style=\"rounded,filled,dashed\"",
                StepType::Task => "",
            };
            text += &format!("    n{at} [label=<{label}<br align=\"left\"/>>{style}]\n");
        }
        text += "  }\n";
    }
    for ((from, to), wait) in &diagram.arrows {
        let style = match wait {
            EdgeType::Follows => String::new(),
            EdgeType::Notify => ", style=dashed".to_owned(),
            EdgeType::AfterPlay => ", penwidth=2".to_owned(),
            EdgeType::Needs => {
                format!(", penwidth=2.5, color=\"{NEEDS_COLOUR}\", fontcolor=\"{NEEDS_COLOUR}\"")
            }
        };
        text += &format!("  n{from} -> n{to} [label=\" {}\"{style}]\n", caption(*wait));
    }
    text + "}\n"
}

pub fn mermaid(diagram: &Diagram<'_>) -> String {
    // Mermaid gives a meaning to most punctuation, even between quotes.
    let quote = |line: &str| {
        let is_plain = |c: char| c.is_alphanumeric() || " .,-/()…".contains(c);
        let each =
            line.chars().map(|c| if is_plain(c) { c.into() } else { format!("#{};", c as u32) });
        each.collect::<String>()
    };
    let mut text = String::from("flowchart TB\n");
    for (play, boxes) in diagram.by_play() {
        text += &format!("  subgraph play{play} [\" \"]\n");
        for (at, task_box) in boxes {
            let class = match task_box.first.kind {
                StepType::Play => "play",
                StepType::Handler => "handler",
                StepType::Task => "task",
            };
            text += &format!("    n{at}[\"{} \"]:::{class}\n", label(task_box, quote, "<br>"));
        }
        text += "  end\n";
    }
    for (at, ((from, to), wait)) in diagram.arrows.iter().enumerate() {
        text += &match (wait, caption(*wait)) {
            (EdgeType::Follows, _) => format!("  n{from} --> n{to}\n"),
            (EdgeType::Notify, caption) => format!("  n{from} -.->|{caption}| n{to}\n"),
            (_, caption) => format!("  n{from} ==>|{caption}| n{to}\n"),
        };
        if *wait == EdgeType::Needs {
            text += &format!("  linkStyle {at} stroke:{NEEDS_COLOUR}\n");
        }
    }
    text + "  classDef task text-align:left\n  classDef play stroke-width:3px\n  \
            classDef handler stroke-dasharray:4\n"
}

fn label(task_box: &TaskBox<'_>, quote: impl Fn(&str) -> String, line_break: &str) -> String {
    let title = task_box.title().map(|title| format!("<b>{} </b>", quote(&title)));
    let lines: Vec<_> =
        title.into_iter().chain(task_box.lines().iter().map(|it| quote(it))).collect();
    lines.join(line_break)
}
