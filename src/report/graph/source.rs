//! The graph in the languages of other programs that draw: Graphviz's DOT and Mermaid.

use super::cards::{Card, Picture, caption};
use crate::report::output::escaped;
use crate::review::{Role, Wait};

const NEEDS: &str = "#c2410c";

pub fn dot(picture: &Picture<'_>) -> String {
    let mut text = String::from(
        "digraph enlist {\n  node [shape=box, style=\"rounded,filled\", fillcolor=white, \
         fontname=Helvetica, fontsize=11]\n  edge [fontname=Helvetica, fontsize=10]\n",
    );
    // In a label of this kind Graphviz still reads a backslash, as in `\N`.
    let quote = |line: &str| escaped(line).replace('\\', "\\\\");
    for (play, cards) in picture.by_play() {
        text += &format!(
            "  subgraph cluster_{play} {{\n    style=\"rounded,filled\"; color=\"#f1f3f6\"\n"
        );
        for (at, card) in cards {
            let label = label(card, quote, "<br align=\"left\"/>");
            let style = match card.first.kind {
                Role::Play => ", fillcolor=\"#dbe5fb\"",
                Role::Handler => ", style=\"rounded,filled,dashed\"",
                Role::Task => "",
            };
            text += &format!("    n{at} [label=<{label}<br align=\"left\"/>>{style}]\n");
        }
        text += "  }\n";
    }
    for ((from, to), wait) in &picture.arrows {
        let style = match wait {
            Wait::Follows => String::new(),
            Wait::Notify => ", style=dashed".to_owned(),
            Wait::AfterPlay => ", penwidth=2".to_owned(),
            Wait::Needs => format!(", penwidth=2.5, color=\"{NEEDS}\", fontcolor=\"{NEEDS}\""),
        };
        text += &format!("  n{from} -> n{to} [label=\" {}\"{style}]\n", caption(*wait));
    }
    text + "}\n"
}

pub fn mermaid(picture: &Picture<'_>) -> String {
    // Mermaid gives a meaning to most punctuation, even between quotes.
    let quote = |line: &str| {
        let is_plain = |c: char| c.is_alphanumeric() || " .,-/()…".contains(c);
        let each =
            line.chars().map(|c| if is_plain(c) { c.into() } else { format!("#{};", c as u32) });
        each.collect::<String>()
    };
    let mut text = String::from("flowchart TB\n");
    for (play, cards) in picture.by_play() {
        text += &format!("  subgraph play{play} [\" \"]\n");
        for (at, card) in cards {
            let class = match card.first.kind {
                Role::Play => "play",
                Role::Handler => "handler",
                Role::Task => "task",
            };
            text += &format!("    n{at}[\"{} \"]:::{class}\n", label(card, quote, "<br>"));
        }
        text += "  end\n";
    }
    for (at, ((from, to), wait)) in picture.arrows.iter().enumerate() {
        text += &match (wait, caption(*wait)) {
            (Wait::Follows, _) => format!("  n{from} --> n{to}\n"),
            (Wait::Notify, caption) => format!("  n{from} -.->|{caption}| n{to}\n"),
            (_, caption) => format!("  n{from} ==>|{caption}| n{to}\n"),
        };
        if *wait == Wait::Needs {
            text += &format!("  linkStyle {at} stroke:{NEEDS}\n");
        }
    }
    text + "  classDef task text-align:left\n  classDef play stroke-width:3px\n  \
            classDef handler stroke-dasharray:4\n"
}

fn label(card: &Card<'_>, quote: impl Fn(&str) -> String, line_break: &str) -> String {
    let title = card.title().map(|title| format!("<b>{} </b>", quote(&title)));
    let lines: Vec<_> = title.into_iter().chain(card.lines().iter().map(|it| quote(it))).collect();
    lines.join(line_break)
}
