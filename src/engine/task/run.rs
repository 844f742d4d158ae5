//! What the tasks of one run share.

use super::argument_cache::ArgumentCache;
use super::fetched::FetchedFiles;
use super::transcript::Transcript;
use crate::engine::job::context::Context;
use crate::engine::schedule::Schedule;
use crate::engine::session::Sessions;
use crate::engine::session::mode::Mode;

pub struct Run<'a> {
    pub context: &'a Context<'a>,
    pub mode: Mode<'a>,
    /// It is `None` in an offline run.
    pub sessions: Option<&'a Sessions<'a>>,
    pub schedule: Schedule<'a>,
    pub transcript: Transcript,
    pub(super) fetched: FetchedFiles,
    pub(super) arguments: ArgumentCache,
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
            fetched: FetchedFiles::new(&context.job.playbook),
            arguments: ArgumentCache::default(),
        }
    }

    /// Returns the sessions only if the run is a plan.
    pub fn sessions_of_a_plan(&self) -> Option<&'a Sessions<'a>> {
        self.sessions.filter(|_| self.mode.is_plan())
    }
}
