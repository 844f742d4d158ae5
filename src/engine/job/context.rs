//! What every part of a run needs: the job, its variables, and where results go.

use std::sync::Arc;

use secrecy::ExposeSecret;
use tokio::sync::watch;

use super::Job;
use super::interrupt::Interrupt;
use super::target::Targets;
use crate::engine::outcome::record::{Detail, Record, Status};
use crate::engine::outcome::recorder::{Observer, Recorder};
use crate::inventory::HostId;
use crate::playbook::Inherited;
use crate::remote::random_word;
use crate::render::{Classes, Renderer, Running, Variables, jinja};
use crate::source::Node;
use crate::step::StepId;

pub struct Context<'a> {
    pub job: &'a Job,
    /// The run's id, which its locks and journal entries carry.
    pub id: String,
    pub variables: Arc<Variables>,
    pub interrupt: Interrupt,
    pub recorder: Recorder<'a>,
}

impl<'a> Context<'a> {
    pub fn new(
        job: &'a Job,
        classes: Classes,
        observer: &'a dyn Observer,
        interrupted: watch::Receiver<bool>,
    ) -> Self {
        let mut secrets = job.secrets.clone();
        if let Some(password) = &job.settings.sudo_password {
            secrets.add(password.expose_secret());
        }
        Self {
            job,
            id: random_word(12),
            variables: job.new_variables(classes),
            interrupt: Interrupt(interrupted),
            recorder: Recorder::new(observer, secrets),
        }
    }

    pub fn host_name(&self, host: HostId) -> &'a str {
        self.job.inventory.name(host)
    }

    /// Returns a renderer that has read nothing yet, in the scope of a step with these settings.
    pub fn renderer(&self, host: HostId, settings: &Inherited) -> Renderer {
        Renderer::new(&self.variables, host, &settings.scope)
    }

    /// Like [`Self::renderer`], for a step that is not running, so that its lookups have no effects.
    pub fn renderer_at(&self, host: HostId, step: StepId, settings: &Inherited) -> Renderer {
        self.renderer(host, settings).at_step(step, Running::No)
    }

    /// Like [`Self::renderer`], for the step that the host is taking in an apply.
    pub fn running_renderer(&self, host: HostId, step: StepId, settings: &Inherited) -> Renderer {
        let reach = self.job.reaches[self.job.playbook.step(step).play].as_ref();
        let is_allowed = reach.is_none_or(|reach| reach.allows_commands_on_controller());
        self.renderer(host, settings)
            .at_step(step, if is_allowed { Running::Yes } else { Running::OutOfReach })
    }

    pub fn targets(&self) -> Targets<'_> {
        self.job.targets(&self.variables)
    }

    /// A name that cannot be rendered, or that reads a secret, is returned as it is written.
    pub fn step_name(&self, host: HostId, step: StepId, settings: &Inherited) -> String {
        let step = self.job.playbook.step(step);
        if !jinja::is_template(&step.name) || settings.no_log.is_some() {
            return step.name.clone();
        }
        let renderer = self.renderer(host, settings);
        let name = renderer.node(&Node::from_text(&step.name, step.span.clone())).ok();
        name.filter(|_| !renderer.reads().secret)
            .map_or_else(|| step.name.clone(), |name| jinja::to_text(&name))
    }

    /// Records that a host does not run a step, because of what happened elsewhere.
    pub fn record_blocked(&self, host: HostId, step: StepId, detail: Detail) {
        let name = self.job.playbook.step(step).name.clone();
        let detail = Detail { status: Status::Blocked, ..detail };
        self.recorder.record(Record::untimed(host, step, name, detail));
    }
}
