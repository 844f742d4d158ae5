//! Which hosts run which steps, given each play's `hosts`, `--limit` and the tags.

use std::collections::HashSet;

use super::Graph;
use crate::inventory::HostId;
use crate::playbook::{EdgeKind, Playbook, Step, StepKind};
use crate::step::StepId;

#[derive(Clone, Default)]
pub struct Filter {
    pub limit: Option<HashSet<HostId>>,
    pub tags: Vec<String>,
    pub skip_tags: Vec<String>,
}

pub struct Selection {
    /// For each play, the hosts that go through it.
    hosts: Vec<Vec<HostId>>,
    /// For each step, whether those hosts run it or only pass it.
    runs: Vec<bool>,
    filter: Filter,
}

impl Selection {
    /// `play_hosts` is what each play's `hosts` matches.
    pub fn new(
        playbook: &Playbook,
        graph: &Graph,
        play_hosts: Vec<Vec<HostId>>,
        filter: &Filter,
    ) -> Self {
        let is_chosen =
            |host: &HostId| filter.limit.as_ref().is_none_or(|limit| limit.contains(host));
        let hosts: Vec<Vec<HostId>> = play_hosts
            .iter()
            .map(|hosts| hosts.iter().copied().filter(is_chosen).collect())
            .collect();
        let has_tags = |step: StepId| filter.selects_step(playbook.step(step));
        let steps = (0..playbook.steps.len()).map(StepId);
        let runs =
            steps.clone().map(|step| !hosts[playbook.step(step).play].is_empty() && has_tags(step));
        let mut selection = Self { runs: runs.collect(), hosts, filter: filter.clone() };

        // A step that the chosen hosts need stays, even if the limit leaves none of its play's hosts.
        let mut unchecked: Vec<StepId> = steps.filter(|step| selection.runs(*step)).collect();
        while let Some(step) = unchecked.pop() {
            for (needed, _) in
                graph.before(step).filter(|(_, kind)| matches!(kind, EdgeKind::Needs(_)))
            {
                let play = playbook.step(needed).play;
                if selection.runs(needed) || !has_tags(needed) || play_hosts[play].is_empty() {
                    continue;
                }
                selection.hosts[play].clone_from(&play_hosts[play]);
                let branch_conditions = playbook
                    .step(needed)
                    .settings()
                    .map_or(&[][..], |settings| &settings.branch_conditions);
                let is_needed_too = |step: &StepId| match &playbook.step(*step).kind {
                    StepKind::Start | StepKind::Facts(_) | StepKind::ControlStep { .. } => true,
                    StepKind::Flush { ends_play, .. } => *ends_play,
                    StepKind::Include(_) => {
                        branch_conditions.iter().any(|branch| branch.decided_by == *step)
                    }
                    StepKind::Task(_) | StepKind::Handler { .. } => false,
                };
                for kept in playbook.plays[play]
                    .steps
                    .clone()
                    .map(StepId)
                    .filter(is_needed_too)
                    .chain([needed])
                {
                    if !std::mem::replace(&mut selection.runs[kept.0], true) {
                        unchecked.push(kept);
                    }
                }
            }
        }
        selection
    }

    pub fn hosts(&self, play: usize) -> &[HostId] {
        &self.hosts[play]
    }

    pub fn runs(&self, step: StepId) -> bool {
        self.runs[step.0]
    }

    /// Like [`Self::runs`], for a step that may have been loaded during the run.
    pub fn runs_any(&self, playbook: &Playbook, step: StepId) -> bool {
        self.runs
            .get(step.0)
            .copied()
            .unwrap_or_else(|| self.filter.selects_step(playbook.step(step)))
    }
}

impl Filter {
    fn selects_step(&self, step: &Step) -> bool {
        match &step.kind {
            StepKind::Task(task) | StepKind::Facts(task) => self.selects(&task.settings.tags),
            StepKind::Flush { ends_play: false, settings } => self.selects(&settings.tags),
            StepKind::Include(include) => self.selects(&include.settings.tags),
            _ => true,
        }
    }

    /// Follows Ansible's rules, with its special tags.
    fn selects(&self, tags: &[String]) -> bool {
        let has = |list: &[String], tag: &str| list.iter().any(|listed| listed == tag);
        let matches = |list: &[String]| {
            tags.iter().any(|tag| has(list, tag)) || has(list, "untagged") && tags.is_empty()
        };
        let in_bulk = |list: &[String]| has(list, "all") || has(list, "tagged") && !tags.is_empty();
        let chosen = has(tags, "always")
            || matches(&self.tags)
            || (self.tags.is_empty() || in_bulk(&self.tags)) && !has(tags, "never");
        let skipped = matches(&self.skip_tags) || in_bulk(&self.skip_tags) && !has(tags, "always");
        chosen && !skipped
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_follow_ansible() {
        let list = |text: &str| text.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
        for (on_task, tags, skip_tags, selected) in [
            ("", "", "", true),
            ("a", "b", "", false),
            ("a b", "b", "", true),
            ("always", "b", "", true),
            ("always", "", "always", false),
            ("always", "", "all", true),
            ("never a", "", "", false),
            ("never a", "a", "", true),
            ("", "tagged", "", false),
            ("", "untagged", "", true),
            ("a b", "a", "b", false),
        ] {
            let filter = Filter { limit: None, tags: list(tags), skip_tags: list(skip_tags) };
            assert_eq!(
                filter.selects(&list(on_task)),
                selected,
                "{on_task:?} {tags:?} {skip_tags:?}"
            );
        }
    }
}
