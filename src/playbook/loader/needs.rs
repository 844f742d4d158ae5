//! Works out what each step waits for, which is the step before it or the ids in its `needs`.

use std::ops::Range;

use super::{Frame, Loader};
use crate::playbook::{Edge, EdgeKind};
use crate::render::BranchCondition;
use crate::source::{InputError, Node};

/// A name in `needs` or `notify`.
#[derive(Clone)]
pub struct Reference {
    pub name: Node,
    /// The calls or includes in which to look up the name, outermost first.
    pub namespaces: Vec<usize>,
    pub guess: Option<BranchCondition>,
}

impl Reference {
    pub(super) fn each(names: Option<&Node>, namespaces: &[usize], frame: &Frame) -> Vec<Self> {
        let names = names.map(Node::one_or_many).unwrap_or_default().iter();
        names
            .map(|name| Self {
                name: name.clone(),
                namespaces: namespaces.to_vec(),
                guess: frame.guess,
            })
            .collect()
    }
}

/// What a step waits for, before the names in `needs` are resolved.
#[derive(Clone, Default)]
pub struct Waits {
    pub edge: Option<Edge>,
    pub needs: Vec<Reference>,
}

impl Waits {
    pub fn following(from: Range<usize>) -> Self {
        Self { edge: Some(Edge { from, kind: EdgeKind::Follows }), needs: Vec::new() }
    }

    pub(super) fn and_needs(&self, needs: &Node, frame: &Frame) -> Self {
        let named = Reference::each(Some(needs), &frame.id_namespaces, frame);
        Self { edge: self.edge.clone(), needs: [&self.needs[..], &named].concat() }
    }
}

impl Loader<'_> {
    pub(super) fn declare(
        &mut self,
        node: &Node,
        namespaces: &[usize],
        steps: Range<usize>,
    ) -> Result<Option<(usize, String)>, InputError> {
        let Some(id) = node.get("id") else { return Ok(None) };
        let key = (namespaces.last().copied().unwrap_or(0), id.text("`id`")?.to_owned());
        match self.ids.insert(key.clone(), steps) {
            None => Ok(Some(key)),
            Some(_) => Err(id
                .span
                .error(format!("the id `{}` is used more than once", key.1))
                .hint("rename one of them")),
        }
    }

    pub(super) fn resolve_needs(&mut self) {
        for (step, reference) in std::mem::take(&mut self.needs) {
            let edge = self.needed(&reference);
            let edge = self.keep(reference.guess, edge);
            self.steps[step.0].edges.extend(edge);
        }
    }

    fn needed(&self, Reference { name, namespaces, .. }: &Reference) -> Result<Edge, InputError> {
        let text = name.text("a name in `needs`")?;
        let from = namespaces
            .iter()
            .rev()
            .find_map(|namespace| self.ids.get(&(*namespace, text.to_owned())));
        let from = from.ok_or_else(|| {
            let visible = self.ids.keys().filter(|(namespace, _)| namespaces.contains(namespace));
            let error = name.span.error(format!("no task or play has the id `{text}`"));
            let error = error.hint(format!("add `id: {text}` to the task or play to wait for"));
            error.suggest(text, visible.map(|(_, id)| id.as_str()))
        })?;
        Ok(Edge { from: from.clone(), kind: EdgeKind::Needs(name.span.clone()) })
    }
}
