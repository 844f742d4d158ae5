//! Everything that a run needs, checked as far as it can be without running.

use std::sync::Arc;

use indexmap::IndexSet;
use serde_json::Value;

use super::reach::Reach;
use super::{Review, Settings};
use crate::graph::{Filter, Graph, Selection};
use crate::inventory::{ExtraVars, HostId, Inventory, Pattern};
use crate::playbook::{Numbers, Play, Playbook};
use crate::render::{RenderError, Renderer, Variables, jinja};
use crate::source::{InputError, InputErrors, Node};

pub struct Job {
    pub inventory: Arc<Inventory>,
    pub playbook: Playbook,
    pub settings: Settings,
    pub review: Review,
    pub numbers: Numbers,
    /// By play.
    pub reaches: Vec<Option<Reach>>,
    pub extra: Arc<ExtraVars>,
    pub(super) graph: Graph,
    pub(super) selection: Selection,
}

impl Job {
    pub fn new(
        inventory: Arc<Inventory>,
        extra: Arc<ExtraVars>,
        playbook: Playbook,
        filter: &Filter,
        settings: Settings,
    ) -> Result<Self, InputErrors> {
        let graph = Graph::build(&playbook)?;
        let variables =
            Variables::new(Arc::clone(&inventory), Arc::clone(&extra), Default::default());
        let mut errors = InputErrors::default();
        let play_hosts = playbook
            .plays
            .iter()
            .map(|play| errors.keep(hosts_of(play, &variables)).unwrap_or_default());
        let selection = Selection::new(&playbook, &graph, play_hosts.collect(), filter);
        let reach = |(at, play): (usize, &Play)| {
            let (node, host) = (play.reach.as_ref()?, selection.hosts(at).first().copied());
            let value = before_any_task(node, "reach", play, host, &variables);
            errors.keep(value.and_then(|value| Reach::read(&value, &node.span, &inventory)))
        };
        let reaches = playbook.plays.iter().enumerate().map(reach).collect();
        let (review, numbers) = (Review::None, Numbers::of(&playbook));
        errors.or(Self {
            inventory,
            playbook,
            settings,
            review,
            numbers,
            reaches,
            extra,
            graph,
            selection,
        })
    }

    /// Every host that goes through some play, in the order of the plays.
    pub fn hosts(&self) -> Vec<HostId> {
        let plays = 0..self.playbook.plays.len();
        let hosts: IndexSet<HostId> =
            plays.flat_map(|play| self.selection.hosts(play)).copied().collect();
        hosts.into_iter().collect()
    }

    pub(super) fn new_variables(&self) -> Arc<Variables> {
        Variables::new(
            Arc::clone(&self.inventory),
            Arc::clone(&self.extra),
            self.playbook.set_by_tasks.clone(),
        )
    }
}

/// A play's keyword that is read once, for all its hosts. With none given, any will do.
fn before_any_task(
    node: &Node,
    keyword: &str,
    play: &Play,
    host: Option<HostId>,
    variables: &Arc<Variables>,
) -> Result<Value, InputError> {
    let Some(host) = host.or(variables.inventory.hosts().next()) else {
        return Ok(node.to_value());
    };
    Renderer::new(variables, host, &play.scope).node(node).map_err(|error| match error {
        RenderError::Invalid(error) | RenderError::Undefined(error) => error,
        RenderError::Unknown(_) => node.span.error(format!("`{keyword}` cannot depend on a task")),
    })
}

fn hosts_of(play: &Play, variables: &Arc<Variables>) -> Result<Vec<HostId>, InputError> {
    let rendered = before_any_task(&play.hosts, "hosts", play, None, variables)?;
    let text = match rendered {
        Value::Array(patterns) => patterns.iter().map(jinja::to_text).collect::<Vec<_>>().join(","),
        pattern => jinja::to_text(&pattern),
    };
    if text.is_empty() {
        return Ok(Vec::new());
    }
    variables.inventory.select(&Pattern::parse(&text, &play.hosts.span)?)
}
