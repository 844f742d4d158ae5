//! The reference page of the settings.

use std::fmt::Write;

use crate::inventory::synonyms;
use crate::settings::{Rule, SECTIONS, Setting, VARIABLE};
use crate::types::Type;

/// The text of `docs/reference/variables.md`.
pub fn variables_page() -> String {
    let mut page = format!(
        "# Variables\n\n\
         These are all the inventory variables that enlist and its shipped templates read.\n\
         `make reference` writes this page from `src/settings/declared.rs`.\n\n\
         - Each is optional, and may be set for a host, for a group or with `-e`. A value may hold Jinja.\n\
         - A scale-up refuses an invalid value before it contacts any host.\n\
         - A boolean or a number may be written as text, such as `yes` or `\"300\"`, and a list as text with commas.\n\
         - A null stands for the default.\n\
         - Your own playbooks and templates can read any but the connection's as `{VARIABLE}.NAME`,\n  \
         which has the type and the default shown here.\n\
         - kubespray's and openshift-ansible's names count only in an inventory of that tool, and\n  \
         only if ours is not set.\n"
    );
    for section in SECTIONS {
        _ = write!(page, "\n## {}\n\n", section.title);
        if !section.about.is_empty() {
            _ = write!(page, "{}\n\n", section.about);
        }
        page += "| Variable | Type | Default | Meaning |\n|---|---|---|---|\n";
        for it in section.settings {
            let (name, kind, default) = (it.name, type_text(it), it.default_text());
            _ = writeln!(page, "| `{name}` | {kind} | {default} | {} |", meaning(it));
        }
        for setting in section.settings.iter().filter(|it| !it.keys.is_empty()) {
            _ = write!(page, "\n| Key in `{}` | Meaning |\n|---|---|\n", setting.name);
            for (key, about) in setting.keys {
                _ = writeln!(page, "| `{key}` | {about} |");
            }
        }
    }
    page
}

fn type_text(setting: &Setting) -> String {
    match setting.kind {
        Type::Choice(choices) => code(choices.iter().copied().filter(|it| !it.is_empty())),
        kind if setting.or_list => format!("{} or list", kind.name()),
        kind => kind.name().into(),
    }
}

/// With the keys that its rule allows, and its other names.
pub(super) fn meaning(setting: &Setting) -> String {
    let mut text = setting.about.to_owned();
    if let Some(Rule::EachItem([Rule::Map { required, optional }])) = setting.rule {
        let [required, optional] =
            [required, optional].map(|keys| code(keys.iter().map(|it| it.0)));
        _ = write!(text, " Each has {required}, and may have {optional}.");
    }
    if let Some(value) = setting.null_is {
        let value = if value.is_empty() { "empty" } else { value };
        _ = write!(text, " A null counts as {value}.");
    }
    let spellings = code(setting.spellings.iter().copied().filter(|it| *it != setting.name));
    if !spellings.is_empty() {
        _ = write!(text, " Also {spellings}.");
    }
    for synonym in synonyms().filter(|it| it.ours == setting.name) {
        _ = write!(text, " In {}: {}.", synonym.tool, code(synonym.theirs.iter().copied()));
    }
    text
}

fn code<'a>(words: impl Iterator<Item = &'a str>) -> String {
    words.map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", ")
}
