//! Resolves the names that Jinja asks for, and records what that reads.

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
    pub(super) route: Route,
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

    pub(super) fn by_route(&self, route: Route) -> Self {
        Self { route, ..self.clone() }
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

    pub(super) fn misses(&self) -> MutexGuard<'_, Misses> {
        self.misses.lock().unwrap_or_else(PoisonError::into_inner)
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

    pub(super) fn resolve(&self, name: &str, definition: Definition) -> Option<Jinja> {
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
    pub(super) fn once(
        &self,
        name: &str,
        read: impl FnOnce() -> Result<Jinja, RenderError>,
    ) -> Option<Jinja> {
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

/// This prints no variables, since some are secret.
impl fmt::Debug for Context {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("variables")
    }
}
