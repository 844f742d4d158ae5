//! `dpkg_selections` says what dpkg should do with a package, such as hold it.

use super::package::LOCK_TIMEOUT;
use crate::host::packages::{Format, Options, PackageAction, PackageOp, Spec};
use crate::host::program::{ProgramAction, Reversal, needing};
use crate::host::{Action, Footprint, Halt, View};
use crate::modules::{
    Args, Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::remote::Script;
use crate::sh;

pub const DPKG_SELECTIONS: Module = Module {
    names: &["dpkg_selections"],
    about: "Hold a package, or set another of dpkg's selections",
    params: &[
        Param::required(&["name"], Type::Line).about("A package that dpkg knows."),
        Param::required(&["selection"], Type::Choice(&["install", "hold", "deinstall", "purge"]))
            .about("The selection. Nothing is installed or removed."),
    ],
    kind: ModuleKind::Packages,
    shown: Shown::EVERYTHING,
    build: |args| {
        let name = args.need("name", Args::text)?;
        let spec = Spec::parse(Format::Deb, name).ok().filter(|_| !name.contains(['=', '*']));
        let invalid = || args.error("name", format!("`{name}` is not a valid package name"));
        let selection = args.need("selection", Args::string)?;
        Work::on_host(Selection { spec: spec.ok_or_else(invalid)?, selection })
    },
};

struct Selection {
    spec: Spec,
    selection: String,
}

impl Selection {
    fn query(&self) -> Script {
        let list = sh!("dpkg --get-selections ", self.spec.name, " 2>/dev/null");
        needing("dpkg", sh!(list, " | sed -n '1s/.*[[:space:]]//p'"))
    }

    fn set(&self, selection: &str) -> Script {
        sh!("printf '%s %s\\n' ", self.spec.name, " ", selection, " | dpkg --set-selections")
    }
}

impl Resource for Selection {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (name, after) = (&self.spec.name, self.selection.as_str());
        let (installed, listed) =
            (host.packages(Format::Deb), host.ask_program("dpkg", self.query()));
        let (installed, listed) = (installed?, listed?.unwrap_or_default());
        // The listing of packages has what earlier tasks of a plan install, hold and release.
        let package = installed.usable().find(|package| self.spec.names(package));
        let before = match (package, listed.trim()) {
            (Some(package), _) if package.is_held => "hold",
            (Some(_), "" | "hold") => "install",
            (None, "") if host.may_gain_software() => "install",
            (None, "") => return Err(Halt::Fail(format!("dpkg does not know the package {name}"))),
            (_, listed) => listed,
        };
        let decision = if before == after {
            Decision::unchanged(format!("the selection of {name} is {after}"))
        } else {
            let (subject, held) = (format!("the selection of {name}"), after == "hold");
            let is_a_hold = matches!((before, after), ("install", "hold") | ("hold", "install"));
            let action = if is_a_hold && (package.is_some() || listed.trim().is_empty()) {
                Action::Package(PackageAction {
                    format: Format::Deb,
                    op: PackageOp::Hold { names: vec![name.clone()], held },
                    before: Vec::new(),
                    held_before: Vec::new(),
                    options: Options { lock_timeout: LOCK_TIMEOUT, ..Options::default() },
                })
            } else {
                let (query, restore) = (self.query(), self.set(before));
                let reversal =
                    Reversal { query, before: before.into(), after: after.into(), restore };
                ProgramAction::new(
                    format!("set {subject} to {after}"),
                    self.set(after),
                    Footprint::Exact,
                )
                .changing(&subject, Some(reversal))
                .into()
            };
            let mut decision = Decision::change(action.describe(), vec![action]);
            decision.leave_output(self.query(), after.into());
            decision.diff(Diff::value(subject, before, after))
        };
        Ok(decision.result("before", before).result("after", after))
    }
}
