//! The variables that a playbook defines around a task. A template call starts a new scope.

use std::sync::{Arc, Mutex, PoisonError};

use indexmap::IndexMap;
use serde_json::Value;

use super::{BranchCondition, RenderError, Renderer};
use crate::render::LocalFiles;
use crate::source::Node;

/// The variables that the plays, roles, blocks and includes around a task define, up to the nearest
/// template call.
#[derive(Clone, Default)]
pub struct Scope {
    /// The layers, outermost first.
    layers: Vec<Arc<Layer>>,
    /// The variables that roles expose to a whole play or template, including its earlier tasks.
    exposed: Arc<Mutex<Vec<Arc<Layer>>>>,
    call: Option<Arc<Call>>,
    /// Inside a template, the scope in which the playbook made the outermost call.
    pub(super) outside: Option<Arc<Scope>>,
    /// Where lookups find their files.
    pub(super) files: Option<Arc<LocalFiles>>,
    pub(super) play: Option<usize>,
}

#[derive(Clone)]
pub struct Layer {
    pub rank: Rank,
    pub values: IndexMap<String, Scoped>,
    /// Whether the layer applies to a host, if that differs between hosts.
    pub condition: Option<Condition>,
}

pub type Condition = Arc<dyn Fn(&Renderer) -> Result<bool, RenderError> + Send + Sync>;

/// Ansible's variable precedence, lowest first. Within a rank, the innermost definition wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// A role's default, which the inventory overrides.
    Default,
    Play,
    Role,
    Task,
    /// A parameter of a role. This rank and those above it override `set_fact` and `register`.
    RoleParameter,
    /// A variable that is passed to an include.
    Passed,
    /// A template's parameter, which nothing overrides.
    Parameter,
}

#[derive(Clone)]
pub enum Scoped {
    /// A variable, which is rendered where it is used.
    Variable(Node),
    /// A template's parameter. It can read the other parameters, but not the template's `vars`.
    Parameter(Node, TypedRender),
    /// A value that is never rendered.
    Data(Value),
    /// A loop variable of an include. Each host has its own value for this branch.
    Iteration(BranchCondition),
}

/// Renders a parameter's value and converts it to the parameter's type.
pub type TypedRender = Arc<dyn Fn(&Node, &Renderer) -> Result<Value, RenderError> + Send + Sync>;

/// The namespace in which a task sets a variable.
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

    /// Returns the scope of a template that is called from this one. `number` identifies the call.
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

    /// A name that starts with `ansible_` describes the host, so it is never private to a template.
    pub fn owner(&self, name: &str) -> Owner {
        let mut calls = std::iter::successors(self.call.as_ref(), |call| call.caller.call.as_ref());
        let private_to = calls.find(|call| call.exports.iter().all(|export| export != name));
        let private_to = private_to.filter(|_| !name.starts_with("ansible_"));
        private_to.map_or(Owner::Playbook, |call| Owner::Call(call.number))
    }

    pub(super) fn caller(&self) -> Option<&Arc<Self>> {
        self.call.as_ref().map(|call| &call.caller)
    }

    pub(super) fn parameters_only(&self) -> Arc<Self> {
        let layers = self.layers.iter().take(1).cloned().collect();
        Arc::new(Self { layers, exposed: Arc::default(), ..self.clone() })
    }

    /// Returns the scope for `hostvars`, which has no `vars`, but has what tasks have set,
    /// including in this call.
    pub(super) fn emptied(&self) -> Arc<Self> {
        let (call, files) =
            (self.call.clone(), self.outside.as_deref().unwrap_or(self).files.clone());
        Arc::new(Self { call, files, play: self.play, ..Self::default() })
    }

    /// Returns each layer that defines a name, highest precedence first.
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
