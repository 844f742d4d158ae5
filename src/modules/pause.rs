//! `pause` waits for a fixed time.

use std::io::IsTerminal;
use std::time::Duration;

use super::{Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work};
use crate::host::{Halt, View};

pub const PAUSE: Module = Module {
    names: &["pause"],
    about: "Wait for a fixed time",
    params: &[
        Param::optional(&["seconds"], Type::Int).about("How long to wait. The least is 1."),
        Param::optional(&["minutes"], Type::Int).about("The same, in minutes."),
        Param::optional(&["prompt"], Type::Text).about("A message to show."),
        Param::optional(&["echo"], Type::Bool).by_default("`true`").about("It is only registered."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

struct Pause {
    /// `None` asks for the operator's answer.
    length: Option<Duration>,
    prompt: Option<String>,
    echo: bool,
}

fn build(args: &Args<'_>) -> Built {
    args.at_most_one(&["seconds", "minutes"])?;
    let minutes = args.number::<i32>("minutes")?.map(|minutes| i64::from(minutes) * 60);
    let seconds = args.number::<i32>("seconds")?.map(i64::from).or(minutes);
    Work::on_host(Pause {
        length: seconds.map(|seconds| Duration::from_secs(seconds.max(1).unsigned_abs())),
        prompt: args.string("prompt"),
        echo: args.flag("echo").unwrap_or(true),
    })
}

impl Resource for Pause {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let decision = match self.length {
            Some(length) if host.round.overdue => {
                Decision::unchanged(format!("paused for {} s", length.as_secs()))
            }
            Some(length) => {
                let prompt = self.prompt.as_ref().map(|text| format!(" ({})", text.trim()));
                let waiting_for =
                    format!("{} s to pass{}", length.as_secs(), prompt.unwrap_or_default());
                return Err(Halt::NotYet { waiting_for, interval: length, timeout: length });
            }
            // Someone who is there to answer must not be passed over.
            None if std::io::stdin().is_terminal() => {
                return Err(Halt::Refuse(
                    "this `pause` waits for an answer, and enlist asks only before a run; give it \
                     `seconds`, or skip it with `when`"
                        .into(),
                ));
            }
            None => Decision::unchanged("not paused")
                .warn("`pause` does not wait for an answer, since there is no terminal"),
        };
        Ok(decision.result("user_input", "").result("echo", self.echo).result("rc", 0))
    }

    fn looks_ahead(&self) -> bool {
        false
    }
}
