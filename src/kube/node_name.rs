//! The rule for what a host's Node is called.
//!
//! The name is the `node_name` setting, or else `node_hostname`, or else the host's own name. Where
//! the host cannot be asked for that, its name in the inventory stands in for it.

use crate::host::settings::hostname_query;
use crate::host::{Halt, View};
use crate::modules::{Args, Param, Type};
use crate::render::jinja::to_text;
use crate::render::{RenderError, Renderer};
use crate::settings::Setting;

/// The first of these that is set decides.
const SETTINGS: [&str; 2] = ["node_name", "node_hostname"];

#[derive(Debug, Clone)]
pub struct NodeName {
    /// The names that a task or the inventory gives, with the one that decides first.
    given: Vec<String>,
    inventory_name: String,
}

impl NodeName {
    /// The parameter with which a task overrides the rule.
    pub const PARAM: Param = Param::optional(&["name"], Type::Line)
        .or_settings(&SETTINGS)
        .node_name()
        .by_default("`node_name`, `node_hostname` or the host's name")
        .about("The name that the host's Node has, or would have.");

    /// For a host that has neither setting.
    pub fn unset(inventory_name: &str) -> Self {
        Self { given: Vec::new(), inventory_name: inventory_name.to_owned() }
    }

    pub fn of_host(renderer: &Renderer) -> Result<Self, RenderError> {
        let mut given = Vec::new();
        for name in SETTINGS {
            given.extend(renderer.setting(Setting::named(name)?)?.as_ref().map(to_text));
        }
        given.retain(|name| !name.is_empty());
        Ok(Self { given, ..Self::unset(renderer.host_name_for_later()) })
    }

    /// For a module that has [`Self::PARAM`].
    pub fn of_task(args: &Args<'_>) -> Result<Self, RenderError> {
        let Some(name) = args.string("name") else { return Self::of_host(args.renderer) };
        Ok(Self { given: vec![name], ..Self::unset(args.renderer.host_name_for_later()) })
    }

    /// Returns the name as it was given or as the host spells it. [`normalise`] checks it.
    pub fn resolve(&self, host: &View<'_>) -> Result<String, Halt> {
        match self.given.first() {
            Some(name) => Ok(name.clone()),
            None => Ok(host.query(hostname_query())?.text().trim().to_owned()),
        }
    }

    /// Returns the same without asking the host.
    pub fn presumed(&self) -> &str {
        self.given.first().unwrap_or(&self.inventory_name)
    }

    /// Returns every valid name that the Node may have had, with the most likely first. The
    /// settings may have changed since it joined.
    pub fn candidates(&self) -> Vec<String> {
        let names = self.given.iter().chain([&self.inventory_name]);
        names.filter_map(|name| normalise(name).ok()).collect()
    }

    /// Returns the valid spellings of the presumed name. An inventory often has the full name of a
    /// host that calls itself by its short one. That could also be another host's, so these must not
    /// choose a Node to change.
    pub fn spellings(&self) -> Vec<String> {
        let short = self.inventory_name.split_once('.').filter(|_| self.given.is_empty());
        let names = [self.presumed()].into_iter().chain(short.map(|(short, _)| short));
        names.filter_map(|name| normalise(name).ok()).collect()
    }
}

/// Returns the name under which a kubelet registers. Every lookup goes through here, so that a host
/// called `Node6` is found as `node6`.
pub fn normalise(host_name: &str) -> Result<String, String> {
    let name = host_name.trim().to_lowercase();
    let is_label = |label: &str| {
        let is_plain = label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        is_plain && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
    };
    if name.len() <= 253 && name.split('.').all(is_label) {
        return Ok(name);
    }
    Err(format!(
        "`{host_name}` is not a valid node name, which may contain only letters, digits, `-` and `.`"
    ))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::Arc;

    use super::*;
    use crate::inventory::Inventory;
    use crate::render::{LocalFiles, Variables};
    use crate::source::Source;

    fn name_with(settings: &str) -> NodeName {
        let text = format!("[all.hosts.\"Web.example.test\"]\n{settings}");
        let inventory = Inventory::from_text(&Source::new("hosts.toml", &text)).unwrap();
        let host = inventory.find("Web.example.test").unwrap();
        let files = Arc::new(LocalFiles::on_disk("".as_ref()));
        let variables = Variables::new(Arc::new(inventory), Arc::default(), HashSet::new(), files);
        NodeName::of_host(&Renderer::new(&variables, host, &Arc::default())).unwrap()
    }

    #[test]
    fn the_first_setting_that_is_not_empty_decides() {
        for (settings, expected) in [
            ("node_name = 'a'\nnode_hostname = 'b'", "a"),
            ("node_name = ''\nnode_hostname = 'b'", "b"),
            ("node_hostname = ''", "Web.example.test"),
        ] {
            assert_eq!(name_with(settings).presumed(), expected);
        }
    }

    #[test]
    fn the_short_name_is_a_spelling_and_never_a_candidate() {
        assert_eq!(name_with("").spellings(), ["web.example.test", "web"]);
        assert_eq!(name_with("").candidates(), ["web.example.test"]);
        assert_eq!(name_with("node_name = 'A'").spellings(), ["a"]);
        assert_eq!(name_with("node_name = 'A'").candidates(), ["a", "web.example.test"]);
    }
}
