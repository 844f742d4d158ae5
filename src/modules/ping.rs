//! `ping` shows that a host can be logged in to.

use super::{Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};
use crate::host::{Halt, View};
use crate::sh;

pub const PING: Module = Module {
    names: &["ping"],
    about: "Check that the host answers",
    params: &[Param::optional(&["data"], Type::Text)
        .by_default("`pong`")
        .about("What to register as `ping`. With `crash`, the task fails.")],
    kind: ModuleKind::Resource,
    shown: Shown::NOTHING,
    build: |args| Work::on_host(Ping(args.string("data").unwrap_or("pong".into()))),
};

struct Ping(String);

impl Resource for Ping {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        host.query(sh!("true"))?;
        match self.0.as_str() {
            "crash" => Err(Halt::Refuse("`data` is `crash`".into())),
            data => Ok(Decision::unchanged("the host answers").result("ping", data)),
        }
    }

    fn reads_live_state(&self) -> bool {
        true
    }
}
