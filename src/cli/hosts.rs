//! Resolves the flags that choose hosts, with `ansible.cfg` behind them.

use super::flags::{ChangeFlags, HostFlags};
use crate::inventory::config::Config;
use crate::inventory::{HostId, Inventory, Pattern, Sources, Trust, Vocabulary};
use crate::playbook::Library;
use crate::report::diagnostic;
use crate::source::{InputError, InputErrors, Source};

impl HostFlags {
    /// A command that is to change things runs what its inventory names. Its `--check` does not.
    pub fn trust_unless_checking(&mut self, change: &ChangeFlags) {
        self.allow_inventory_commands |= !change.check;
    }

    pub fn trust(&self) -> Trust {
        if self.allow_inventory_commands { Trust::RunsCommands } else { Trust::ReadOnly }
    }

    /// They can be read from now on, even if they are vaulted.
    pub fn sources(&self) -> Result<Sources, InputError> {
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
}

/// Also warns of what was probably not meant.
pub fn load(sources: &Sources) -> Result<Inventory, InputErrors> {
    diagnostic::warn(&Config::find()?.doubts());
    let mut inventory = sources.load()?;
    diagnostic::warn(&inventory.take_doubts());
    Ok(inventory)
}

pub fn our_variables() -> Vocabulary {
    Vocabulary::of(&Library::shipped_texts())
}
