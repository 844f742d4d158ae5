//! The output of `enlist templates` and `enlist init`.

use std::path::Path;

use serde_json::{Value, json};

use super::output::{self, inert};
use super::{Format, counted};
use crate::modules::{Diff, NewLines};
use crate::playbook::template::{Parameter, Signature};
use crate::playbook::{Library, PlaybookFile, TemplateFolder};
use crate::project::{Fetched, Pin, PinChange, Tree, Update, shown};
use crate::render::jinja::to_text;
use crate::review::diff::ShownDiff;
use crate::review::{ShownError, VERSION};
use crate::source::{InputError, yaml};

/// A template as `use` would find it.
pub struct Listed<'a> {
    name: &'a str,
    location: &'a TemplateFolder,
    shadowed: Vec<&'a TemplateFolder>,
    /// A broken template is still listed.
    read: Result<(PlaybookFile, Signature), InputError>,
}

impl<'a> Listed<'a> {
    pub fn of(library: &'a Library, text: &'a str) -> Result<Self, InputError> {
        let (name, location, shadowed) = library.look_up(text)?;
        let read = location.open(name).and_then(|file| {
            let signature = Signature::read(&yaml::parse(&file.source)?)?;
            Ok((file, signature))
        });
        Ok(Self { name, location, shadowed, read })
    }

    pub fn print(&self, format: Format, with_text: bool) -> Result<(), InputError> {
        let (file, signature) = self.read.as_ref().map_err(Clone::clone)?;
        let mut lines = vec![format!("{}: {}", self.name, signature.description)];
        lines.push(format!("from {}", self.place(self.location)));
        lines.extend(
            self.shadowed.iter().map(|location| format!("overrides {}", self.place(location))),
        );
        for parameter in &signature.parameters {
            lines.push(format!("\n  {}: {}", parameter.name, parameter.type_name()));
            lines.extend(details(parameter).map(|line| format!("    {line}")));
        }
        if with_text {
            lines.push(format!("\n{}", file.source.text().replace("\r\n", "\n").trim_end()));
        }
        let mut document = self.to_json();
        document["params"] = signature.parameters.iter().map(parameter_json).collect();
        document["text"] = file.source.text().into();
        print(&lines, json!({ "template": document }), format);
        Ok(())
    }

    fn place(&self, location: &TemplateFolder) -> String {
        match (&location.pin, &location.folder) {
            (Some(pin), _) => format!("{} ({})", location.source, describe(pin)),
            (None, Some(folder)) => {
                format!("{} ({})", location.source, shown(&folder.join(self.name)))
            }
            (None, None) => location.source.clone(),
        }
    }

    fn to_json(&self) -> Value {
        let place = |location: &TemplateFolder| {
            let path = location.folder.as_ref().map(|it| it.join(self.name).display().to_string());
            json!({ "source": location.source, "path": path, "pin": location.pin })
        };
        json!({
            "name": self.name,
            "description": self.read.as_ref().ok().map(|(_, signature)| &signature.description),
            "from": place(self.location),
            "shadows": self.shadowed.iter().copied().map(place).collect::<Vec<_>>(),
            "error": self.read.as_ref().err().map(ShownError::of),
        })
    }
}

fn details(parameter: &Parameter) -> impl Iterator<Item = String> {
    let choices: Vec<_> = parameter.choices.iter().map(Value::to_string).collect();
    let default = match &parameter.default {
        None => "required".to_owned(),
        Some(default) if default.is_null() => "optional".to_owned(),
        Some(default) if default.as_text() == Some("") => "default: empty".to_owned(),
        Some(default) => format!("default: {}", one_line(&to_text(&default.to_value()))),
    };
    let default = parameter.setting.map_or(default, |setting| {
        format!("default: the variable `{}`, or else {}", setting.name, setting.default_text())
    });
    let choices = (!choices.is_empty()).then(|| format!("one of {}", choices.join(", ")));
    let description = Some(one_line(&parameter.description)).filter(|text| !text.is_empty());
    description.into_iter().chain(choices).chain([default])
}

fn parameter_json(parameter: &Parameter) -> Value {
    json!({
        "name": parameter.name,
        "type": parameter.type_name(),
        "required": parameter.default.is_none(),
        "default": parameter.default.as_ref().map(|default| default.to_value()),
        "setting": parameter.setting.map(|setting| setting.name),
        "choices": parameter.choices,
        "description": parameter.description,
    })
}

pub fn print_list(all: &[Listed<'_>], format: Format) {
    let row = |it: &Listed<'_>| {
        let shadowed: Vec<_> =
            it.shadowed.iter().map(|location| location.source.as_str()).collect();
        let over = if shadowed.is_empty() { "" } else { ", overrides " };
        let about = match &it.read {
            Ok((_, signature)) => one_line(&signature.description),
            Err(error) => format!("cannot be used: {error}"),
        };
        [
            it.name.to_owned(),
            format!("{}{over}{}", it.location.source, shadowed.join(" and ")),
            about,
        ]
    };
    let heading = ["TEMPLATE", "FROM", "DESCRIPTION"].map(str::to_owned);
    let rows: Vec<_> = std::iter::once(heading).chain(all.iter().map(row)).collect();
    let [names, places] =
        [0, 1].map(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let lines =
        rows.iter().map(|[name, from, about]| format!("{name:names$}  {from:places$}  {about}"));
    let templates: Vec<_> = all.iter().map(Listed::to_json).collect();
    print(&lines.collect::<Vec<_>>(), json!({ "templates": templates }), format);
}

pub fn print_written(folder: &Path, files: &Tree, then: &str, format: Format) {
    let paths: Vec<_> = files.0.keys().map(|name| shown(&folder.join(name))).collect();
    let lines = paths.iter().map(|path| format!("Wrote {path}")).chain([then.to_owned()]);
    print(&lines.collect::<Vec<_>>(), json!({ "written": paths }), format);
}

pub fn print_fetched(all: &[Fetched], format: Format) {
    let line = |it: &Fetched| {
        let verb = if it.is_new { "fetched" } else { "already has" };
        format!("{}: {verb} {}", it.name, describe(&it.pin))
    };
    let mut lines: Vec<_> = all.iter().map(line).collect();
    if all.is_empty() {
        lines.push("enlist.toml has no git sources.".into());
    }
    let source = |it: &Fetched| json!({ "name": it.name, "pin": it.pin, "fetched": it.is_new });
    print(&lines, json!({ "sources": all.iter().map(source).collect::<Vec<_>>() }), format);
}

/// `with_moves` is false when the operator has just read them.
pub fn print_update(update: &Update, is_applied: bool, with_moves: bool, format: Format) {
    let mut lines: Vec<_> =
        update.moves.iter().filter(|_| with_moves).flat_map(move_lines).collect();
    let sources = counted(update.moves.len(), "source");
    match (update.moves.is_empty(), is_applied) {
        (true, _) => lines.push("enlist.lock is up to date.".into()),
        (false, true) => lines.push(format!("Updated {sources} in enlist.lock.")),
        (false, false) if with_moves => lines.push(format!("{sources} would be updated.")),
        (false, false) => {}
    }
    let commits = |all: &[(String, String)]| -> Value {
        all.iter().map(|(id, subject)| json!({ "commit": id, "subject": subject })).collect()
    };
    let moves = update.moves.iter().map(|it| {
        json!({
            "name": it.name,
            "from": it.from,
            "to": it.to,
            "gained": commits(&it.gained),
            "lost": commits(&it.lost),
            "warnings": it.warnings,
            "diffs": diffs(it).map(|change| ShownDiff::of(&change)).collect::<Vec<_>>(),
        })
    });
    let mode = if is_applied { "apply" } else { "plan" };
    print(&lines, json!({ "mode": mode, "moves": moves.collect::<Vec<_>>() }), format);
}

/// It must not mix into a JSON document.
pub fn print_moves_for_question(update: &Update, format: Format) {
    let write = if format == Format::Text { output::stdout } else { output::stderr };
    write(&joined(&update.moves.iter().flat_map(move_lines).collect::<Vec<_>>()));
}

fn move_lines(step: &PinChange) -> Vec<String> {
    let side = |pin: &Option<Pin>| pin.as_ref().map_or("nothing".into(), describe);
    let mut lines = vec![
        step.name.clone(),
        format!("  from {}", side(&step.from)),
        format!("  to   {}", side(&step.to)),
    ];
    lines.extend(step.warnings.iter().map(|warning| format!("  warning: {warning}")));
    for (verb, commits) in [("gains", &step.gained), ("loses", &step.lost)] {
        lines.extend(commits.iter().map(|(id, subject)| format!("  {verb} {id:.12} {subject}")));
    }
    lines.extend(
        diffs(step)
            .flat_map(|it| ShownDiff::of(&it).lines_for_terminal())
            .map(|(_, line)| format!("    {line}")),
    );
    lines
}

fn diffs(step: &PinChange) -> impl Iterator<Item = Diff> {
    step.changes().map(|(name, sides)| {
        let subject = format!("{}/{name}", step.name);
        let [before, after] = sides.map(|side| side.map(std::str::from_utf8).transpose());
        match (before, after) {
            (Ok(before), Ok(after)) => Diff::Text {
                subject,
                before: before.map(Into::into),
                after: after.map(Into::into),
                new_lines: NewLines::Project,
            },
            _ => Diff::Hidden { subject, why: "it is not text" },
        }
    })
}

fn describe(Pin { remote, commit, .. }: &Pin) -> String {
    let folder = if remote.folder.as_str().is_empty() {
        String::new()
    } else {
        format!(", in {}/", remote.folder)
    };
    format!("{} of {}{folder}, commit {commit:.12}", remote.rev, remote.git)
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn joined(lines: &[String]) -> String {
    inert(&lines.iter().map(|line| format!("{line}\n")).collect::<String>())
}

/// No host takes part, so `stats` is empty.
fn print(lines: &[String], fields: Value, format: Format) {
    if format != Format::Json {
        return output::stdout(&joined(lines));
    }
    let mut document = json!({ "version": VERSION, "stats": {} });
    for (key, value) in fields.as_object().into_iter().flatten() {
        document[key] = value.clone();
    }
    output::json(&document);
}
