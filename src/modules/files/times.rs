//! The access and modification times that `file` is asked to set.

use crate::host::files::{FileOp, Found, Kind};
use crate::host::program::ProgramAction;
use crate::host::{Action, Footprint, Halt, View};
use crate::modules::Args;
use crate::remote::Script;
use crate::sh;
use crate::source::InputError;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Time {
    Preserve,
    Now,
    /// In the host's time zone.
    At(jiff::civil::DateTime),
}

pub struct Times {
    modified: Time,
    accessed: Time,
}

impl Times {
    pub fn from_args(args: &Args<'_>, is_touch: bool) -> Result<Self, InputError> {
        let time = |name: &str| match args.text(name) {
            None if is_touch => Ok(Time::Now),
            None | Some("preserve") => Ok(Time::Preserve),
            Some("now") => Ok(Time::Now),
            Some(text) => {
                let format = args.text(&format!("{name}_format")).unwrap_or("%Y%m%d%H%M.%S");
                jiff::civil::DateTime::strptime(format, text).map(Time::At).map_err(|_| {
                    args.error(name, format!("`{text}` is not a time of the form `{format}`"))
                        .hint("write it in quotes, or use `now` or `preserve`")
                })
            }
        };
        Ok(Self { modified: time("modification_time")?, accessed: time("access_time")? })
    }

    pub fn are_preserved(&self) -> bool {
        (self.modified, self.accessed) == (Time::Preserve, Time::Preserve)
    }

    /// Returns the action that sets the times. If nothing is at the path, the task creates it first.
    pub fn action(&self, host: &View<'_>, found: &Found) -> Result<Option<Action>, Halt> {
        let is_new = found.entry.is_none();
        if (self.modified, self.accessed) == (Time::Now, Time::Now) {
            return Ok((!is_new).then(|| found.action(FileOp::Touch)));
        }
        let touch = if matches!(found.kind(), Some(Kind::Link(_))) { "-ch" } else { "-c" };
        let (path, mut script, mut parts) = (found.path.as_str(), sh!("set -e\n"), Vec::new());
        for (time, flag, noun) in
            [(self.modified, "-m", "modification"), (self.accessed, "-a", "access")]
        {
            let (option, shown) = match time {
                Time::Preserve => continue,
                Time::Now if is_new => continue,
                Time::Now => (Script::default(), "now".to_owned()),
                Time::At(time) => {
                    let shown = time.strftime("%Y-%m-%d %H:%M:%S").to_string();
                    let wanted = host.query(sh!("exec date -d ", shown, " +%s"))?.text();
                    let had = host.measure(found)?;
                    let had = had.map(|it| if flag == "-m" { it.modified } else { it.accessed });
                    if had.is_some() && had == wanted.trim().parse().ok() {
                        continue;
                    }
                    (sh!(" -t ", time.strftime("%Y%m%d%H%M.%S").to_string()), shown)
                }
            };
            script.line(sh!("touch ", touch, " ", flag, option, " ", path));
            parts.push(format!("the {noun} time of {path} to {shown}"));
        }
        let what = format!("set {}", parts.join(", and "));
        Ok((!parts.is_empty()).then(|| ProgramAction::new(what, script, Footprint::Service).into()))
    }
}
