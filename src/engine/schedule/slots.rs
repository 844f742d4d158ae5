//! Limits how many tasks run at once, under `--forks` and under `throttle`.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use crate::source::Span;
use crate::step::StepId;

pub struct Slots {
    forks: Semaphore,
    /// The key includes the limit, since hosts may render different ones.
    throttles: RefCell<HashMap<(Throttled, usize), Arc<Semaphore>>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Throttled {
    Task {
        step: StepId,
        position: StepId,
    },
    /// All tasks that inherit the keyword at this offset of this file.
    Keyword {
        play: usize,
        file: String,
        offset: usize,
    },
}

impl Slots {
    pub(super) fn new(forks: usize) -> Self {
        Self { forks: semaphore(forks), throttles: RefCell::default() }
    }

    /// Waits for one of the `--forks` slots.
    pub async fn fork(&self) -> Option<SemaphorePermit<'_>> {
        self.forks.acquire().await.ok()
    }

    async fn throttled(&self, what: Throttled, limit: usize) -> Option<OwnedSemaphorePermit> {
        let new = || Arc::new(semaphore(limit));
        let slots =
            Arc::clone(self.throttles.borrow_mut().entry((what, limit)).or_insert_with(new));
        slots.acquire_owned().await.ok()
    }
}

fn semaphore(permits: usize) -> Semaphore {
    Semaphore::new(permits.min(Semaphore::MAX_PERMITS))
}

/// The `throttle` of one task.
#[derive(Clone, Copy)]
pub struct Throttle<'a> {
    pub limit: usize,
    pub play: usize,
    pub step: StepId,
    pub position: StepId,
    /// Where the keyword is written.
    pub keyword: &'a Span,
}

/// The slots that one task has taken. Dropping this frees them.
pub struct TaskSlots<'a> {
    slots: &'a Slots,
    fork: RefCell<Option<SemaphorePermit<'a>>>,
    throttle: Cell<Option<Throttle<'a>>>,
    of_task: RefCell<Option<OwnedSemaphorePermit>>,
    of_keyword: RefCell<Option<OwnedSemaphorePermit>>,
}

impl<'a> TaskSlots<'a> {
    pub fn new(slots: &'a Slots) -> Self {
        Self {
            slots,
            fork: RefCell::default(),
            throttle: Cell::default(),
            of_task: RefCell::default(),
            of_keyword: RefCell::default(),
        }
    }

    /// Waits for the slots under `throttle`, and then for a `--forks` slot.
    pub async fn take(&self, throttle: Option<Throttle<'a>>) {
        self.throttle.set(throttle);
        self.idle(self.take_throttled()).await;
    }

    /// Waits without a `--forks` slot, and then takes one.
    pub async fn idle<T>(&self, wait: impl Future<Output = T>) -> T {
        self.fork.take();
        let result = wait.await;
        self.fork.replace(self.slots.fork().await);
        result
    }

    /// Waits for other hosts. If they are behind, their earlier tasks may need the keyword's slot,
    /// so that is freed meanwhile too.
    pub async fn idle_for_others(&self, are_behind: bool, wait: impl Future<Output = ()>) {
        self.of_keyword.borrow_mut().take_if(|_| are_behind);
        self.idle(async {
            wait.await;
            self.take_throttled().await;
        })
        .await;
    }

    /// Takes the slots that the task lacks, always in the same order, so that no two tasks deadlock.
    async fn take_throttled(&self) {
        let Some(Throttle { limit, play, step, position, keyword }) = self.throttle.get() else {
            return;
        };
        if self.of_task.borrow().is_none() {
            let slot = self.slots.throttled(Throttled::Task { step, position }, limit).await;
            self.of_task.replace(slot);
        }
        if self.of_keyword.borrow().is_none() {
            let (file, offset) = (keyword.source().name().to_owned(), keyword.range().start);
            let slot = self.slots.throttled(Throttled::Keyword { play, file, offset }, limit).await;
            self.of_keyword.replace(slot);
        }
    }
}
