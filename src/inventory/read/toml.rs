//! Reads the layout of Ansible's TOML inventory plugin, and the shorthand `hosts = [...]`.

use std::sync::Arc;

use toml_edit::Key;

use super::{dotted, each};
use crate::inventory::GroupId;
use crate::inventory::builder::Builder;
use crate::source::{self, Entry, InputError, Node, NodeKind, Source, did_you_mean};

pub fn read(builder: &mut Builder, source: &Arc<Source>) {
    let Some(document) = builder.keep(source::toml::parse(source)) else { return };
    let groups = builder.keep(document.map("an inventory")).unwrap_or_default();
    each(builder, groups, read_group);
}

fn read_group(builder: &mut Builder, table: &Entry) -> Result<(), InputError> {
    let NodeKind::Map(sections) = &table.value.kind else {
        let message = format!("`{}` is outside any group", table.key.escape_debug());
        return Err(table.key_span.error(message).hint(
            "put a variable for every host under [all.vars], and hosts under a [group] header",
        ));
    };
    let group = builder.declare_group(&table.key, &table.key_span)?;
    let header = Key::new(&table.key).to_string();
    each(builder, sections, |builder, section| match section.key.as_str() {
        "vars" => read_variables(builder, group, &header, &section.value),
        "hosts" => read_hosts(builder, group, &header, &section.value),
        "children" => read_children(builder, group, &section.value),
        _ => Err(unknown_key(&header, section)),
    });
    Ok(())
}

fn read_variables(
    builder: &mut Builder,
    group: GroupId,
    header: &str,
    variables: &Node,
) -> Result<(), InputError> {
    let hint = |error: InputError| error.hint(format!("write name = value under [{header}.vars]"));
    let variables = variables.map("`vars`").map_err(hint)?;
    each(builder, variables, |builder, variable| builder.set_variable(group, variable));
    Ok(())
}

fn read_children(builder: &mut Builder, group: GroupId, children: &Node) -> Result<(), InputError> {
    let hint = |error: InputError| error.hint("name groups in quotes: children = [\"a\", \"b\"]");
    each(builder, children.list("`children`").map_err(hint)?, |builder, child| {
        let name = child.as_text().ok_or_else(|| hint(child.expected("a child group", "text")))?;
        builder.add_child(group, name, &child.span)
    });
    Ok(())
}

fn read_hosts(
    builder: &mut Builder,
    group: GroupId,
    header: &str,
    hosts: &Node,
) -> Result<(), InputError> {
    let hint = |error: InputError| {
        error.hint(format!(
            "write hosts = [\"name\"] or, for a host with variables, [{header}.hosts.\"name\"]"
        ))
    };
    match &hosts.kind {
        NodeKind::List(items) => each(builder, items, |builder, host| {
            let entry = host.as_text().ok_or_else(|| hint(host.expected("a host", "text")))?;
            builder.add_hosts(group, entry, &host.span, &[])
        }),
        NodeKind::Map(tables) => each(builder, tables, |builder, host| {
            dotted::check(header, host)?;
            let variables = host.value.map("a host's variables").map_err(|error| {
                error.hint(format!(
                    "write a host as \"name\" = {{ ansible_host = \"address\" }}, \
                     and a variable of the group under [{header}.vars]"
                ))
            })?;
            builder.add_hosts(group, &host.key, &host.key_span, variables)
        }),
        _ => return Err(hint(hosts.expected("`hosts`", "a list or a table"))),
    }
    Ok(())
}

fn unknown_key(header: &str, section: &Entry) -> InputError {
    let key = section.key.escape_debug();
    let hint = match did_you_mean(&section.key, ["vars", "hosts", "children"]) {
        Some(close) => format!("did you mean `{close}`?"),
        None if matches!(section.value.kind, NodeKind::Map(_)) => format!(
            "a group has only `vars`, `hosts` and `children`: \
             a host is [{header}.hosts.\"name\"], and a variable goes under [{header}.vars]"
        ),
        None => format!("if it is a variable, put it under [{header}.vars]"),
    };
    section.key_span.error(format!("unknown key `{key}` in group `{header}`")).hint(hint)
}
