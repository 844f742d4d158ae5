//! The special variables that describe hosts: their names and groups, `hostvars`, `ansible_facts`,
//! the hosts of a play, and the declared settings.

use std::sync::Arc;

use minijinja::Value as Jinja;
use minijinja::value::{Enumerator, Object};

use super::context::{Context, Route};
use super::jinja::to_jinja;
use super::precedence::Definition;
use super::{Binding, RenderError, Renderer};
use crate::inventory::HostId;
use crate::settings::{self, Fallback, Setting};
use crate::source::InputError;
use crate::source::inputs::full_path;

/// Which hosts of a play to list.
#[derive(PartialEq)]
enum PlayHosts {
    All,
    Active,
    Failed,
    /// The active hosts in this host's batch.
    Batch,
}

impl Context {
    /// Returns a special variable that any other definition overrides.
    pub(super) fn weak_magic(&self, name: &str) -> Option<Jinja> {
        // As in Ansible, `hostvars` has only what the inventory says about a connection.
        let is_visible = self.route != Route::HostVars || name == "ansible_host";
        is_visible.then(|| {
            let of_the_template = || self.renderer.of_the_template(name);
            let of_the_template = || of_the_template().inspect(|_| self.renderer.note_item_read());
            self.renderer.connection_default(name).or_else(of_the_template)
        })?
    }

    pub(super) fn magic(&self, name: &str) -> Option<Definition> {
        let (variables, host) = (&self.renderer.variables, self.renderer.host);
        let inventory = &variables.inventory;
        // After an unknown value, no name can make the result known.
        if name.starts_with("inventory_") && self.misses().unknown.is_none() {
            self.renderer.count_read_of(name);
        }
        Some(Definition::Magic(match name {
            "inventory_hostname" => inventory.name(host).into(),
            "inventory_hostname_short" => {
                let name = inventory.name(host);
                let is_address = name.parse::<std::net::IpAddr>().is_ok();
                name.split('.').next().filter(|_| !is_address).unwrap_or(name).into()
            }
            "inventory_dir" => {
                inventory.file(host)?.parent()?.to_string_lossy().into_owned().into()
            }
            "inventory_file" => inventory.file(host)?.to_string_lossy().into_owned().into(),
            "group_names" => return Some(self.group_names()),
            "ansible_play_batch" | "play_hosts" | "ansible_current_hosts" => {
                self.play_hosts(PlayHosts::Batch)?
            }
            "ansible_play_hosts" => self.play_hosts(PlayHosts::Active)?,
            "ansible_play_hosts_all" => self.play_hosts(PlayHosts::All)?,
            "ansible_failed_hosts" => self.play_hosts(PlayHosts::Failed)?,
            "vars" => self.as_value(),
            "module_setup" => variables.of(host).subset.as_ref().map(|_| true.into())?,
            "playbook_dir" => {
                let scope = self.renderer.scope.outside.as_ref().unwrap_or(&self.renderer.scope);
                let files = scope.files.as_ref().unwrap_or(&variables.files);
                full_path(files.folder()).display().to_string().into()
            }
            "hostvars" => Jinja::from_object(HostVars(self.clone())),
            settings::VARIABLE => Jinja::from_object(Settings(self.by_route(Route::Settings))),
            "ansible_facts" => Jinja::from_object(Facts(self.by_route(Route::Facts))),
            "groups" => {
                let members = |group| {
                    let names = inventory.members(group)?.iter().map(|host| inventory.name(*host));
                    Some((group, names.map(Jinja::from).collect::<Jinja>()))
                };
                let implied = crate::inventory::ROLE_GROUPS
                    .into_iter()
                    .filter(|_| variables.has_role_groups());
                let groups = inventory.groups().chain(implied);
                self.groups(
                    variables
                        .groups
                        .get_or_init(|| Jinja::from_pairs(groups.filter_map(members)))
                        .clone(),
                )
            }
            _ => self.renderer.of_the_run(name)?,
        }))
    }

    /// Lists the play's hosts. To leave out those that have failed, the task has to wait for the
    /// other hosts.
    fn play_hosts(&self, which: PlayHosts) -> Option<Jinja> {
        let Renderer { variables, scope, host, .. } = &self.renderer;
        let Some(batches) = variables.play_hosts(scope.play?) else {
            return Some(Vec::<Jinja>::new().into());
        };
        let batch = batches.number_of(*host).filter(|_| which == PlayHosts::Batch);
        let hosts = batch.map_or(batches.all(), |batch| batches.hosts(batch));
        let only_active = which != PlayHosts::All;
        let has_outsiders = !variables.group_keys().is_empty();
        let mut reads = self.renderer.reads();
        if only_active || has_outsiders {
            reads.depend_on(super::OtherHosts::OfThisPlay);
        }
        let is_listed = |host: &&HostId| {
            let is_past = |step| !reads.is_future_step(**host, step);
            let state = variables.of(**host);
            let has_failed = state.stopped_at.is_some_and(is_past);
            let has_left = self
                .renderer
                .occasion
                .step
                .and_then(|step| state.left_play_by(step))
                .is_some_and(is_past);
            match which {
                PlayHosts::All => {
                    !self.renderer.occasion.step.is_some_and(|it| state.is_outside_play_of(it))
                }
                PlayHosts::Failed => has_failed,
                PlayHosts::Active | PlayHosts::Batch => !has_failed && !has_left,
            }
        };
        Some(
            hosts
                .iter()
                .filter(is_listed)
                .map(|host| Jinja::from(variables.inventory.name(*host)))
                .collect(),
        )
    }
}

#[derive(Debug)]
struct HostVars(Context);

impl Object for HostVars {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        let host = self.0.renderer.variables.inventory.find_or_controller(key.as_str()?)?;
        Some(Jinja::from_object(self.0.of_host(host)))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let inventory = &self.0.renderer.variables.inventory;
        Enumerator::Values(inventory.hosts().map(|host| inventory.name(host).into()).collect())
    }
}

#[derive(Debug)]
struct Facts(Context);

impl Object for Facts {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        let (name, renderer) = (key.as_str()?, &self.0.renderer);
        let definition = match name {
            // This one fact keeps its prefix here.
            "ansible_local" => self.0.fact(name)?,
            "local" => return None,
            "module_setup" => self.0.magic(name)?,
            "gather_subset" => {
                return renderer.variables.of(renderer.host).subset.clone().map(Jinja::from);
            }
            _ => self.0.fact(&format!("ansible_{name}")).or_else(|| {
                let step = renderer.variables.of(renderer.host).unknown_facts?;
                Some(Definition::Bound(Binding::Unknown(step)))
            })?,
        };

        self.0.resolve(name, definition)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let variables = self.0.renderer.variables.of(self.0.renderer.host);
        if let Some((step, _)) = variables.facts_pending {
            self.0.misses().unknown = Some(step);
        }
        let gathered =
            variables.facts.iter().filter(|(_, fact)| !matches!(fact, Binding::Missing(_)));
        let names = gathered
            .filter_map(|(name, _)| name.strip_prefix("ansible_"))
            .chain(variables.on_demand());
        Enumerator::Values(
            names.map(|name| if name == "local" { "ansible_local" } else { name }.into()).collect(),
        )
    }
}

#[derive(Debug)]
struct Settings(Context);

impl Object for Settings {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        let (name, context) = (key.as_str()?, &self.0);
        context.once(name, || {
            let unset = || {
                let error = InputError::new(format!("`{name}` is not set, and has no default"));
                RenderError::Undefined(error.hint("set it, or add `| default(…)`"))
            };
            let value = context.renderer.setting(Setting::named(name)?)?;
            Ok(to_jinja(&value.ok_or_else(unset)?))
        })
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let outside = Context::new(self.0.renderer.outside_templates());
        let has_value = |setting: &&Setting| {
            matches!(setting.default, Fallback::Value(_)) || outside.defines(setting.name)
        };
        let names = Setting::for_templates().filter(has_value).map(|setting| setting.name.into());
        Enumerator::Values(names.collect())
    }
}
