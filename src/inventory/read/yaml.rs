//! Reads the layout of Ansible's YAML inventory plugin, in which groups nest.

use std::sync::Arc;

use super::each;
use crate::inventory::GroupId;
use crate::inventory::builder::Builder;
use crate::source::{Entry, InputError, Node, NodeKind, Source};

pub fn read(builder: &mut Builder, source: &Arc<Source>) {
    let Some(document) = builder.parse_yaml(source) else { return };
    if let Some(plugin) = document.get("plugin").filter(|plugin| plugin.as_text().is_some()) {
        let error = plugin
            .span
            .error("this file configures an inventory plugin, and enlist does not support those");
        return builder.report(error.hint(format!(
            "use a script that runs `ansible-inventory -i {} --list` as the inventory",
            source.name()
        )));
    }
    let hint =
        |error: InputError| error.hint("start with a group's name and a colon, as in `all:`");
    let groups = builder.keep(document.map("an inventory").map_err(hint)).unwrap_or_default();
    each(builder, groups, |builder, group| {
        if group.value.map("").is_ok() {
            return read_group(builder, group);
        }
        let warning = group.key_span.error("this is outside any group, and is ignored");
        builder.warn(warning.hint("put a variable for every host under `all:` and `vars:`"));
        Ok(())
    });
}

fn read_group(builder: &mut Builder, entry: &Entry) -> Result<(), InputError> {
    let hint = |error: InputError| error.hint("a group has `hosts:`, `vars:` and `children:`");
    let sections = entry.value.map("a group").map_err(hint)?;
    let group = builder.declare_group(&entry.key, &entry.key_span)?;
    each(builder, sections, |builder, section| read_section(builder, group, section));
    Ok(())
}

fn read_section(builder: &mut Builder, group: GroupId, section: &Entry) -> Result<(), InputError> {
    match section.key.as_str() {
        "vars" => {
            let hint = |error: InputError| error.hint("write one `name: value` on each line");
            let variables = section.value.map("`vars`").map_err(hint)?;
            each(builder, variables, |builder, variable| builder.set_variable(group, variable));
        }
        "children" => each(builder, &names(section)?, |builder, child| {
            read_group(builder, child)?;
            builder.add_child(group, &child.key, &child.key_span)
        }),
        "hosts" => each(builder, &names(section)?, |builder, host| {
            let variables = match host.value.as_text() {
                Some("") => &[],
                _ => host.value.map("a host's variables").map_err(|error| {
                    error.hint("write each as `name: value`, indented under the host")
                })?,
            };
            builder.add_hosts(group, &host.key, &host.key_span, variables)
        }),
        key => {
            let message =
                format!("`{}` is not a valid key for a group, and is ignored", key.escape_debug());
            let warning = section.key_span.error(message);
            builder.warn(warning.suggest(key, ["hosts", "vars", "children"]));
        }
    }
    Ok(())
}

/// A single name is short for a map with that one key.
fn names(Entry { key, value, .. }: &Entry) -> Result<Vec<Entry>, InputError> {
    if let Some(name) = value.as_text() {
        let empty = Node { span: value.span.clone(), kind: NodeKind::Null };
        return Ok(vec![Entry { key: name.into(), key_span: value.span.clone(), value: empty }]);
    }
    let hint = |error: InputError| error.hint("write each name with a colon after it and no dash");
    Ok(value.map(&format!("`{key}`")).map_err(hint)?.to_vec())
}
