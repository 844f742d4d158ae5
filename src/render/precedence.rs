//! Decides which definition of a variable takes precedence.

use std::sync::Arc;

use minijinja::Value as Jinja;

use super::context::Context;
use super::variables::Stored;
use super::{Binding, OtherHosts, Owner, Rank, RenderError, Scope, Scoped, TypedRender};
use crate::source::Node;

pub enum Definition {
    Written(Written),
    Bound(Binding),
    Magic(Jinja),
    /// It is not known which definition applies.
    Undecided(RenderError),
}

/// A value in a file, and the scope to render it in.
pub struct Written {
    pub node: Node,
    pub scope: Arc<Scope>,
    /// Only a template's parameter has a type.
    pub typed: Option<TypedRender>,
}

impl Definition {
    fn written(node: &Node, scope: &Arc<Scope>) -> Self {
        Self::Written(Written { node: node.clone(), scope: Arc::clone(scope), typed: None })
    }
}

impl Context {
    pub(super) fn definition(&self, name: &str) -> Option<Definition> {
        let (variables, host) = (&self.renderer.variables, self.renderer.host);
        let perhaps_set = || variables.of(host).may_be_set(name).map(Binding::Unknown);
        (self.present_definition(name))
            .or_else(|| self.weak_magic(name).map(Definition::Magic))
            .or_else(|| self.fact(name))
            .or_else(|| perhaps_set().map(Definition::Bound))
    }

    /// Follows Ansible's precedence, highest first. A template's own names come before all others.
    pub(super) fn present_definition(&self, name: &str) -> Option<Definition> {
        let (variables, scope) = (&self.renderer.variables, &self.renderer.scope);
        if let Some((_, binding)) = self.renderer.locals.iter().rfind(|(local, _)| local == name) {
            self.renderer.note_item_read();
            return Some(Definition::Bound(binding.clone()));
        }
        let in_inventory = variables.inventory.variable(self.renderer.host, name);
        let is_fact = name.starts_with("ansible_") && in_inventory.is_none();
        if self.is_other_host && (is_fact || variables.is_set_by_tasks(name)) {
            let of_play = scope.play.and_then(|play| variables.play_hosts(play));
            let is_outside = of_play.is_some_and(|it| it.number_of(self.renderer.host).is_none());
            let hosts = if is_outside { OtherHosts::OfOtherPlays } else { OtherHosts::OfThisPlay };
            self.renderer.reads().depend_on(hosts);
        }
        let mut own = scope.caller().and_then(|_| self.in_scope(scope, name));
        let from = |found: &mut Option<(Rank, Definition)>, rank| {
            found.take_if(|(has, _)| *has >= rank).map(|(_, definition)| definition)
        };
        let owner = Some(scope.owner(name)).filter(|owner| *owner != Owner::Playbook);
        let private = from(&mut own, Rank::Parameter)
            .or_else(|| self.magic(name))
            .or_else(|| from(&mut own, Rank::RoleParameter))
            .or_else(|| self.set_by_task(owner?, name, scope))
            .or_else(|| from(&mut own, Rank::Play));
        if private.is_some() {
            return private;
        }
        let outside = scope.outside.as_ref().unwrap_or(scope);
        if let Some(node) = variables.extra.get(name) {
            return Some(Definition::written(node, outside));
        }
        let mut shared = self.in_scope(outside, name);
        from(&mut shared, Rank::RoleParameter)
            .or_else(|| self.set_by_task(Owner::Playbook, name, outside))
            .or_else(|| from(&mut shared, Rank::Play))
            .or_else(|| {
                variables.of(self.renderer.host).facts.get(name).cloned().map(Definition::Bound)
            })
            .or_else(|| {
                self.renderer.count_read_of(name);
                let groups = &variables.of(self.renderer.host).groups;
                let unknown = groups
                    .unknown_variables
                    .get(name)
                    .map(|step| Definition::Bound(Binding::Unknown(*step)));
                unknown.or_else(|| {
                    Some(Definition::written(groups.variables.get(name).or(in_inventory)?, outside))
                })
            })
            .or_else(|| from(&mut own, Rank::Default))
            .or_else(|| from(&mut shared, Rank::Default))
    }

    fn in_scope(&self, scope: &Arc<Scope>, name: &str) -> Option<(Rank, Definition)> {
        scope.layers_with(name).into_iter().find_map(|layer| {
            let applies = layer.condition.as_ref().map_or(Ok(true), |holds| holds(&self.renderer));
            let definition = match (applies, layer.values.get(name)?) {
                (Ok(false), _) => return None,
                (Err(error), _) => Definition::Undecided(error),
                // This lets `remote_user`, which defines `ansible_user`, also read that variable.
                (_, Scoped::Variable(node))
                    if name.starts_with("ansible_")
                        && layer.rank == Rank::Default
                        && self.renderer.is_rendering(node) =>
                {
                    return None;
                }
                (_, Scoped::Variable(node)) => Definition::written(node, scope),
                // This lets `default: "{{ port | default(53) }}"` read the setting of the same
                // name.
                (_, Scoped::Parameter(node, _)) if self.renderer.is_rendering(node) => return None,
                (_, Scoped::Parameter(node, typed)) => Definition::Written(Written {
                    node: node.clone(),
                    scope: scope.parameters_only(),
                    typed: Some(Arc::clone(typed)),
                }),
                (_, Scoped::Data(value)) => Definition::Bound(Binding::plain(value.clone())),
                (_, Scoped::Iteration(condition)) => {
                    self.set_by_task(Owner::Iteration(*condition), name, scope)?
                }
            };
            Some((layer.rank, definition))
        })
    }

    fn set_by_task(&self, owner: Owner, name: &str, scope: &Arc<Scope>) -> Option<Definition> {
        let is_past = |step| {
            !self.is_other_host || !self.renderer.reads().is_future_step(self.renderer.host, step)
        };
        let stored = self.renderer.variables.of(self.renderer.host).last_set(owner, name, is_past);
        Some(match stored? {
            Stored::Data(binding) => Definition::Bound(binding),
            Stored::Written { node, secret } => {
                self.renderer.reads().secret |= secret;
                Definition::written(&node, scope)
            }
        })
    }
}
