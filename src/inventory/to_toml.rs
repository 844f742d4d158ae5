//! Writes a whole inventory as one TOML file, or reports what TOML cannot represent.

use std::collections::HashSet;

use indexmap::IndexMap;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, Value};

use super::{DEFAULT_PRIORITY, GroupId, HostId, Inventory, PRIORITY, Variables};
use crate::source::{InputError, InputErrors, Node, NodeKind, Source, VAULTED_KEY, VERBATIM_KEY};

type Flat<'a> = IndexMap<&'a str, &'a Node>;

impl Inventory {
    /// Returns an equivalent inventory in the layout of Ansible's TOML plugin.
    pub fn to_toml(&self) -> Result<String, InputErrors> {
        let mut errors = InputErrors::default();
        let mut convert = |variables: &Flat<'_>| -> InlineTable {
            let pairs = variables.iter().map(|(name, node)| Ok((*name, toml_value(name, node)?)));
            pairs.filter_map(|pair| errors.keep(pair)).collect()
        };
        let mut shared: Vec<Flat<'_>> =
            (0..self.groups.len()).map(|group| flat(self.group_layers(GroupId(group)))).collect();
        // In `group_vars`, this is a variable like any other.
        shared.iter_mut().for_each(|variables| _ = variables.shift_remove(PRIORITY));
        let mut document = DocumentMut::new();
        let mut written = HashSet::new();
        for ((name, group), variables) in self.groups.iter().zip(&shared) {
            let mut variables = convert(variables).into_table();
            if group.priority != DEFAULT_PRIORITY {
                variables.insert(PRIORITY, group.priority.into());
            }
            let mut hosts = Table::new();
            for host in &group.hosts {
                let own = written.insert(*host).then(|| self.own_variables(*host, &shared));
                hosts.insert(self.name(*host), convert(&own.unwrap_or_default()).into());
            }
            let mut table = Table::new();
            if !group.children.is_empty() {
                table.insert("children", Array::from_iter(self.child_names(group)).into());
            }
            let sections = [("vars", variables), ("hosts", hosts)].into_iter();
            let filled = sections.filter(|(_, section)| !section.is_empty());
            table.extend(filled.map(|(key, section)| (key, Item::Table(section))));
            // An empty group is declared by its header alone.
            table.set_implicit(!table.is_empty() || group.span.is_none());
            document.insert(name, table.into());
        }
        let text = errors.or(document.to_string())?;
        self.check_reads_back(&text)?;
        Ok(text)
    }

    /// Returns a warning for each file of variables that the conversion leaves out because no host
    /// or group reads it.
    pub fn left_out_of_toml(&self) -> Vec<InputError> {
        let unread = self.folders.iter().flat_map(|folder| &folder.unread);
        let warning = |path: &std::path::PathBuf| {
            InputError::new(format!(
                "{} is left out, because no group or host has that name",
                path.display()
            ))
            .hint("keep it beside the new file")
        };
        unread.map(warning).collect()
    }

    /// Returns the host's own variables, plus those that win only because they are in `group_vars`.
    /// A single file has no other way to express that precedence.
    fn own_variables<'a>(&'a self, host: HostId, shared: &[Flat<'a>]) -> Flat<'a> {
        let mut own = flat(self.host_layers(host));
        if self.folders.is_empty() {
            return own;
        }
        for (name, winner) in self.variables(host) {
            let mut groups = self.hosts[host.0].groups.iter().rev();
            let inherited = groups.find_map(|group| shared[group.0].get(name));
            if inherited.is_none_or(|inherited| !std::ptr::eq(*inherited, winner)) {
                own.insert(name, winner);
            }
        }
        own
    }

    fn check_reads_back(&self, text: &str) -> Result<(), InputErrors> {
        let again = Self::from_text(&Source::new("the conversion.toml", text))?;
        let differs = |host: &HostId| {
            let converted = again.find(self.name(*host));
            converted
                .is_none_or(|converted| again.to_host_json(converted) != self.to_host_json(*host))
        };
        let Some(host) = self.hosts().find(differs) else { return Ok(()) };
        let error = self.host_span(host).error("in TOML, this host would be read differently");
        Err(error
            .hint("in a TOML inventory, `[…]` in a name is a range and `:` starts a port")
            .into())
    }
}

fn flat<'a>(layers: impl Iterator<Item = &'a Variables>) -> Flat<'a> {
    layers.flatten().map(|(name, entry)| (name.as_str(), &entry.value)).collect()
}

pub(super) fn toml_value(name: &str, node: &Node) -> Result<Value, InputError> {
    if node.span.source().is_secret() {
        let error = node
            .span
            .error("a value from a vaulted file cannot be written as TOML without revealing it");
        return Err(error.hint(
            "move the file away and put it back beside the new inventory, or encrypt each \
             value with `ansible-vault encrypt_string`",
        ));
    }
    Ok(match &node.kind {
        NodeKind::Null => {
            let error = node.span.error(format!("TOML cannot represent the null in `{name}`"));
            return Err(error.hint("give the variable a value, or remove it"));
        }
        NodeKind::Bool(flag) => (*flag).into(),
        NodeKind::Text(text) => as_written(node, (**text).into()),
        NodeKind::Verbatim(text) => InlineTable::from_iter([(VERBATIM_KEY, &**text)]).into(),
        NodeKind::Vaulted(text) => InlineTable::from_iter([(VAULTED_KEY, &**text)]).into(),
        NodeKind::Int(number) => as_written(node, (*number).into()),
        NodeKind::Float(number) => as_written(node, (*number).into()),
        NodeKind::List(items) => {
            items.iter().map(|item| toml_value(name, item)).collect::<Result<Array, _>>()?.into()
        }
        NodeKind::Map(entries) => {
            let pairs = entries.iter().map(|it| Ok((&it.key, toml_value(name, &it.value)?)));
            pairs.collect::<Result<InlineTable, InputError>>()?.into()
        }
    })
}

/// A scalar keeps its spelling, so that a version `3.10` or a mode `0644` still reads as one.
fn as_written(node: &Node, value: Value) -> Value {
    let same = |written: &Value| {
        (written.as_integer(), written.as_float(), written.as_str())
            == (value.as_integer(), value.as_float(), value.as_str())
    };
    let spelling = node.span.text();
    let octal = || format!("0o{}", spelling.strip_prefix('0')?).parse().ok();
    spelling.parse().ok().or_else(octal).filter(same).unwrap_or(value)
}
