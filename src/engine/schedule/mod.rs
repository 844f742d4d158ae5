//! Scheduling: which steps a host takes, whom it waits for, and what a failure stops.

pub(super) mod barriers;
pub(super) mod blocks;
pub(super) mod failures;
pub(super) mod handlers;
pub(super) mod hosts;
pub(super) mod include;
pub(super) mod meetings;
pub(super) mod members;
pub(super) mod run_once;
pub(super) mod slots;

use std::rc::Rc;

use self::barriers::Barriers;
use self::blocks::Blocks;
use self::failures::FailurePolicy;
use self::handlers::Handlers;
use self::hosts::Hosts;
use self::slots::Slots;
use crate::engine::job::context::Context;
use crate::engine::session::Sessions;
use crate::engine::session::mode::Mode;

pub struct Schedule<'a> {
    pub hosts: Rc<Hosts>,
    pub blocks: Rc<Blocks<'a>>,
    pub failures: FailurePolicy<'a>,
    pub handlers: Handlers<'a>,
    pub barriers: Barriers<'a>,
    pub slots: Slots,
}

impl<'a> Schedule<'a> {
    pub fn new(
        context: &'a Context<'a>,
        mode: Mode<'a>,
        sessions: Option<&'a Sessions<'a>>,
    ) -> Self {
        let job = context.job;
        let (hosts, blocks) = (Rc::new(Hosts::new(job)), Rc::new(Blocks::new(context, mode)));
        Self {
            failures: FailurePolicy::new(context, Rc::clone(&hosts), Rc::clone(&blocks)),
            hosts,
            blocks,
            handlers: Handlers::new(context, mode, sessions),
            barriers: Barriers::new(job, &context.variables),
            slots: Slots::new(job.settings.forks),
        }
    }
}
