//! Reads the files that the flags name, and resolves the flags against them.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::flags::RunFlags;
use super::hosts::protect_key_files;
use crate::engine::{Job, Settings};
use crate::graph::Filter;
use crate::host::journal::Origin;
use crate::inventory::config::{self, Config};
use crate::inventory::{ExtraVars, HostId, Inventory};
use crate::kube::gateway::ControlPlane;
use crate::playbook::{self, Library, LoadContext, Playbook, PlaybookFile};
use crate::remote::{Jumps, SshOptions};
use crate::render::Invocation;
use crate::report::diagnostic;
use crate::source::{InputError, InputErrors, inputs, privacy};

const FORKS: u32 = 256;
const GATHER_SECONDS: u32 = 10;

impl RunFlags {
    /// The operator's playbook, or else the shipped scale-up.
    pub fn job(&self, playbook: Option<&Path>) -> Result<Job, InputErrors> {
        playbook.into_iter().for_each(privacy::add_playbook);
        self.connection.private_key.iter().for_each(|key| privacy::add_credential(Path::new(key)));
        let inventory = self.hosts.inventory()?;
        if let Some(file) = playbook.and_then(shipped_playbook) {
            return self.job_for(inventory, &file, None);
        }
        match playbook {
            Some(path) => self.job_for(inventory, &PlaybookFile::read(path)?, Some(path)),
            None => {
                super::scaleup::check_inventory(&inventory)?;
                let mut job =
                    self.job_for(inventory, &PlaybookFile::shipped("scaleup.yml")?, None)?;
                job.origin = Origin::ScaleUp;
                Ok(job)
            }
        }
    }

    pub fn job_for(
        &self,
        mut inventory: Inventory,
        file: &PlaybookFile,
        path: Option<&Path>,
    ) -> Result<Job, InputErrors> {
        let library = Library::beside(
            path.into_iter().chain(self.hosts.sources()?.paths.iter().map(PathBuf::as_path)),
        );
        if let Some(folder) = path.and_then(Path::parent) {
            inventory.read_variables_in(folder)?;
        }
        let (mut inventory, extra) =
            (Arc::new(inventory), Arc::new(ExtraVars::parse(&self.extra_vars)?));
        let playbook = self.load(file, &library, &inventory, &extra)?;
        let filter = Filter {
            limit: self.hosts.limit(&inventory)?.map(HashSet::from_iter),
            tags: self.tasks.tags.clone(),
            skip_tags: self.tasks.skip_tags.clone(),
        };
        let special = ["all", "always", "never", "tagged", "untagged"];
        check_tags(&playbook, &self.tasks.tags, &special)?;
        // The loader has dropped its reference, so this is the only one.
        Arc::get_mut(&mut inventory)
            .into_iter()
            .for_each(|it| adapt_inventory(&playbook, it, &extra));
        let job = Job::new(inventory, extra, playbook, &filter, self.settings()?)?;
        diagnostic::warn(&job.warnings);
        Ok(job)
    }

    /// A shipped playbook that prepares hosts, with variables that the command has computed.
    pub fn job_with(
        &self,
        inventory: Inventory,
        file: &PlaybookFile,
        skip_tags: &[String],
        variables: &Value,
    ) -> Result<Job, InputErrors> {
        self.job_beside(None, inventory, file, skip_tags, variables)
    }

    /// The same for a shipped playbook that may load one of the operator's.
    pub fn job_around(
        &self,
        own: Option<&Path>,
        file: &PlaybookFile,
        variables: &Value,
    ) -> Result<Job, InputErrors> {
        // The survey has printed the inventory's warnings.
        let mut inventory = self.hosts.sources()?.load()?;
        inventory.take_warnings();
        if let Some(folder) = own.and_then(Path::parent) {
            inventory.read_variables_in(folder)?;
        }
        self.job_beside(own, inventory, file, &[], variables)
    }

    /// The same for a playbook that calls no template, where there is no inventory file yet.
    pub fn job_without_a_project(
        &self,
        inventory: Inventory,
        file: &PlaybookFile,
        variables: &Value,
    ) -> Result<Job, InputErrors> {
        let (inventory, extra) =
            (Arc::new(inventory), Arc::new(ExtraVars::parse(&[variables.to_string()])?));
        let playbook = self.load(file, &Library::default(), &inventory, &extra)?;
        Job::new(inventory, extra, playbook, &Filter::default(), self.settings()?)
    }

    fn job_beside(
        &self,
        own: Option<&Path>,
        inventory: Inventory,
        file: &PlaybookFile,
        skip_tags: &[String],
        variables: &Value,
    ) -> Result<Job, InputErrors> {
        let mut inventory = Arc::new(inventory);
        let (extra, playbook) = self.load_shipped(own, &inventory, file, skip_tags, variables)?;
        Arc::get_mut(&mut inventory)
            .into_iter()
            .for_each(|it| adapt_inventory(&playbook, it, &extra));
        let filter = Filter { skip_tags: skip_tags.to_vec(), ..Filter::default() };
        Job::new(inventory, extra, playbook, &filter, self.settings()?)
    }

    /// A shipped playbook for exactly these hosts, with variables that the command has computed.
    pub fn job_on(
        &self,
        inventory: Arc<Inventory>,
        file: &PlaybookFile,
        hosts: &[HostId],
        variables: &Value,
    ) -> Result<Job, InputErrors> {
        self.job_skipping(&[], inventory, file, hosts, variables)
    }

    /// As [`Self::job_on`], without the tasks that have one of these tags.
    pub fn job_skipping(
        &self,
        skip_tags: &[String],
        inventory: Arc<Inventory>,
        file: &PlaybookFile,
        hosts: &[HostId],
        variables: &Value,
    ) -> Result<Job, InputErrors> {
        let filter = Filter {
            limit: Some(hosts.iter().copied().collect()),
            tags: Vec::new(),
            skip_tags: skip_tags.to_vec(),
        };
        let (extra, playbook) = self.load_shipped(None, &inventory, file, skip_tags, variables)?;
        Job::new(inventory, extra, playbook, &filter, self.settings()?)
    }

    fn load_shipped(
        &self,
        own: Option<&Path>,
        inventory: &Arc<Inventory>,
        file: &PlaybookFile,
        skip_tags: &[String],
        variables: &Value,
    ) -> Result<(Arc<ExtraVars>, Playbook), InputErrors> {
        let library = Library::beside(
            own.into_iter().chain(self.hosts.sources()?.paths.iter().map(PathBuf::as_path)),
        );
        let extra = ExtraVars::parse(&[&self.extra_vars[..], &[variables.to_string()]].concat())?;
        let extra = Arc::new(extra);
        let playbook = self.load(file, &library, inventory, &extra)?;
        // A misspelt tag would let the step run that the operator meant to leave out.
        check_tags(&playbook, skip_tags, &[])?;
        Ok((extra, playbook))
    }

    fn load(
        &self,
        file: &PlaybookFile,
        library: &Library,
        inventory: &Arc<Inventory>,
        extra: &Arc<ExtraVars>,
    ) -> Result<Playbook, InputErrors> {
        self.settings()?.key_file.iter().for_each(|key| privacy::add_credential(Path::new(key)));
        protect_key_files(inventory, extra);
        let (config, settings) = (Config::find()?, self.settings()?);
        let invocation = &Arc::new(Invocation {
            tags: self.tasks.tags.clone(),
            skip_tags: self.tasks.skip_tags.clone(),
            limit: self.hosts.limit.clone(),
            forks: settings.forks,
            connect_seconds: self.connection.timeout.into(),
            user: settings.user,
            key_file: settings.key_file,
            // `import` has no inventory file, and any other command has read its own by now.
            inventory_sources: self.hosts.sources().map(|it| it.paths.clone()).unwrap_or_default(),
            managed: config.get(&config::MANAGED).map(|it| it.text().to_owned()),
            roles_path: config.roles_path(),
            collections_path: config.collections_path(),
            library: config.library(),
            ansible: Invocation::find_program("ansible-playbook"),
            config_file: config.file,
        });
        playbook::load(file, &LoadContext { library, inventory, extra, invocation })
    }

    /// A flag wins over `ansible.cfg`.
    fn settings(&self) -> Result<Settings, InputError> {
        let (connection, config) = (&self.connection, Config::find()?);
        let text = |key| config.get(key).map(|setting| setting.text().to_owned());
        let key_file = config.get(&config::PRIVATE_KEY).map(|key| key.path(key.text()));
        let subset = config.get(&config::GATHER_SUBSET).map(|setting| {
            let subset: Vec<String> = setting.items().map(str::to_owned).collect();
            crate::facts::select(&subset).map_err(|why| setting.span.error(why))
        });
        let gather_timeout = self.gather_timeout.or(config.count(&config::GATHER_TIMEOUT)?);
        Ok(Settings {
            forks: self.forks.or(config.count(&config::FORKS)?).unwrap_or(FORKS) as usize,
            user: connection.user.clone().or_else(|| text(&config::USER)),
            key_file: connection
                .private_key
                .clone()
                .or(key_file.map(|it| it.display().to_string())),
            elevate: connection.elevate || config.flag(&config::BECOME)?,
            elevate_to: connection.become_user.clone().or_else(|| text(&config::BECOME_USER)),
            trust: self.hosts.trust(),
            collectors: subset.transpose()?,
            sudo_password: None,
            gather_timeout: Duration::from_secs(gather_timeout.unwrap_or(GATHER_SECONDS).into()),
            allow_reboot: self.tasks.allow_reboot,
            allow_commands: self.tasks.allow_commands,
            show_private_diffs: self.show_private_diffs,
            gateway: Rc::new(ControlPlane::default()),
            task_timeout: Duration::from_secs(self.task_timeout.into()),
        })
    }

    pub fn ssh_options(&self) -> Result<SshOptions, InputError> {
        let connection = &self.connection;
        if let Some(path) =
            connection.ssh_config.as_deref().filter(|path| *path != Path::new("none"))
        {
            std::fs::metadata(path).map_err(|error| inputs::unreadable(path.display(), &error))?;
        }
        Ok(SshOptions {
            config_file: connection.ssh_config.clone(),
            accept_new_host_keys: connection.accept_new_host_keys,
            connect_timeout: Duration::from_secs(connection.timeout.into()),
            jumps: Arc::new(Jumps::new(connection.jump_logins)),
        })
    }
}

/// A shipped playbook that calls no template, with the inventory and the settings of an earlier job.
pub fn follow_up_job(
    job: &Job,
    file: &PlaybookFile,
    hosts: &[HostId],
    variables: &Value,
) -> Result<Job, InputErrors> {
    let (inventory, library) = (&job.inventory, &Library::default());
    let extra = &Arc::new(job.extra.with(&variables.to_string())?);
    let playbook = playbook::load(
        file,
        &LoadContext { library, inventory, extra, invocation: &job.playbook.invocation },
    )?;
    let filter = Filter {
        limit: Some(hosts.iter().copied().collect()),
        tags: Vec::new(),
        skip_tags: Vec::new(),
    };
    Job::new(Arc::clone(inventory), Arc::clone(extra), playbook, &filter, job.settings.clone())
}

/// Returns the shipped playbook with this name, unless a file has the same name.
fn shipped_playbook(path: &Path) -> Option<PlaybookFile> {
    let is_meant = path == Path::new("infra") && inputs::kind(path) != Some(inputs::PathKind::File);
    PlaybookFile::shipped("infra.yml").ok().filter(|_| is_meant)
}

fn check_tags(playbook: &Playbook, tags: &[String], special: &[&str]) -> Result<(), InputError> {
    let settings = playbook.steps.iter().filter_map(|step| step.settings());
    let on_tasks = settings.flat_map(|settings| &settings.tags).map(String::as_str);
    let known: BTreeSet<&str> = on_tasks.chain(special.iter().copied()).collect();
    // A file that is loaded during the run may have any tag.
    match tags.iter().find(|tag| !known.contains(tag.as_str()) && !playbook.has_deferred_includes())
    {
        Some(tag) => {
            Err(InputError::new(format!("no task has the tag `{tag}`")).suggest(tag, known))
        }
        None => Ok(()),
    }
}

/// Translates other tools' variables for task templates, and warns of variables that nothing reads.
fn adapt_inventory(playbook: &Playbook, inventory: &mut Inventory, extra: &ExtraVars) {
    diagnostic::warn(&inventory.take_warnings());
    if playbook.steps.iter().any(|step| step.template.is_some()) {
        diagnostic::warn(&inventory.translate(extra));
    }
    let mut seen = HashSet::new();
    let files = playbook.steps.iter().map(|step| step.span.source());
    let own = files.filter(|file| !PlaybookFile::is_shipped(file) && seen.insert(file.name()));
    let texts: Vec<&str> = own.map(|file| file.text()).collect();
    diagnostic::warn(&inventory.misspellings(&crate::settings::vocabulary(), extra, &texts));
}
