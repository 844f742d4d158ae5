//! `swap` turns off all swap, both now and at the next boot.

use super::{FSTAB, put_lines};
use crate::host::files::{Follow, RemotePath};
use crate::host::guard::Guarded;
use crate::host::settings::SettingAction;
use crate::host::{Action, Halt, View, fstab};
use crate::modules::files::{Changes, Wanted};
use crate::modules::{Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work};
use crate::remote::Script;
use crate::sh;

pub const SWAP: Module = Module {
    names: &["swap"],
    about: "Turn swap off, now and after a reboot",
    params: &[Param::required(&["state"], Type::Choice(&["disabled"]))
        .about("It can only be turned off.")],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build: |_| Work::on_host(SwapOff),
};

/// Masking this target also stops the swap that a generator finds, such as zram or a GPT swap
/// partition.
const TARGET: &str = "/etc/systemd/system/swap.target";

/// Prints the swap areas in use, the links that enable a swap unit, and the units that generators
/// or packages want. Each line starts with a word for its kind.
fn query() -> Script {
    sh!(r#"[ ! -d /run/systemd/system ] || echo systemd runs
[ ! -e /proc/swaps ] || while read -r area _; do
case $area in /*) printf 'area %s\n' "$area";; esac; done </proc/swaps
for link in /etc/systemd/system/*.wants/*.swap /etc/systemd/system/*.requires/*.swap; do
[ ! -L "$link" ] || printf 'link %s\n' "$link"; done
for unit in /run/systemd/generator*/swap.target.*/*.swap /usr/lib/systemd/system/swap.target.*/*.swap; do
[ ! -L "$unit" ] || printf 'unit %s\n' "$unit"; done"#)
}

fn starts_at_boot(line: &str) -> bool {
    fstab::Entry::parse(line).is_some_and(|entry| {
        entry.kind == "swap" && entry.options.split(',').all(|option| option != "noauto")
    })
}

struct SwapOff;

impl Resource for SwapOff {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let path = RemotePath::fixed(FSTAB);
        let (output, fstab) = (host.query(query()), host.read_text(&path));
        let (output, fstab) = (output?.text(), fstab?.1.unwrap_or_default());
        let listed =
            |kind: &'static str| output.lines().filter_map(move |line| line.strip_prefix(kind));
        let areas: Vec<String> = listed("area ").map(fstab::unescape).collect();
        let has_swap = output.lines().any(|line| !line.starts_with("systemd "))
            || fstab.lines().any(starts_at_boot);

        let mut changes = Changes::default();
        if has_swap && listed("systemd ").next().is_some() {
            let target = host.find(&RemotePath::fixed(TARGET), Follow::No)?;
            changes.link(host, &target, "/dev/null", &Wanted::default())?;
        }
        let find = |link| host.find(&RemotePath::parse(link).map_err(Halt::Fail)?, Follow::No);
        Halt::all(listed("link ").map(find))?.iter().for_each(|link| changes.remove(link));
        let comment =
            |line| if starts_at_boot(line) { format!("#{line}") } else { line.to_owned() };
        put_lines(
            &mut changes,
            host,
            &path,
            &fstab,
            &fstab.lines().map(comment).collect::<Vec<_>>(),
        )?;

        let mut decision = changes.decide("swap is off");
        if !decision.actions.is_empty() || !areas.is_empty() {
            decision.summary = "turn swap off".into();
            decision.diffs.extend(
                areas.iter().map(|area| Diff::value(format!("swap on {area}"), "on", "off")),
            );
            decision.actions.push(Action::Setting(SettingAction::SwapOff(areas)));
            decision.leave_output(query(), String::new());
            decision.recheck = true;
        }
        Ok(decision)
    }

    fn for_script(&self, _: &View<'_>) -> Result<Decision, Halt> {
        let entry = "^[^#][^[:space:]]*[[:space:]]+[^[:space:]]+[[:space:]]+swap[[:space:]]";
        let is_off = sh!("! grep -q ^/ /proc/swaps && ! grep -Eq ", entry, " ", FSTAB);
        let run = sh! {
            "keep_file ", FSTAB, "; note swap on\n[ ! -f ", FSTAB, " ] || sed -E -i --follow-symlinks ",
            format!("/{entry}/s/^/#/"), " ", FSTAB, " || exit\nsystemctl mask swap.target && swapoff -a",
        };
        Ok(Decision::scripted([Guarded::step("turn swap off", is_off, run)]))
    }
}
