//! `wait_for_connection` waits until the host accepts a login. The engine does the waiting.

use std::time::Duration;

use super::{Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};
use crate::host::{Halt, View};

pub const WAIT_FOR_CONNECTION: Module = Module {
    names: &["wait_for_connection"],
    about: "Wait until the host accepts a login",
    params: &[
        Param::optional(&["timeout"], Type::Int)
            .by_default("600")
            .about("Seconds until the task fails."),
        Param::optional(&["connect_timeout"], Type::Int)
            .by_default("5")
            .about("Seconds for one attempt to log in."),
        Param::optional(&["delay"], Type::Int)
            .by_default("0")
            .about("Seconds before the first attempt. A plan does not wait for them."),
        Param::optional(&["sleep"], Type::Int).by_default("1").about("Seconds between attempts."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |args| {
        let seconds = |name, default: u32, least: u32| {
            let given = args.number::<u32>(name);
            given.map(|it| Duration::from_secs(it.unwrap_or(default).max(least).into()))
        };
        Work::on_host(ConnectionWait {
            delay: seconds("delay", 0, 0)?,
            interval: seconds("sleep", 1, 1)?,
            attempt_timeout: seconds("connect_timeout", 5, 1)?,
            timeout: seconds("timeout", 600, 1)?,
        })
    },
};

#[derive(Debug, Clone, Copy)]
pub struct ConnectionWait {
    pub delay: Duration,
    pub interval: Duration,
    pub attempt_timeout: Duration,
    pub timeout: Duration,
}

impl Resource for ConnectionWait {
    fn decide(&self, _: &View<'_>) -> Result<Decision, Halt> {
        Ok(Decision::unchanged("the host accepts a login"))
    }

    fn connection_wait(&self) -> Option<ConnectionWait> {
        Some(*self)
    }
}
