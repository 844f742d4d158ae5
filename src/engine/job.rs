//! Everything that a run needs, checked as far as it can be without running.

use std::sync::Arc;

use indexmap::IndexSet;
use serde_json::Value;

use super::Settings;
use crate::graph::{Filter, Graph, Selection};
use crate::inventory::{ExtraVars, HostId, Inventory, Pattern};
use crate::playbook::{Play, Playbook};
use crate::render::{RenderError, Renderer, Variables, jinja};
use crate::source::{InputError, InputErrors};

pub struct Job {
    pub inventory: Arc<Inventory>,
    pub playbook: Playbook,
    pub settings: Settings,
    extra: Arc<ExtraVars>,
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
        errors.or(Self { inventory, playbook, settings, extra, graph, selection })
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

fn hosts_of(play: &Play, variables: &Arc<Variables>) -> Result<Vec<HostId>, InputError> {
    // `hosts` is read before there is a host, so any will do.
    let rendered = match variables.inventory.hosts().next() {
        None => play.hosts.to_value(),
        Some(host) => {
            Renderer::new(variables, host, &play.scope).node(&play.hosts).map_err(|error| {
                match error {
                    RenderError::Invalid(error) | RenderError::Undefined(error) => error,
                    RenderError::Unknown(_) => {
                        play.hosts.span.error("`hosts` cannot depend on a task")
                    }
                }
            })?
        }
    };
    let text = match rendered {
        Value::Array(patterns) => patterns.iter().map(jinja::to_text).collect::<Vec<_>>().join(","),
        pattern => jinja::to_text(&pattern),
    };
    if text.is_empty() {
        return Ok(Vec::new());
    }
    variables.inventory.select(&Pattern::parse(&text, &play.hosts.span)?)
}
