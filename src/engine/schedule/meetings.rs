//! Lets hosts meet inside an include that runs its steps itself, where the graph has no stages.
//!
//! Each host of a batch either waits at some place in the include, or has left it. Once that is true
//! of all, those at the earliest place go on.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use tokio::sync::oneshot;

use super::run_once::RunOnce;
use crate::graph::Stage;
use crate::inventory::HostId;

/// Each enclosing include and the position in its loop, from the outermost inwards, and then a step.
pub type Place = Vec<usize>;

/// The hosts that have come to the same place.
#[derive(Default)]
pub struct Meeting {
    pub hosts: Vec<HostId>,
    pub run_once: OnceCell<Rc<RunOnce>>,
}

struct Waiting {
    host: HostId,
    place: Place,
    wake: oneshot::Sender<Rc<Meeting>>,
}

/// The key is the stage of the outermost include.
#[derive(Default)]
pub struct Meetings(RefCell<HashMap<Stage, Vec<Waiting>>>);

impl Meetings {
    pub fn arrive(
        &self,
        stage: Stage,
        host: HostId,
        place: Place,
    ) -> oneshot::Receiver<Rc<Meeting>> {
        let (wake, woken) = oneshot::channel();
        self.0.borrow_mut().entry(stage).or_default().push(Waiting { host, place, wake });
        woken
    }

    /// `hosts_left` counts the hosts of the batch that are not past the include.
    pub fn start_next(&self, stage: Stage, hosts_left: usize) {
        let mut stages = self.0.borrow_mut();
        let Some(waiting) = stages.get_mut(&stage).filter(|it| it.len() >= hosts_left) else {
            return;
        };
        let Some(first) = waiting.iter().map(|it| &it.place).min().cloned() else { return };
        let present: Vec<Waiting> = waiting.extract_if(.., |it| it.place == first).collect();
        let hosts = present.iter().map(|it| it.host).collect();
        let meeting = Rc::new(Meeting { hosts, run_once: OnceCell::new() });
        present.into_iter().for_each(|it| _ = it.wake.send(Rc::clone(&meeting)));
    }
}
