//! Resolves the flags that choose hosts, with defaults from `ansible.cfg`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::flags::{ChangeFlags, HostFlags};
use crate::inventory::config::Config;
use crate::inventory::connection::KEY_FILE;
use crate::inventory::{ExtraVars, HostId, Inventory, Pattern, Sources, Trust};
use crate::report::diagnostic;
use crate::source::{InputError, InputErrors, Source, privacy};

impl HostFlags {
    /// A command that changes hosts may run the programs that its inventory names. Under `--check`
    /// and in every other command, that takes `--allow-inventory-commands`.
    pub fn trust_unless_checking(&mut self, change: &ChangeFlags) {
        self.allow_inventory_commands |= !change.check;
    }

    pub fn trust(&self) -> Trust {
        if self.allow_inventory_commands { Trust::RunsCommands } else { Trust::ReadOnly }
    }

    /// Also unlocks the vault, so that encrypted inventories can be read.
    pub fn sources(&self) -> Result<Sources, InputError> {
        self.vault.protect_password_files();
        let of_environment = std::env::var("ANSIBLE_INVENTORY").unwrap_or_default();
        let of_environment = of_environment.split_terminator(',').map(PathBuf::from);
        let named = self.inventories.iter().cloned().chain(of_environment);
        named.for_each(|path| privacy::add_inventory(&path));
        let config = Config::find()?;
        let sources = config.sources(&self.inventories, self.trust())?;
        self.vault.unlock(&config, self.trust())?;
        Ok(Sources { completes_groups: true, ..sources })
    }

    pub fn inventory(&self) -> Result<Inventory, InputErrors> {
        load(&self.sources()?)
    }

    pub fn limit(&self, inventory: &Inventory) -> Result<Option<Vec<HostId>>, InputError> {
        let Some(text) = &self.limit else { return Ok(None) };
        let span = Source::new("--limit", text).whole();
        // An empty shell variable must not widen a run to every host.
        let hosts = if text.trim().is_empty() {
            Vec::new()
        } else {
            inventory.select(&Pattern::parse(text, &span)?)?
        };
        if hosts.is_empty() {
            return Err(span
                .error("--limit matches no host")
                .hint("`enlist inventory --graph` lists the hosts"));
        }
        Ok(Some(hosts))
    }

    /// Returns the hosts that a command's pattern matches, and that `--limit` leaves.
    pub fn matching(
        &self,
        inventory: &Inventory,
        pattern: &str,
    ) -> Result<Vec<HostId>, InputError> {
        let span = Source::new("PATTERN", pattern).whole();
        // An empty shell variable must not widen a run to every host.
        let mut hosts = match pattern.trim() {
            "" => Vec::new(),
            _ => inventory.select(&Pattern::parse(pattern, &span)?)?,
        };
        if let Some(limit) = self.limit(inventory)?.map(BTreeSet::from_iter) {
            hosts.retain(|host| limit.contains(host));
        }
        let within = if self.limit.is_some() { " within --limit" } else { "" };
        match hosts.is_empty() {
            true => Err(span
                .error(format!("the pattern matches no host{within}"))
                .hint("`enlist inventory --graph` lists the hosts")),
            false => Ok(hosts),
        }
    }
}

/// Loads the inventory, and prints its warnings.
pub fn load(sources: &Sources) -> Result<Inventory, InputErrors> {
    diagnostic::warn(&Config::find()?.warnings());
    let mut inventory = sources.load()?;
    diagnostic::warn(&inventory.take_warnings());
    Ok(inventory)
}

/// Marks each SSH key that the inventory or `-e` names as a secret.
pub fn protect_key_files(inventory: &Inventory, extra: &ExtraVars) {
    let of_host = |host| KEY_FILE.iter().filter_map(move |name| inventory.variable(host, name));
    let given = KEY_FILE.iter().filter_map(|name| extra.get(name));
    let nodes = inventory.hosts().flat_map(of_host).chain(given);
    let files: BTreeSet<&str> = nodes.filter_map(|node| node.as_text()).collect();
    files.into_iter().for_each(|file| privacy::add_credential(Path::new(file)));
}
