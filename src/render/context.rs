//! Resolves the names that Jinja asks for, including `hostvars`, `groups` and `ansible_facts`.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use minijinja::Value as Jinja;
use minijinja::value::{Enumerator, Object};
use serde_json::Value;

use super::jinja::{to_jinja, to_json};
use super::precedence::{Definition, Written};
use super::secrecy::Decoys;
use super::variables::Fact;
use super::{Binding, Chance, RenderError, Renderer, jinja, lookup, other_templates, special};
use crate::inventory::HostId;
use crate::secrets::{PRIVATE_KEY, is_secret_name, is_switch};
use crate::settings::{self, Fallback, Setting};
use crate::source::inputs::full_path;
use crate::source::{InputError, Node, Span};
use crate::step::StepId;

const HOST_MAGIC: [&str; 5] =
    ["inventory_hostname", "inventory_hostname_short", "group_names", "groups", "ansible_facts"];
pub const VOLATILE_FACTS: [&str; 7] =
    ["loadavg", "date_time", "mounts", "memfree_mb", "memory_mb", "swapfree_mb", "uptime_seconds"];

/// The keys by which a part of a fact is recognised, and the fields that only Ansible has in it.
const LACKING_FIELDS: [([&str; 3], &[&str]); 2] = [
    (["mount", "fstype", "passno"], &["uuid"]),
    (
        ["device", "active", "promisc"],
        &["speed", "module", "pciid", "features", "slaves", "stp", "perm_macaddress"],
    ),
];

/// Which hosts of a play to list.
#[derive(PartialEq)]
enum PlayHosts {
    All,
    Active,
    Failed,
    /// The active hosts in this host's batch.
    Batch,
}

/// The variable lookups in one render that produced no value. Jinja sees each only as undefined.
#[derive(Default)]
pub struct Misses {
    pub unknown: Option<StepId>,
    pub invalid: Option<InputError>,
    /// Variables whose definitions read an undefined variable.
    pub undefined: Vec<(String, InputError)>,
    /// The fields that Ansible has, and enlist lacks, in the facts that were read.
    pub lacking_fields: Vec<&'static str>,
}

#[derive(Clone)]
pub struct Context {
    pub(super) renderer: Renderer,
    misses: Arc<Mutex<Misses>>,
    /// Whether the context was reached from another host, through `hostvars`.
    pub(super) is_other_host: bool,
    route: Route,
    /// The values that this template has read. A loop over hosts reads the same large variable in
    /// each iteration.
    values: Arc<Mutex<HashMap<Key, Jinja>>>,
    /// This is set for the second render, which tests whether a template transforms a secret.
    decoys: Option<Arc<Decoys>>,
    /// Where the template is written.
    span: Option<Span>,
}

/// How a template reached a name, which decides what the name refers to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Route {
    Plain,
    HostVars,
    Facts,
    Settings,
}

pub(super) type Key = (HostId, bool, Route, String);

impl Context {
    pub fn new(renderer: Renderer) -> Self {
        let (misses, values) = Default::default();
        Self {
            renderer,
            misses,
            is_other_host: false,
            route: Route::Plain,
            values,
            decoys: None,
            span: None,
        }
    }

    pub(super) fn of_template_at(self, span: &Span) -> Self {
        Self { span: Some(span.clone()), ..self }
    }

    /// Returns what `hostvars` has for a host.
    pub(super) fn of_host(&self, host: HostId) -> Self {
        let mut other = self.clone();
        other.is_other_host |= host != other.renderer.host;
        other.route = Route::HostVars;
        other.renderer.host = host;
        other.renderer.scope = other.renderer.scope.emptied();
        other.renderer.locals = Arc::default();
        other
    }

    pub(super) fn is_without_pending_facts(&self) -> bool {
        self.renderer.variables.of(self.renderer.host).facts_pending.is_none()
    }

    /// Notes why a function has no result, and returns what Jinja is to make of the call.
    pub(super) fn refuse(&self, error: RenderError) -> Result<Jinja, minijinja::Error> {
        let is_undefined = matches!(error, RenderError::Undefined(_));
        // Jinja names an undefined call by its whole text, and an empty name matches any text.
        self.note_miss("", error);
        if is_undefined {
            Ok(Jinja::UNDEFINED)
        } else {
            Err(minijinja::ErrorKind::InvalidOperation.into())
        }
    }

    /// Returns a context with the values that this one has read, with decoys in place of secrets.
    pub(super) fn with_decoys(&self, decoys: &Arc<Decoys>) -> Self {
        let swapped = |(key, value): (&Key, &Jinja)| {
            let swap = || Some(to_jinja(&decoys.substitute(to_json(value).ok()?)));
            Some((key.clone(), self.renderer.with_decoys(key, swap)?))
        };
        let values = self.values.lock().unwrap_or_else(PoisonError::into_inner);
        Self {
            values: Arc::new(Mutex::new(values.iter().filter_map(swapped).collect())),
            decoys: Some(Arc::clone(decoys)),
            span: self.span.clone(),
            ..Self::new(self.renderer.clone())
        }
    }

    /// Replaces the secrets in a lookup's result, if this context uses decoys.
    pub(super) fn as_seen(&self, value: Value) -> Value {
        match &self.decoys {
            Some(decoys) => decoys.substitute(value),
            None => value,
        }
    }

    pub fn as_value(&self) -> Jinja {
        Jinja::from_object(self.clone())
    }

    pub fn take_misses(&self) -> Misses {
        std::mem::take(&mut self.misses())
    }

    pub fn defines(&self, name: &str) -> bool {
        self.definition(name).is_some()
    }

    pub fn names(&self) -> Vec<String> {
        let Renderer { variables, host, scope, locals, .. } = &self.renderer;
        let (set, inventory) = (variables.of(*host), variables.inventory.variables(*host));
        let mut names: Vec<String> =
            (inventory.keys().copied())
                .chain(set.facts.keys().map(String::as_str))
                .chain(set.names_seen_from(scope))
                .chain(set.groups.variables.keys().map(String::as_str))
                .chain(locals.iter().map(|(name, _)| name.as_str()))
                .chain(variables.extra.names())
                .chain(HOST_MAGIC)
                .chain(special::OF_THE_RUN.into_iter().filter(|name| {
                    *name != "ansible_limit" || variables.invocation().limit.is_some()
                }))
                .map(str::to_owned)
                .chain(scope.names())
                .collect();
        let pending = set.facts_pending.iter().flat_map(|(_, names)| names.iter());
        names.extend(pending.copied().chain(set.on_demand()).map(|name| format!("ansible_{name}")));
        names.sort_unstable();
        names.dedup();
        names
    }

    pub fn plain_value(&self, name: &str) -> Result<Option<(Value, Option<Span>)>, RenderError> {
        // Pending facts are left out, because every task reads a dozen connection variables and
        // matching a name against the pending facts is slow.
        match self.present_definition(name) {
            Some(Definition::Written(written)) => {
                let value = self.render(name, &written)?;
                if is_secret_name(name) {
                    self.renderer.note_secrets_in(&value, true);
                }
                Ok(Some((value, Some(written.node.span))))
            }
            Some(Definition::Undecided(error)) => Err(error),
            Some(Definition::Bound(binding)) => Ok(Some(((*self.open(binding)?).clone(), None))),
            Some(Definition::Magic(_)) | None => Ok(None),
        }
    }

    fn misses(&self) -> MutexGuard<'_, Misses> {
        self.misses.lock().unwrap_or_else(PoisonError::into_inner)
    }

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

    /// A fact that is gathered only on demand is unknown until the task that reads it has done so.
    pub(super) fn fact(&self, name: &str) -> Option<Definition> {
        let Renderer { variables, host, .. } = &self.renderer;
        let found = variables.of(*host).fact(name);
        Some(match found? {
            Fact::Bound(binding) => Definition::Bound(binding),
            Fact::OnDemand(short, step) => {
                self.renderer.reads().wanted_facts.insert((*host, short));
                Definition::Bound(Binding::Unknown(step))
            }
            Fact::Unavailable => {
                let error = InputError::new(format!(
                    "Ansible has the fact `{name}`, but enlist cannot gather it"
                ));
                Definition::Undecided(error.hint("read it with a `command` task").into())
            }
        })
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
            settings::VARIABLE => {
                Jinja::from_object(Settings(Self { route: Route::Settings, ..self.clone() }))
            }
            "ansible_facts" => {
                Jinja::from_object(Facts(Self { route: Route::Facts, ..self.clone() }))
            }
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

    fn render(&self, name: &str, written: &Written) -> Result<Value, RenderError> {
        let Written { node, scope, typed } = written;
        let mut nested = self.renderer.in_scope(scope);
        let leaves_template = self.renderer.scope.outside.is_some() && scope.outside.is_none();
        if typed.is_some() || leaves_template {
            nested.locals = Arc::default();
        }
        if nested.is_rendering(node) {
            let error = node.span.error(format!("`{name}` is defined in terms of itself"));
            return Err(error.hint("give the new value a different name").into());
        }
        let variables = &nested.variables;
        let setting =
            variables.extra.get(name).or_else(|| variables.inventory.variable(nested.host, name));
        let is_setting = setting.is_some_and(|setting| setting.span == node.span);
        nested.is_in_setting = is_setting;
        {
            let mut reads = nested.reads();
            if is_setting {
                reads.settings = (reads.settings.0 + 1, Some(node.span.clone()));
            }
            if typed.is_none() {
                reads.secret |= is_secret(name, node);
                if !reads.definitions.iter().rev().take(16).any(|(_, it)| it.span == node.span) {
                    reads.definitions.push((name.to_owned(), node.clone()));
                }
            }
        }
        let nested = nested.deeper(name, &node.span)?;
        let Some(render) = typed else {
            let value = nested.node(node);
            if let (true, Err(RenderError::Undefined(error))) = (is_setting, &value) {
                nested.reads().broken_setting = Some(error.clone());
            }
            return value;
        };
        // With `servers | default([])`, a typo inside the setting must be an error, and not mean
        // "no servers".
        nested.reads().broken_setting = None;
        let value = nested.blaming_setting(node, || render(node, &nested));
        let broken = nested.reads().broken_setting.take();
        broken.map_or(value, |error| Err(error.into()))
    }

    pub(super) fn open(&self, binding: Binding) -> Result<Arc<Value>, RenderError> {
        match binding {
            Binding::Known { value, secret, expected_after } => {
                let mut reads = self.renderer.reads();
                reads.secret |= secret;
                reads.expected_after = reads.expected_after.max(expected_after);
                Ok(value)
            }
            Binding::Unknown(_) if self.renderer.is_guessing => Ok(Arc::new("*".into())),
            Binding::Unknown(step) => {
                self.renderer.reads().unknown = Some(step);
                Err(RenderError::Unknown(step))
            }
            Binding::Missing(why) => Err(RenderError::Undefined(
                InputError::new(&*why).hint("raise --gather-timeout, or add `| default(…)`"),
            )),
        }
    }

    /// Returns the value of a variable whose name is computed during the run.
    pub(super) fn data(&self, name: &str) -> Result<Value, RenderError> {
        let undefined = || {
            let error =
                InputError::new(format!("`{name}` is undefined for {}", self.renderer.host_name()));
            RenderError::Undefined(error.hint("set it, or give the lookup a `default`"))
        };
        let value = self.value_of(name, self.definition(name).ok_or_else(undefined)?)?;
        to_json(&value).map_err(|_| undefined())
    }

    fn resolve(&self, name: &str, definition: Definition) -> Option<Jinja> {
        match definition {
            // `hostvars` holds this context, which would never be dropped if it kept that value.
            Definition::Magic(value) => Some(value),
            _ => self.once(name, || self.value_of(name, definition)),
        }
    }

    pub(super) fn key(&self, name: &str) -> Key {
        (self.renderer.host, self.is_other_host, self.route, name.to_owned())
    }

    /// Reads a name once for each template, and notes why it has no value if it has none.
    fn once(&self, name: &str, read: impl FnOnce() -> Result<Jinja, RenderError>) -> Option<Jinja> {
        let values = || self.values.lock().unwrap_or_else(PoisonError::into_inner);
        let key = self.key(name);
        if let Some(known) = values().get(&key).cloned() {
            return Some(known);
        }
        let value = read().map_err(|error| self.note_miss(name, error)).ok()?;
        values().insert(key, value.clone());
        Some(value)
    }

    pub(super) fn value_of(
        &self,
        name: &str,
        definition: Definition,
    ) -> Result<Jinja, RenderError> {
        self.renderer.reads().volatile |=
            VOLATILE_FACTS.contains(&name.trim_start_matches("ansible_"));
        match definition {
            Definition::Magic(value) => Ok(value),
            Definition::Bound(binding) => {
                let value = self.open(binding)?;
                // A registered result is a map whose keys do not show that it is secret, so its
                // name decides.
                self.renderer.reads().secret |= value.is_object() && is_secret_name(name);
                let part = value.get(0).unwrap_or(&value);
                for (_, fields) in LACKING_FIELDS
                    .iter()
                    .filter(|(keys, _)| keys.iter().all(|key| part.get(key).is_some()))
                {
                    self.misses()
                        .lacking_fields
                        .extend(fields.iter().filter(|field| part.get(field).is_none()));
                }
                self.bound_value(name, &value, || {
                    // The keys of these facts are the names of packages and units, such as `passwd`.
                    if !["packages", "services"].contains(&name.trim_start_matches("ansible_"))
                        || !self.renderer.variables.of(self.renderer.host).facts.contains_key(name)
                            && self.route != Route::Facts
                    {
                        self.renderer.note_secrets_in(&value, is_secret_name(name));
                    }
                })
            }
            Definition::Written(written) => self.written_value(name, &written, || {
                let value = self.render(name, &written)?;
                let is_secret = written.typed.is_none()
                    && (is_secret_name(name) || written.node.span.source().is_secret());
                self.renderer.note_secrets_in(&value, is_secret);
                Ok(value)
            }),
            Definition::Undecided(error) => Err(error),
        }
    }

    pub(super) fn note_miss(&self, name: &str, error: RenderError) {
        let mut misses = self.misses();
        match error {
            RenderError::Unknown(step) => misses.unknown = misses.unknown.max(Some(step)),
            RenderError::Undefined(error) => misses.undefined.push((name.to_owned(), error)),
            // After an unknown value, Jinja may have taken a branch that the real run will not.
            RenderError::Invalid(error) if misses.unknown.is_none() => {
                misses.invalid.get_or_insert(error);
            }
            RenderError::Invalid(_) => {}
        }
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

fn is_secret(name: &str, definition: &Node) -> bool {
    let text = definition.text("").unwrap_or_default();
    !is_switch(text) && is_secret_name(name) || text.contains(PRIVATE_KEY)
}

impl Object for Context {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        let name = key.as_str()?;
        if self.misses().invalid.is_some() {
            return None;
        }
        match name {
            jinja::SEED => return Some(self.renderer.seed(self.span.as_ref()?).into()),
            jinja::NOW => return Some(Chance::get().now.as_microsecond().into()),
            jinja::INCLUDE | jinja::IMPORT => return Some(other_templates::function(self, name)),
            jinja::EXTENDS => {
                return Some(other_templates::extends(
                    self,
                    Vec::from_iter(self.renderer.template.clone()),
                ));
            }
            jinja::BLOCK | jinja::ONLY_BLOCK => return Some(false.into()),
            _ => {}
        }
        match self.definition(name) {
            Some(definition) => self.resolve(name, definition),
            None => lookup::FUNCTIONS.contains(&name).then(|| {
                Jinja::from_object(lookup::Function {
                    context: Self::clone(self),
                    gives_list: name != "lookup",
                })
            }),
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.names().into_iter().map(Jinja::from).collect())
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

/// This prints no variables, since some are secret.
impl fmt::Debug for Context {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("variables")
    }
}
