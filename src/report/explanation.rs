//! The output of `enlist inventory --explain`.

use serde_json::{Value, json};

use super::Format;
use super::output::{self, inert};
use crate::inventory::{HostId, Inventory, listed};
use crate::review::VERSION;
use crate::secrets::hide_passwords_in;
use crate::source::{Entry, NodeKind};

struct Row<'a> {
    entry: &'a Entry,
    owner: String,
    wins: bool,
}

pub fn print(inventory: &Inventory, host: HostId, variable: &str, format: Format) {
    let (name, translation) = (inventory.name(host), inventory.translation(host, variable));
    let definitions = inventory.definitions(host, variable);
    let mut rows: Vec<Row<'_>> = (definitions.iter())
        .map(|it| Row {
            entry: it.entry,
            owner: it.group.map_or(format!("host {name}"), |group| format!("group {group}")),
            wins: false,
        })
        .collect();
    if let Some(Some(entry)) = translation {
        rows.push(Row { entry, owner: format!("from `{}`", entry.key), wins: false });
    }
    if let Some(last) = rows.last_mut() {
        last.wins = !matches!(translation, Some(None));
    }
    if format == Format::Json {
        let rows: Vec<Value> = rows.iter().map(Row::to_json).collect();
        let document =
            json!({ "version": VERSION, "host": name, "variable": variable, "definitions": rows });
        return output::json(&document);
    }
    let places: Vec<String> = rows.iter().map(|row| row.entry.key_span.to_string()).collect();
    let width = |texts: &mut dyn Iterator<Item = &String>| texts.map(|it| it.chars().count()).max();
    let place_width = width(&mut places.iter()).unwrap_or(0);
    let owner_width = width(&mut rows.iter().map(|row| &row.owner)).unwrap_or(0);
    let mut text = format!("{variable} for {name}, from lowest to highest precedence:\n");
    for (Row { entry, owner, wins }, place) in rows.iter().zip(places) {
        let (value, verdict) = (shown(entry), if *wins { "  <- wins" } else { "" });
        text += &format!("  {place:place_width$}  {owner:owner_width$}  {value}{verdict}\n");
    }
    if matches!(translation, Some(None)) {
        text += "It has kubespray's meaning here, so a scale-up does not read it.\n";
    }
    output::stdout(&inert(&text));
}

/// An explanation is about where a value comes from, so secrets are hidden.
fn shown(entry: &Entry) -> Value {
    let mut setting = json!({ &entry.key: listed(&entry.value) });
    if !matches!(entry.value.kind, NodeKind::Vaulted(_)) {
        hide_passwords_in(&mut setting);
    }
    setting[&entry.key].take()
}

impl Row<'_> {
    fn to_json(&self) -> Value {
        json!({
            "file": self.entry.key_span.source().name(),
            "line": self.entry.key_span.line(),
            "owner": self.owner,
            "value": shown(self.entry),
            "wins": self.wins,
        })
    }
}
