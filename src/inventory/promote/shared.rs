//! Keeps the variables that promoted hosts had from their old groups in one new group, and not on
//! each host.

use indexmap::IndexMap;
use toml_edit::{DocumentMut, Item, Table, Value};

use super::document::{extend_list, implicit_table};
use super::list::Comments;
use crate::inventory::Inventory;
use crate::inventory::to_toml::toml_value;

const PREFIX: &str = "promoted_";

/// Variables by name, in TOML syntax.
pub type Variables<'a> = Vec<(&'a str, String)>;

pub struct SharedGroup<'a> {
    pub name: String,
    /// A child's variables win over its parent's.
    parent: &'a str,
    pub hosts: Vec<&'a str>,
    pub variables: Variables<'a>,
    is_new: bool,
}

impl<'a> SharedGroup<'a> {
    /// `lost` has each host with its destination and the variables that it would lose there. A group
    /// of an earlier promotion that has just those variables is used again.
    pub fn for_hosts(
        inventory: &Inventory,
        lost: Vec<(&'a str, &'a str, Variables<'a>)>,
    ) -> Vec<Self> {
        let mut alike: IndexMap<_, Vec<&str>> = IndexMap::new();
        for (host, parent, variables) in
            lost.into_iter().filter(|(.., variables)| !variables.is_empty())
        {
            alike.entry((parent, variables)).or_default().push(host);
        }
        let mut free = (1..)
            .map(|number| format!("{PREFIX}{number}"))
            .filter(|name| inventory.members(name).is_none());
        let group = |((parent, variables), hosts)| {
            let earlier = earlier_group(inventory, parent, &variables);
            let is_new = earlier.is_none();
            Self {
                name: earlier.or_else(|| free.next()).unwrap_or_default(),
                parent,
                hosts,
                variables,
                is_new,
            }
        };
        alike.into_iter().map(group).collect()
    }

    pub fn add_to(&self, source: &str) -> Result<String, String> {
        let mut document: DocumentMut =
            source.parse().map_err(|error: toml_edit::TomlError| error.message().to_owned())?;
        let plain = |name| (name, Comments::default());
        if self.is_new {
            let parent = document.entry(self.parent).or_insert_with(implicit_table);
            extend_list(parent, "children", [plain(self.name.as_str())].into_iter());
        }
        let group = document.entry(&self.name).or_insert_with(|| {
            let mut table = Table::new();
            table.decor_mut().set_prefix(
                "\n# These hosts keep the variables that they had while they were new.\n",
            );
            Item::Table(table)
        });
        extend_list(group, "hosts", self.hosts.iter().copied().map(plain));
        if let Some(group) = group.as_table_mut().filter(|_| self.is_new) {
            let values = self
                .variables
                .iter()
                .filter_map(|(name, text)| Some((*name, text.parse::<Value>().ok()?)));
            group.insert("vars", Item::Table(Table::from_iter(values)));
        }
        Ok(document.to_string())
    }
}

fn earlier_group(inventory: &Inventory, parent: &str, variables: &Variables<'_>) -> Option<String> {
    let children =
        inventory.groups.get(parent).into_iter().flat_map(|parent| inventory.child_names(parent));
    let has_just_these = |name: &&str| {
        inventory.groups.get(*name).is_some_and(|group| {
            let is_set = |(name, text): &(&str, String)| {
                group
                    .variables
                    .get(*name)
                    .and_then(|entry| toml_value(name, &entry.value).ok())
                    .is_some_and(|it| it.to_string() == *text)
            };
            group.variables.len() == variables.len() && variables.iter().all(is_set)
        })
    };
    children.filter(|name| name.starts_with(PREFIX)).find(has_just_these).map(str::to_owned)
}
