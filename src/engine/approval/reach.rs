//! A play's `reach`: where it may change something, and with which modules.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::Value;

use crate::host::{Action, Site};
use crate::inventory::{HostId, Inventory, Pattern};
use crate::modules::Module;
use crate::render::jinja;
use crate::source::{InputError, Span};

pub struct Reach {
    hosts: Vec<(HashSet<HostId>, Modules)>,
    /// The playbook's key for the system that the gateway answers for is `cluster`.
    gateway: Modules,
    controller: Modules,
    span: Span,
    /// For the report, each thing that may be changed, with `all` or the modules' names.
    pub declared: IndexMap<String, Vec<String>>,
}

enum Modules {
    All,
    Only(Vec<&'static str>),
}

impl Reach {
    pub(crate) fn read(
        value: &Value,
        span: &Span,
        inventory: &Inventory,
    ) -> Result<Self, InputError> {
        const FORM: &str = "write `reach: {hosts: {GROUP: all}, cluster: [MODULE, …]}`";
        let map = |value: &Value| {
            value.as_object().cloned().ok_or_else(|| span.error("this must be a map").hint(FORM))
        };
        let none = || Modules::Only(Vec::new());
        let mut reach = Self {
            hosts: Vec::new(),
            gateway: none(),
            controller: none(),
            span: span.clone(),
            declared: IndexMap::new(),
        };
        for (key, value) in map(value)? {
            match key.as_str() {
                "cluster" => reach.gateway = reach.declare("the cluster", &value)?,
                "controller" => reach.controller = reach.declare("the controller", &value)?,
                "hosts" => {
                    for (pattern, modules) in map(&value)? {
                        let hosts = Pattern::parse(&pattern, &span.narrow_to(&pattern))?;
                        let modules = reach.declare(&pattern, &modules)?;
                        reach
                            .hosts
                            .push((inventory.select(&hosts)?.into_iter().collect(), modules));
                    }
                }
                _ => {
                    let error = span.narrow_to(&key).error(format!("`reach` has no `{key}`"));
                    return Err(error.suggest(&key, ["hosts", "cluster", "controller"]));
                }
            }
        }
        Ok(reach)
    }

    pub(crate) fn allows_commands_on_controller(&self) -> bool {
        self.controller.contains("shell")
    }

    /// Refuses the first action that `module` may not run for `target`.
    pub(crate) fn check(
        &self,
        module: &str,
        (target, target_name): (HostId, &str),
        is_on_controller: bool,
        actions: &[Action],
    ) -> Result<(), String> {
        let covers = |(hosts, modules): &(HashSet<_>, Modules)| {
            hosts.contains(&target) && modules.contains(module)
        };
        for action in actions {
            let site = if is_on_controller && action.site() == Site::Host {
                Site::Controller
            } else {
                action.site()
            };
            let subject = match site {
                Site::Host if !self.hosts.iter().any(covers) => target_name,
                Site::Controller if !self.controller.contains(module) => "the controller",
                _ if action.uses_the_gateway() && !self.gateway.contains(module) => "the cluster",
                _ => continue,
            };
            return Err(format!(
                "the play's reach, at {}, does not let `{module}` change {subject}, so this is refused: {}",
                self.span,
                action.describe()
            ));
        }
        Ok(())
    }

    fn declare(&mut self, subject: &str, value: &Value) -> Result<Modules, InputError> {
        let listed = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let names: Vec<String> = listed.iter().map(jinja::to_text).collect();
        self.declared.insert(subject.to_owned(), names.clone());
        if names.iter().any(|name| name == "all") {
            return Ok(Modules::All);
        }
        let find = |name: &String| {
            Module::find_reported(name).map(Module::name).ok_or_else(|| {
                let error = self.span.narrow_to(name).error(format!("there is no module `{name}`"));
                error
                    .hint("write `all`, or a list of modules")
                    .suggest(name, Module::all().map(Module::name))
            })
        };
        names.iter().map(find).collect::<Result<_, _>>().map(Modules::Only)
    }
}

impl Modules {
    fn contains(&self, module: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.contains(&module),
        }
    }
}
