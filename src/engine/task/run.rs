//! What the tasks of one run share.

use super::argument_cache::ArgumentCache;
use super::combined::Combined;
use super::fact_requests::FactRequests;
use super::fallback_state::Fallbacks;
use super::fetched::FetchedFiles;
use super::transcript::Transcript;
use crate::engine::job::context::Context;
use crate::engine::outcome::record::Record;
use crate::engine::schedule::Schedule;
use crate::engine::schedule::members::{Members, OwnReads};
use crate::engine::session::Sessions;
use crate::engine::session::mode::Mode;
use crate::inventory::HostId;
use crate::playbook::Inherited;
use crate::render::Renderer;
use crate::step::StepId;

pub struct Run<'a> {
    pub context: &'a Context<'a>,
    pub mode: Mode<'a>,
    /// It is `None` in an offline run.
    pub sessions: Option<&'a Sessions<'a>>,
    pub schedule: Schedule<'a>,
    pub transcript: Transcript,
    pub members: Members,
    pub combined: Combined,
    pub(super) fetched: FetchedFiles<'a>,
    pub(super) arguments: ArgumentCache,
    pub(super) fact_requests: FactRequests,
    pub(super) fallbacks: Fallbacks,
}

impl<'a> Run<'a> {
    pub fn new(
        context: &'a Context<'a>,
        mode: Mode<'a>,
        sessions: Option<&'a Sessions<'a>>,
    ) -> Self {
        Self {
            context,
            mode,
            sessions,
            schedule: Schedule::new(context, mode, sessions),
            transcript: Transcript::default(),
            members: Members::default(),
            combined: Combined::default(),
            fetched: FetchedFiles::new(&context.job.playbook),
            arguments: ArgumentCache::default(),
            fact_requests: FactRequests::new(&context.job.playbook),
            fallbacks: Fallbacks::new(&context.job.playbook),
        }
    }

    /// Returns the renderer for the step that a host is taking.
    pub fn renderer(&self, host: HostId, step: StepId, settings: &Inherited) -> Renderer {
        match self.mode.permit() {
            Some(_) => self.context.running_renderer(host, step, settings),
            None => self.context.renderer_at(host, step, settings),
        }
    }

    /// After an interrupt, a host still reports the changes that it has made ahead of their tasks.
    pub fn is_interrupted(&self, host: HostId) -> bool {
        self.context.interrupt.is_set() && !self.combined.is_ahead(host)
    }

    /// Runs a render that is not checked for each member of the host's class. If it may differ for
    /// them, they leave the class.
    pub fn alike_for_members<T>(&self, host: HostId, render: impl FnOnce() -> T) -> T {
        let (own_reads, rendered) = (OwnReads::of(self.context, host), render());
        self.members.set_apart(own_reads.members_in_doubt());
        rendered
    }

    /// Records a step's result, for the members of the host's class too.
    pub fn record(&self, record: Record) {
        self.members.share(self.context, &record);
        self.context.recorder.record(record);
    }

    /// Returns the sessions only if the run is a plan.
    pub fn sessions_of_a_plan(&self) -> Option<&'a Sessions<'a>> {
        self.sessions.filter(|_| self.mode.is_plan())
    }
}
