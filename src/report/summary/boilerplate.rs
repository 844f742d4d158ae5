//! The lines of a new file that a shipped template always writes, whatever the inventory says.

use serde_json::Value;

use crate::playbook::Library;
use crate::review::Task;
use crate::source::{Source, yaml};

/// The fixed part of each text that the template can write.
pub struct Boilerplate(Vec<Fixed>);

#[derive(Default)]
struct Fixed {
    /// The lines with no Jinja in them or around them.
    lines: Vec<String>,
    /// The other comments, each up to its first Jinja.
    comments: Vec<String>,
}

impl Boilerplate {
    pub fn of(task: &Task) -> Self {
        let files = task.shipped_template().into_iter().flat_map(Library::shipped_files);
        let mut texts = Vec::new();
        for (name, text) in files {
            if !name.ends_with(".yml") {
                texts.push(text.to_owned());
            } else if let Ok(tasks) = yaml::parse(&Source::new(name, text)) {
                collect_contents(&tasks.to_value(), &mut texts);
            }
        }
        Self(texts.iter().map(|text| Fixed::of(text)).collect())
    }

    /// The other lines of a file, without the blank ones.
    ///
    /// Only a file with all the fixed lines of one text loses them, so a user's own file that
    /// shares a line with a template keeps it.
    pub fn remove_from<'a>(&self, file: &[&'a str]) -> Vec<&'a str> {
        let is_in_file = |fixed: &&Fixed| fixed.lines.iter().all(|line| file.contains(&&**line));
        let fixed = self.0.iter().filter(is_in_file).max_by_key(|fixed| fixed.lines.len());
        let is_shown =
            |line: &&str| !line.trim().is_empty() && !fixed.is_some_and(|it| it.has(line));
        file.iter().copied().filter(is_shown).collect()
    }
}

impl Fixed {
    fn of(text: &str) -> Self {
        let (mut fixed, mut depth) = (Self::default(), 0_usize);
        for line in text.lines() {
            match ["{{", "{%", "{#"].iter().filter_map(|mark| line.find(mark)).min() {
                None if depth == 0 && !line.trim().is_empty() => fixed.lines.push(line.into()),
                // A comment changes nothing, so a condition around it does not matter.
                None if line.starts_with("# ") => fixed.comments.push(line.into()),
                Some(at @ 3..) if line.starts_with("# ") => fixed.comments.push(line[..at].into()),
                _ => {}
            }
            for statement in line.split("{%").skip(1) {
                match statement.trim_start_matches(['-', '+']).split_whitespace().next() {
                    Some("if" | "for") => depth += 1,
                    Some("endif" | "endfor") => depth = depth.saturating_sub(1),
                    _ => {}
                }
            }
        }
        fixed
    }

    fn has(&self, line: &str) -> bool {
        self.lines.iter().any(|fixed| fixed == line)
            || self.comments.iter().any(|start| line.starts_with(start))
    }
}

/// Finds the `content` of each `copy`.
fn collect_contents(value: &Value, texts: &mut Vec<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect_contents(item, texts)),
        Value::Object(map) => {
            texts.extend(map.get("content").and_then(Value::as_str).map(str::to_owned));
            map.values().for_each(|item| collect_contents(item, texts));
        }
        _ => {}
    }
}
