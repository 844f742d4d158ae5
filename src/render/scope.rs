//! The variables that a playbook puts around a task.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::{RenderError, Renderer};
use crate::source::Node;

/// One of a chain of scopes: a play, a block, a template call or a task.
#[derive(Default)]
pub struct Scope {
    parent: Option<Arc<Scope>>,
    values: IndexMap<String, Scoped>,
}

#[derive(Clone)]
pub enum Scoped {
    /// Rendered where it is used. `set_fact`, `register` and `-e` win over it.
    Variable(Node),
    /// A template's parameter, which nothing overrides. It is rendered where the call stands, so
    /// `with: { servers: "{{ servers }}" }` does not refer to itself.
    Parameter(Node, TypedRender),
}

/// Renders a parameter's value and brings it to the parameter's type.
pub type TypedRender = Arc<dyn Fn(&Node, &Renderer) -> Result<Value, RenderError> + Send + Sync>;

impl Scope {
    pub fn nest(self: &Arc<Self>, values: impl IntoIterator<Item = (String, Scoped)>) -> Arc<Self> {
        let values: IndexMap<_, _> = values.into_iter().collect();
        if values.is_empty() {
            return Arc::clone(self);
        }
        Arc::new(Self { parent: Some(Arc::clone(self)), values })
    }

    fn chain(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |scope| scope.parent.as_deref())
    }

    /// The innermost definition of a name, and the scope around the one that holds it.
    pub(super) fn find(&self, name: &str) -> Option<(&Scoped, &Arc<Self>)> {
        self.chain().find_map(|scope| Some((scope.values.get(name)?, scope.parent.as_ref()?)))
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.chain().flat_map(|scope| scope.values.keys().map(String::as_str))
    }
}
