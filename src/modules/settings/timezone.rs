//! `timezone` sets the host's time zone, and what its hardware clock counts.

use super::put_lines;
use crate::host::files::{Follow, Kind, RemotePath};
use crate::host::program::{ProgramAction, Reversal};
use crate::host::{Footprint, Halt, View};
use crate::modules::files::{Changes, Wanted};
use crate::modules::{
    Args, Built, Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::remote::Script;
use crate::sh;

pub const TIMEZONE: Module = Module {
    names: &["timezone"],
    about: "Set the time zone",
    params: &[
        Param::optional(&["name"], Type::Line).about("A zone, such as `Europe/Oslo`."),
        Param::optional(&["hwclock", "rtc"], Type::Choice(&["UTC", "local"]))
            .about("The time that the hardware clock keeps."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

const ZONES: &str = "/usr/share/zoneinfo";

struct Timezone {
    name: Option<String>,
    hardware_clock: Option<String>,
}

fn build(args: &Args<'_>) -> Built {
    let (name, hardware_clock) = (args.string("name"), args.string("hwclock"));
    let is_part = |part: &str| {
        !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "_+-".contains(c))
    };
    match &name {
        None if hardware_clock.is_none() => {
            let error = args.error("name", "this task has nothing to do");
            Err(error.hint("set `name` or `hwclock`").into())
        }
        Some(name) if !name.split('/').all(is_part) => {
            let error = args.error("name", format!("`{name}` is not a valid time zone"));
            Err(error.hint("write it as in Europe/Oslo").into())
        }
        _ => Work::on_host(Timezone { name, hardware_clock }),
    }
}

/// systemd watches the link, so it needs no `timedatectl`, and the journal can put the link back.
fn zone(host: &View<'_>, name: &str) -> Result<Decision, Halt> {
    let data = RemotePath::fixed(ZONES).join(name).map_err(Halt::Refuse)?;
    let (link_path, name_path) =
        (RemotePath::fixed("/etc/localtime"), RemotePath::fixed("/etc/timezone"));
    let (wanted, link, content) =
        (host.digest(&data), host.find(&link_path, Follow::No), host.digest(&link_path));
    let (saved, systemd) = (
        host.read_text(&name_path),
        host.find(&RemotePath::fixed("/run/systemd/system"), Follow::Yes),
    );
    let (wanted, link, content, saved) = (wanted?.1, link?, content?.1, saved?.1);
    let has_systemd = systemd?.entry.is_some();
    if wanted.is_none() && !host.may_gain_software() {
        return Err(Halt::Fail(format!(
            "the host has no time zone {name}; check the name, or install tzdata"
        )));
    }
    let is_set = match link.kind() {
        Some(Kind::Link(target)) => target.split_once("zoneinfo/").is_some_and(|it| it.1 == name),
        // systemd takes the zone's name from the link.
        Some(_) => !has_systemd && content == wanted,
        None => name == "UTC",
    };
    let mut changes = Changes::default();
    if !is_set {
        let target = format!("{}{data}", if has_systemd { ".." } else { "" });
        changes.link(host, &link, &target, &Wanted::default())?;
    }
    if let Some(saved) = saved {
        put_lines(&mut changes, host, &name_path, &saved, &[name.to_owned()])?;
    }
    Ok(Decision { summary: format!("set the time zone to {name}"), ..changes.decide("") })
}

fn set_hardware_clock(wanted: &str) -> Script {
    let (flag, option) = if wanted == "local" { ("1", "--localtime") } else { ("0", "--utc") };
    sh! {
        "if [ -d /run/systemd/system ]; then timedatectl set-local-rtc ", flag,
        "; else hwclock --systohc ", option, "; fi",
    }
}

fn hardware_clock(host: &View<'_>, wanted: &str) -> Result<Decision, Halt> {
    let query = sh!("if grep -qsx LOCAL /etc/adjtime; then echo local; else echo UTC; fi");
    let before = host.query(query.clone())?.text().trim().to_owned();
    if before == wanted {
        return Ok(Decision::default());
    }
    let (what, subject) =
        (format!("set the hardware clock to {wanted} time"), "the hardware clock");
    let diff = Diff::value(subject, &before, wanted);
    let restore = set_hardware_clock(&before);
    let reversal = Reversal { query: query.clone(), before, after: wanted.into(), restore };
    let action = ProgramAction::new(&what, set_hardware_clock(wanted), Footprint::Service);
    let mut decision =
        Decision::change(what, vec![action.changing(subject, Some(reversal)).into()]);
    decision.leave_output(query, wanted.into());
    Ok(decision.diff(diff))
}

impl Resource for Timezone {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let zone = self.name.as_ref().map(|name| zone(host, name));
        let clock = self.hardware_clock.as_ref().map(|wanted| hardware_clock(host, wanted));
        let reason = match &self.name {
            Some(name) => format!("the time zone is {name}"),
            None => "the hardware clock is up to date".into(),
        };
        let parts = Halt::all(zone.into_iter().chain(clock))?;
        Ok(parts.into_iter().fold(Decision::unchanged(reason), Decision::and))
    }
}

#[cfg(test)]
mod tests {
    use crate::modules::testing::TestHost;
    use crate::remote::Reply;

    /// No lab host may set its clock, so only the decision is tested.
    #[test]
    fn the_hardware_clock_is_set_once() {
        let mut host = TestHost::new();
        host.answer("/etc/adjtime", Reply::success("UTC\n"));
        assert!(host.plan("timezone: {hwclock: UTC}").unwrap().actions.is_empty());
        let actions = host.plan("timezone: {hwclock: local}").unwrap().actions;
        assert!(actions[0].script().as_str().contains("set-local-rtc 1"));
        assert!(host.plan("timezone: {hwclock: local}").unwrap().actions.is_empty());
    }
}
