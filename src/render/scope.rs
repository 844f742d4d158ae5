//! The variables that a playbook puts around a task, and the wall around a template call.

use std::sync::{Arc, Mutex, PoisonError};

use indexmap::IndexMap;
use serde_json::Value;

use super::{BranchCondition, RenderError, Renderer};
use crate::render::LocalFiles;
use crate::source::Node;

/// What the plays, roles, blocks and includes around a task define, up to the nearest template call.
#[derive(Clone, Default)]
pub struct Scope {
    /// Outermost first.
    layers: Vec<Arc<Layer>>,
    /// What roles show to a whole play or template, also to the tasks above them.
    exposed: Arc<Mutex<Vec<Arc<Layer>>>>,
    call: Option<Arc<Call>>,
    /// In a template: the scope in which the playbook made the outermost call.
    pub(super) outside: Option<Arc<Scope>>,
    /// Where lookups find their files.
    pub(super) files: Option<Arc<LocalFiles>>,
    pub(super) play: Option<usize>,
}

#[derive(Clone)]
pub struct Layer {
    pub rank: Rank,
    pub values: IndexMap<String, Scoped>,
    /// Whether the layer counts on a host, if that differs between hosts.
    pub condition: Option<Condition>,
}

pub type Condition = Arc<dyn Fn(&Renderer) -> Result<bool, RenderError> + Send + Sync>;

/// Ansible's precedence, weakest first. Within a rank the innermost definition wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// A role's default, which the inventory overrides.
    Default,
    Play,
    Role,
    Task,
    /// Handed to a role. From here on, a rank wins over `set_fact` and `register`.
    RoleParameter,
    /// Handed to an include.
    Passed,
    /// A template's parameter, which nothing overrides.
    Parameter,
}

#[derive(Clone)]
pub enum Scoped {
    /// Rendered where it is used.
    Variable(Node),
    /// A template's parameter. Its renderer sees the other parameters, and none of the template's `vars`.
    Parameter(Node, TypedRender),
    /// Never rendered.
    Data(Value),
    /// What the loop over an include gave this turn, on the host that asks.
    Iteration(BranchCondition),
}

/// Renders a parameter's value and brings it to the parameter's type.
pub type TypedRender = Arc<dyn Fn(&Node, &Renderer) -> Result<Value, RenderError> + Send + Sync>;

/// Whose variable a task sets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Owner {
    Playbook,
    Call(usize),
    Iteration(BranchCondition),
}

struct Call {
    number: usize,
    exports: Vec<String>,
    caller: Arc<Scope>,
}

impl Layer {
    pub fn new(rank: Rank, values: impl IntoIterator<Item = (String, Scoped)>) -> Self {
        Self { rank, values: values.into_iter().collect(), condition: None }
    }
}

impl Scope {
    pub fn for_play(&self, play: usize) -> Arc<Self> {
        Arc::new(Self { play: Some(play), exposed: Arc::default(), ..self.clone() })
    }

    pub fn nest(self: &Arc<Self>, layer: Layer) -> Arc<Self> {
        if layer.values.is_empty() {
            return Arc::clone(self);
        }
        let mut nested = Self::clone(self);
        nested.layers.push(Arc::new(layer));
        Arc::new(nested)
    }

    pub fn with_files(&self, files: &Arc<LocalFiles>) -> Arc<Self> {
        Arc::new(Self { files: Some(Arc::clone(files)), ..self.clone() })
    }

    pub fn expose(&self, layer: Layer) {
        self.exposed.lock().unwrap_or_else(PoisonError::into_inner).push(Arc::new(layer));
    }

    /// The scope of a template that is called from this one. `number` is the call's own.
    pub fn call(
        self: &Arc<Self>,
        number: usize,
        parameters: Vec<(String, Scoped)>,
        exports: Vec<String>,
    ) -> Arc<Self> {
        Arc::new(Self {
            layers: vec![Arc::new(Layer::new(Rank::Parameter, parameters))],
            exposed: Arc::default(),
            call: Some(Arc::new(Call { number, exports, caller: Arc::clone(self) })),
            outside: Some(Arc::clone(self.outside.as_ref().unwrap_or(self))),
            files: None,
            play: self.play,
        })
    }

    /// A name that starts with `ansible_` describes the host, so no template keeps it to itself.
    pub fn owner(&self, name: &str) -> Owner {
        let mut calls = std::iter::successors(self.call.as_ref(), |call| call.caller.call.as_ref());
        let keeper = calls.find(|call| call.exports.iter().all(|export| export != name));
        let keeper = keeper.filter(|_| !name.starts_with("ansible_"));
        keeper.map_or(Owner::Playbook, |call| Owner::Call(call.number))
    }

    pub(super) fn caller(&self) -> Option<&Arc<Self>> {
        self.call.as_ref().map(|call| &call.caller)
    }

    pub(super) fn parameters_only(&self) -> Arc<Self> {
        let layers = self.layers.iter().take(1).cloned().collect();
        Arc::new(Self { layers, exposed: Arc::default(), ..self.clone() })
    }

    /// For `hostvars`, which has what tasks set, in this call too, and no `vars`.
    pub(super) fn emptied(&self) -> Arc<Self> {
        let (call, files) =
            (self.call.clone(), self.outside.as_deref().unwrap_or(self).files.clone());
        Arc::new(Self { call, files, play: self.play, ..Self::default() })
    }

    /// Each layer that defines a name, strongest first.
    pub(super) fn layers_with(&self, name: &str) -> Vec<Arc<Layer>> {
        let exposed = self.exposed.lock().unwrap_or_else(PoisonError::into_inner);
        let layers = exposed.iter().chain(&self.layers).rev();
        let mut found: Vec<_> =
            layers.filter(|layer| layer.values.contains_key(name)).cloned().collect();
        found.sort_by_key(|layer| std::cmp::Reverse(layer.rank));
        found
    }

    pub(super) fn names(&self) -> Vec<String> {
        let outside = self.outside.as_ref().map(|outside| outside.names()).unwrap_or_default();
        let exposed = self.exposed.lock().unwrap_or_else(PoisonError::into_inner);
        let layers = exposed.iter().chain(&self.layers);
        layers.flat_map(|layer| layer.values.keys().cloned()).chain(outside).collect()
    }
}
