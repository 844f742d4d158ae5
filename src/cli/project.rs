//! Reads the files that the flags name, and resolves the flags against them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::flags::{HostFlags, RunFlags};
use crate::engine::{Job, Settings};
use crate::graph::Filter;
use crate::inventory::{ExtraVars, HostId, Inventory, Pattern};
use crate::playbook::{self, Library, PlaybookFile};
use crate::remote::SshOptions;
use crate::source::{InputError, InputErrors, Source};

impl HostFlags {
    pub fn inventory(&self) -> Result<Inventory, InputErrors> {
        Inventory::load(&self.inventories)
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

impl RunFlags {
    /// The operator's playbook, or else the shipped scale-up.
    pub fn job(&self, playbook: Option<&Path>) -> Result<Job, InputErrors> {
        let inventory = self.hosts.inventory()?;
        match playbook {
            Some(path) => self.job_for(inventory, &PlaybookFile::read(path)?, Some(path)),
            None => {
                super::scaleup::check_inventory(&inventory)?;
                self.job_for(inventory, &PlaybookFile::scaleup(), None)
            }
        }
    }

    pub fn job_for(
        &self,
        inventory: Inventory,
        file: &PlaybookFile,
        path: Option<&Path>,
    ) -> Result<Job, InputErrors> {
        let library = Library::beside(
            path.into_iter().chain(self.hosts.inventories.iter().map(PathBuf::as_path)),
        );
        let playbook = playbook::load(file, &library)?;
        let filter = Filter {
            limit: self.hosts.limit(&inventory)?.map(HashSet::from_iter),
            tags: self.tags.clone(),
            skip_tags: self.skip_tags.clone(),
        };
        let tasks = playbook.steps.iter().filter_map(|step| step.task());
        let special = ["all", "always", "never", "tagged", "untagged"];
        let mut known: Vec<&str> =
            tasks.flat_map(|task| &task.settings.tags).map(String::as_str).chain(special).collect();
        known.sort_unstable();
        known.dedup();
        if let Some(tag) = self.tags.iter().find(|tag| !known.contains(&tag.as_str())) {
            return Err(InputError::new(format!("no task has the tag `{tag}`"))
                .suggest(tag, known)
                .into());
        }
        let extra = ExtraVars::parse(&self.extra_vars)?;
        Job::new(Arc::new(inventory), Arc::new(extra), playbook, &filter, self.settings())
    }

    /// A shipped playbook for exactly these hosts, with variables that the command has worked out.
    pub fn job_on(
        &self,
        inventory: Arc<Inventory>,
        file: &PlaybookFile,
        hosts: &[HostId],
        variables: &Value,
    ) -> Result<Job, InputErrors> {
        let library = Library::beside(self.hosts.inventories.iter().map(PathBuf::as_path));
        let filter = Filter {
            limit: Some(hosts.iter().copied().collect()),
            tags: Vec::new(),
            skip_tags: self.skip_tags.clone(),
        };
        let extra = ExtraVars::parse(&[&self.extra_vars[..], &[variables.to_string()]].concat())?;
        Job::new(
            inventory,
            Arc::new(extra),
            playbook::load(file, &library)?,
            &filter,
            self.settings(),
        )
    }

    fn settings(&self) -> Settings {
        let connection = &self.connection;
        Settings {
            forks: self.forks as usize,
            user: connection.user.clone(),
            key_file: connection.private_key.clone(),
            elevate: connection.elevate,
            elevate_to: connection.become_user.clone(),
            sudo_password: None,
            gather_timeout: Duration::from_secs(self.gather_timeout.into()),
            allow_reboot: self.allow_reboot,
            allow_commands: self.allow_commands,
            show_private_diffs: self.show_private_diffs,
            task_timeout: Duration::from_secs(self.task_timeout.into()),
        }
    }

    pub fn ssh_options(&self) -> Result<SshOptions, InputError> {
        let connection = &self.connection;
        if let Some(path) =
            connection.ssh_config.as_deref().filter(|path| *path != Path::new("none"))
        {
            std::fs::metadata(path).map_err(|error| {
                InputError::new(format!("cannot read {}: {error}", path.display()))
            })?;
        }
        Ok(SshOptions {
            config_file: connection.ssh_config.clone(),
            accept_new_host_keys: connection.accept_new_host_keys,
            connect_timeout: Duration::from_secs(connection.timeout.into()),
        })
    }
}
