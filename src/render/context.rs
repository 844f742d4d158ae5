//! What Jinja sees when it asks for a name: precedence, `hostvars`, `groups` and `ansible_facts`.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use minijinja::Value as Jinja;
use minijinja::value::{Enumerator, Object};
use serde_json::Value;

use super::jinja::to_jinja;
use super::{Binding, RenderError, Renderer, Scope, Scoped};
use crate::source::{InputError, Node, Span};
use crate::step::StepId;

const MAX_NESTING: usize = 40;
const MAX_LOOKUPS: usize = 1_000_000;
const HOST_MAGIC: [&str; 5] =
    ["inventory_hostname", "inventory_hostname_short", "group_names", "groups", "ansible_facts"];
const PASSWORDS: [&str; 4] =
    ["ansible_become_password", "ansible_become_pass", "ansible_password", "ansible_ssh_pass"];

/// The lookups of one render that gave no value. Jinja is told only "undefined".
#[derive(Default)]
pub struct Misses {
    pub unknown: Option<StepId>,
    pub invalid: Option<InputError>,
    /// Variables that are defined, but in terms of something that is not.
    pub undefined: Vec<(String, InputError)>,
}

#[derive(Clone)]
pub struct Context {
    renderer: Renderer,
    misses: Arc<Mutex<Misses>>,
    /// Reached through `hostvars` from another host.
    is_foreign: bool,
}

enum Definition {
    Written(Scoped, Arc<Scope>),
    Bound(Binding),
    Magic(Jinja),
}

impl Context {
    pub fn new(renderer: Renderer) -> Self {
        Self { renderer, misses: Arc::default(), is_foreign: false }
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
        let mut names: Vec<String> = (inventory.keys().copied())
            .chain(set.facts.keys().chain(set.set.keys()).map(String::as_str))
            .chain(scope.names())
            .chain(locals.iter().map(|(name, _)| name.as_str()))
            .chain(variables.extra.names())
            .chain(HOST_MAGIC)
            .map(str::to_owned)
            .collect();
        let pending = set.facts_pending.iter().flat_map(|(_, names)| names.iter());
        names.extend(pending.map(|name| format!("ansible_{name}")));
        names.sort_unstable();
        names.dedup();
        names
    }

    pub fn plain_value(&self, name: &str) -> Result<Option<(Value, Option<Span>)>, RenderError> {
        // Every task asks for a dozen connection variables, and guessing at facts is slow.
        match self.present_definition(name) {
            Some(Definition::Written(written, scope)) => {
                let (Scoped::Variable(node) | Scoped::Parameter(node, _)) = &written;
                Ok(Some((self.render(name, &written, scope)?, Some(node.span.clone()))))
            }
            Some(Definition::Bound(binding)) => Ok(Some(((*self.open(binding)?).clone(), None))),
            Some(Definition::Magic(_)) | None => Ok(None),
        }
    }

    fn misses(&self) -> MutexGuard<'_, Misses> {
        self.misses.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn definition(&self, name: &str) -> Option<Definition> {
        let Renderer { variables, host, .. } = &self.renderer;
        let awaited_fact = || variables.of(*host).fact(name).map(Definition::Bound);
        self.present_definition(name).or_else(awaited_fact)
    }

    /// Ansible's precedence, highest first.
    fn present_definition(&self, name: &str) -> Option<Definition> {
        let Renderer { variables, host, scope, locals, .. } = &self.renderer;
        let written =
            |node: &Node| Definition::Written(Scoped::Variable(node.clone()), Arc::clone(scope));
        if let Some((_, binding)) = locals.iter().rfind(|(local, _)| local == name) {
            return Some(Definition::Bound(binding.clone()));
        }
        let in_scope = scope.find(name);
        if let Some((parameter @ Scoped::Parameter(..), caller)) = in_scope {
            return Some(Definition::Written(parameter.clone(), Arc::clone(caller)));
        }
        let in_inventory = variables.inventory.variable(*host, name);
        let is_fact = name.starts_with("ansible_") && in_inventory.is_none();
        if self.is_foreign && (is_fact || variables.set_by_tasks.contains(name)) {
            self.renderer.reads().other_hosts = true;
        }
        let is_past =
            |step| !self.is_foreign || !self.renderer.reads().steps_to_come.contains(&step);
        self.magic(name)
            .map(Definition::Magic)
            .or_else(|| variables.extra.get(name).map(written))
            .or_else(|| variables.of(*host).last_set(name, is_past).map(Definition::Bound))
            .or_else(|| {
                in_scope.map(|(found, _)| Definition::Written(found.clone(), Arc::clone(scope)))
            })
            .or_else(|| variables.of(*host).facts.get(name).cloned().map(Definition::Bound))
            .or_else(|| in_inventory.map(written))
            .or_else(|| self.connection_default(name).map(Definition::Magic))
    }

    fn connection_default(&self, name: &str) -> Option<Jinja> {
        (name == "ansible_host")
            .then(|| self.renderer.variables.inventory.name(self.renderer.host).into())
    }

    fn magic(&self, name: &str) -> Option<Jinja> {
        let (variables, host) = (&self.renderer.variables, self.renderer.host);
        let inventory = &variables.inventory;
        Some(match name {
            "inventory_hostname" => inventory.name(host).into(),
            "inventory_hostname_short" => {
                let name = inventory.name(host);
                let is_address = name.parse::<std::net::IpAddr>().is_ok();
                name.split('.').next().filter(|_| !is_address).unwrap_or(name).into()
            }
            "inventory_dir" => inventory.directory()?.to_string_lossy().into_owned().into(),
            "group_names" => inventory.group_names(host).into_iter().map(Jinja::from).collect(),
            "hostvars" => Jinja::from_object(HostVars(self.clone())),
            "ansible_facts" => Jinja::from_object(Facts(self.clone())),
            "groups" => {
                let members = |group| {
                    let names = inventory.members(group)?.iter().map(|host| inventory.name(*host));
                    Some((group, names.map(Jinja::from).collect::<Jinja>()))
                };
                let groups = inventory.groups().chain(["dns", "nodes", "control_plane"]);
                variables
                    .groups
                    .get_or_init(|| Jinja::from_pairs(groups.filter_map(members)))
                    .clone()
            }
            _ => return None,
        })
    }

    fn render(
        &self,
        name: &str,
        written: &Scoped,
        scope: Arc<Scope>,
    ) -> Result<Value, RenderError> {
        let (Scoped::Variable(node) | Scoped::Parameter(node, _)) = written;
        let mut nested = self.renderer.in_scope(&scope);
        let this = (nested.host, node.span.clone());
        if nested.rendering.contains(&this) {
            let error = node.span.error(format!("`{name}` is defined in terms of itself"));
            return Err(error.hint("give the new value a name of its own").into());
        }
        let variables = &nested.variables;
        let setting =
            variables.extra.get(name).or_else(|| variables.inventory.variable(nested.host, name));
        let is_setting = setting.is_some_and(|setting| setting.span == node.span);
        let lookups = {
            let mut reads = nested.reads();
            if is_setting {
                reads.settings = (reads.settings.0 + 1, Some(node.span.clone()));
            }
            reads.secret |= PASSWORDS.contains(&name);
            reads.lookups += 1;
            reads.lookups
        };
        if nested.rendering.len() >= MAX_NESTING || lookups > MAX_LOOKUPS {
            return Err(node.span.error(format!(
                "`{name}` is past the limit of {MAX_NESTING} nested variables and {MAX_LOOKUPS} lookups for a task"
            )).into());
        }
        nested.rendering.push(this);
        let Scoped::Parameter(_, render) = written else {
            let value = nested.node(node);
            if let (true, Err(RenderError::Undefined(error))) = (is_setting, &value) {
                nested.reads().broken_setting = Some(error.clone());
            }
            return value;
        };
        // With `node_taints | default([])`, a typo inside the setting must not mean "no taints".
        nested.reads().broken_setting = None;
        let value = nested.blaming_setting(node, || render(node, &nested));
        let broken = nested.reads().broken_setting.take();
        broken.map_or(value, |error| Err(error.into()))
    }

    fn open(&self, binding: Binding) -> Result<Arc<Value>, RenderError> {
        match binding {
            Binding::Known { value, secret, expected_after } => {
                let mut reads = self.renderer.reads();
                reads.secret |= secret;
                reads.expected_after = reads.expected_after.max(expected_after);
                Ok(value)
            }
            Binding::Unknown(step) => Err(RenderError::Unknown(step)),
            Binding::Missing(why) => Err(RenderError::Undefined(
                InputError::new(&*why).hint("raise --gather-timeout, or add `| default(…)`"),
            )),
        }
    }

    fn resolve(&self, name: &str, definition: Definition) -> Option<Jinja> {
        let result = match definition {
            Definition::Magic(value) => Ok(value),
            Definition::Bound(binding) => self.open(binding).map(|value| to_jinja(&value)),
            Definition::Written(node, scope) => {
                self.render(name, &node, scope).map(|value| to_jinja(&value))
            }
        };
        let mut misses = self.misses();
        match result {
            Ok(value) => return Some(value),
            Err(RenderError::Unknown(step)) => misses.unknown = misses.unknown.max(Some(step)),
            Err(RenderError::Undefined(error)) => misses.undefined.push((name.to_owned(), error)),
            // After an unknown value, Jinja may have taken a branch that the real run will not.
            Err(RenderError::Invalid(error)) if misses.unknown.is_none() => {
                misses.invalid.get_or_insert(error);
            }
            Err(RenderError::Invalid(_)) => {}
        }
        None
    }
}

impl Object for Context {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        let name = key.as_str()?;
        if self.misses().invalid.is_some() {
            return None;
        }
        self.resolve(name, self.definition(name)?)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.names().into_iter().map(Jinja::from).collect())
    }
}

#[derive(Debug)]
struct HostVars(Context);

impl Object for HostVars {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        let mut other = self.0.clone();
        let host = other.renderer.variables.inventory.find(key.as_str()?)?;
        other.is_foreign |= host != other.renderer.host;
        other.renderer.host = host;
        other.renderer.scope = Arc::default();
        other.renderer.locals = Arc::default();
        Some(Jinja::from_object(other))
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
        let binding = renderer.variables.of(renderer.host).fact(&format!("ansible_{name}"))?;
        self.0.resolve(name, Definition::Bound(binding))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let variables = self.0.renderer.variables.of(self.0.renderer.host);
        if let Some((step, _)) = variables.facts_pending {
            self.0.misses().unknown = Some(step);
        }
        let gathered =
            variables.facts.iter().filter(|(_, fact)| !matches!(fact, Binding::Missing(_)));
        Enumerator::Values(
            gathered.map(|(name, _)| name.trim_start_matches("ansible_").into()).collect(),
        )
    }
}

/// Shows no variable: some are secret.
impl fmt::Debug for Context {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("variables")
    }
}
