//! Moves hosts within one TOML document. A host that has its own table keeps its position in the
//! file, under a new header.

use similar::{Change, ChangeTag, TextDiff};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Key, Table, TableLike, Value};

use super::file::comments;
use super::list::{Comments, List, text};
use super::{Moves, range};

/// Variables by name, in TOML syntax.
type Carried<'a> = Vec<(&'a str, String)>;

/// An entry of `hosts` that is being moved.
struct Moved {
    key: Key,
    variables: Item,
    was_listed: bool,
}

pub fn rewrite(source: &str, moves: &Moves<'_>) -> Result<String, String> {
    let mut document: DocumentMut =
        source.parse().map_err(|error: toml_edit::TomlError| error.message().to_owned())?;
    let (mut hosts, mut children) = (Vec::new(), Vec::new());
    for name in &moves.sources {
        let Some(group) = document.get_mut(name) else { continue };
        let has_header =
            group.as_table().is_none_or(|table| !table.is_implicit() && !table.is_dotted());
        let Some(group) = group.as_table_like_mut() else { continue };
        match group.get_mut("hosts") {
            Some(Item::Value(Value::Array(array))) => take_listed(array, moves, &mut hosts),
            Some(table) => take_tables(table, has_header, moves, &mut hosts),
            None => {}
        }
        if let Some(array) = group.get_mut("children").and_then(Item::as_array_mut) {
            let mut list = List::read(array);
            children.extend(
                list.slots.extract_if(.., |slot| moves.groups.contains(&(name, slot.name()))),
            );
            list.write(array);
        }
    }
    if hosts.is_empty() && children.is_empty() {
        return Ok(source.to_owned());
    }
    let Some(to) = moves.to else { return Ok(with_comments_of(source, &document.to_string())) };
    let nodes = document.entry(to).or_insert_with(implicit_table);
    if !children.is_empty() {
        extend_list(nodes, "children", children.iter().map(|slot| (slot.name(), slot.comments())));
    }
    put_hosts(nodes, hosts);
    Ok(document.to_string())
}

/// Puts back the comments that went with a removed host, since they may be about others too.
fn with_comments_of(before: &str, after: &str) -> String {
    let (diff, kept) = (TextDiff::from_lines(before, after), comments(after));
    let line = |change: Change<&str>| match change.tag() {
        ChangeTag::Delete => {
            let lost =
                comments(change.value()).into_iter().find(|comment| !kept.contains(comment))?;
            let indent = change.value().len() - change.value().trim_start().len();
            Some(format!("{}{lost}\n", &change.value()[..indent]))
        }
        _ => Some(change.value().to_owned()),
    };
    diff.iter_all_changes().filter_map(line).collect()
}

pub(super) fn implicit_table() -> Item {
    let mut table = Table::new();
    table.set_implicit(true);
    Item::Table(table)
}

/// Splits an entry into parts. A part that moves is paired with the variables that move with it.
fn parts<'a>(entry: &str, moves: &Moves<'a>) -> Vec<(String, Option<Carried<'a>>)> {
    range::split(entry, |name| moves.hosts.get(name).cloned())
}

impl Moved {
    fn listed(entry: &str, comments: &Comments) -> Self {
        let mut key = Key::new(entry);
        key.leaf_decor_mut().set_prefix(comments.lines_above());
        let mut variables = Value::from(InlineTable::new());
        variables.decor_mut().set_suffix(comments.beside.clone());
        Self { key, variables: variables.into(), was_listed: true }
    }

    fn carrying(mut self, carried: Carried<'_>) -> Self {
        let values = carried
            .into_iter()
            .filter_map(|(name, as_toml)| Some((name, Item::Value(as_toml.parse().ok()?))));
        add(&mut self.variables, values);
        self
    }

    /// Returns the entry's comments if it can be written as a name in a list without losing
    /// anything.
    fn as_listed(&self) -> Option<Comments> {
        let (above, decor) = match &self.variables {
            Item::Table(table) if table.is_empty() => (text(table.decor().prefix()), table.decor()),
            Item::Value(Value::InlineTable(table)) if table.is_empty() => {
                (text(self.key.leaf_decor().prefix()), table.decor())
            }
            _ => return None,
        };
        // A comment that is followed by an empty line is about more than this host.
        (!above.trim_start().contains("\n\n")).then(|| Comments::new(above, text(decor.suffix())))
    }
}

fn add<'a>(table: &mut Item, variables: impl IntoIterator<Item = (&'a str, Item)>) {
    for (name, value) in variables {
        if let Some(table) = table.as_table_like_mut() {
            table.insert(name, value);
        }
        table.as_inline_table_mut().into_iter().for_each(InlineTable::fmt);
    }
}

fn take_listed(array: &mut Array, moves: &Moves<'_>, taken: &mut Vec<Moved>) {
    let mut list = List::read(array);
    for slot in std::mem::take(&mut list.slots) {
        let parts = parts(slot.name(), moves);
        let mut comments = if parts.iter().all(|(_, it)| it.is_some()) {
            slot.comments()
        } else {
            Comments::default()
        };
        let mut place = Some(slot);
        for (entry, carried) in parts {
            if let Some(carried) = carried {
                taken.push(Moved::listed(&entry, &std::mem::take(&mut comments)).carrying(carried));
            } else if let Some(mut slot) = place.take() {
                if slot.name() != entry {
                    slot.value = entry.into();
                }
                list.slots.push(slot);
            } else {
                list.push(&entry, &Comments::default());
            }
        }
    }
    list.write(array);
}

fn take_tables(
    hosts: &mut Item,
    group_has_header: bool,
    moves: &Moves<'_>,
    taken: &mut Vec<Moved>,
) {
    let Some(table) = hosts.as_table_like_mut() else { return };
    let entries: Vec<(Key, Item)> = table
        .iter()
        .filter_map(|(name, item)| Some((table.key(name)?.clone(), item.clone())))
        .collect();
    let last_position = entries.iter().filter_map(|(_, item)| item.as_table()?.position()).max();
    table.clear();
    for (key, variables) in entries {
        for (index, (entry, carried)) in parts(key.get(), moves).into_iter().enumerate() {
            let mut part =
                Moved { key: key.clone(), variables: variables.clone(), was_listed: false };
            if entry != key.get() {
                part.key = Key::new(entry).with_leaf_decor(key.leaf_decor().clone());
            }
            // The comments above a range are kept only on its first part.
            if index > 0 {
                part.key.leaf_decor_mut().clear();
                part.variables
                    .as_table_mut()
                    .into_iter()
                    .for_each(|table| table.decor_mut().clear());
            }
            match carried {
                Some(carried) => taken.push(part.carrying(carried)),
                None => put(table, part),
            }
        }
    }
    // The group must remain, because other groups may name it as a child and the next new node goes
    // into it.
    if let Some(table) = hosts.as_table_mut().filter(|table| table.is_empty() && !group_has_header)
    {
        table.set_implicit(false);
        table.set_dotted(false);
        table.set_position(table.position().or(last_position.map(|place| place + 1)));
    }
}

fn put(table: &mut dyn TableLike, host: Moved) {
    match (table.get_mut(host.key.get()), host.variables.as_table_like()) {
        (Some(known), Some(variables)) => {
            add(known, variables.iter().map(|(name, item)| (name, item.clone())))
        }
        _ => {
            table.entry_format(&host.key).or_insert(host.variables);
        }
    }
}

pub(super) fn extend_list<'a>(
    group: &mut Item,
    key: &str,
    names: impl Iterator<Item = (&'a str, Comments)>,
) {
    let Some(group) = group.as_table_like_mut() else { return };
    let Some(array) = group.entry(key).or_insert(Item::Value(Array::new().into())).as_array_mut()
    else {
        return;
    };
    let mut list = List::read(array);
    for (name, comments) in names {
        if !comments.is_empty() || list.slots.iter().all(|slot| slot.name() != name) {
            list.push(name, &comments);
        }
    }
    list.write(array);
}

fn put_hosts(nodes: &mut Item, mut hosts: Vec<Moved>) {
    let is_list =
        nodes.get("hosts").map_or_else(|| hosts.iter().all(|host| host.was_listed), Item::is_array);
    let comments: Option<Vec<Comments>> = hosts.iter().map(Moved::as_listed).collect();
    match comments {
        _ if hosts.is_empty() => return,
        Some(comments) if is_list => {
            return extend_list(
                nodes,
                "hosts",
                hosts.iter().map(|host| host.key.get()).zip(comments),
            );
        }
        _ => {}
    }
    // A list cannot have variables, so it becomes a table.
    if let Some(array) = nodes.get("hosts").and_then(Item::as_array).cloned() {
        let list = List::read(&array);
        hosts.splice(
            ..0,
            list.slots.iter().map(|slot| Moved::listed(slot.name(), &slot.comments())),
        );
        if let Some(group) = nodes.as_table_mut() {
            let table = table_in_place_of_list(group, &array, &list);
            group.insert("hosts", Item::Table(table));
        } else if let Some(group) = nodes.as_inline_table_mut() {
            group.remove("hosts");
        }
    }
    let is_inline = nodes.is_inline_table();
    let Some(group) = nodes.as_table_like_mut() else { return };
    let empty = if is_inline { Item::Value(InlineTable::new().into()) } else { implicit_table() };
    match group.entry("hosts").or_insert(empty) {
        Item::Table(table) => hosts.into_iter().for_each(|host| put(table, host)),
        Item::Value(Value::InlineTable(table)) => {
            for mut host in hosts {
                host.variables = host.variables.into_value().map_or(Item::None, Item::Value);
                put(table, host);
            }
            table.fmt();
        }
        _ => {}
    }
}

/// The table keeps the comments around the list, and the group's header if the group had only the
/// list.
fn table_in_place_of_list(group: &mut Table, array: &Array, list: &List) -> Table {
    let above = group
        .remove_entry("hosts")
        .map(|(key, _)| text(key.leaf_decor().prefix()).to_owned())
        .unwrap_or_default();
    let comments = Comments::new(&format!("{above}\n{}", text(array.decor().suffix())), "");
    let (mut table, mut prefix) = (Table::new(), "\n".to_owned());
    if group.get_values().is_empty() && !group.is_dotted() {
        prefix = text(group.decor().prefix()).to_owned();
        table.decor_mut().set_suffix(text(group.decor().suffix()));
        group.set_implicit(true);
    }
    table
        .decor_mut()
        .set_prefix(prefix + &comments.lines_above() + &list.loose_comments().lines_above());
    table.set_position(group.position());
    table
}
