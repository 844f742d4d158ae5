//! `group` adds, changes or removes a group.

use super::{STATE, switches};
use crate::host::accounts::{AccountAction, AccountOp, Group, id_text};
use crate::host::{Action, Halt, View};
use crate::modules::{Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work};

pub const GROUP: Module = Module {
    names: &["group"],
    about: "Add, change or remove a group",
    params: &[
        Param::required(&["name"], Type::Line).about("The group's name."),
        STATE,
        Param::optional(&["gid"], Type::Int).about("The group's id."),
        Param::optional(&["system"], Type::Bool)
            .by_default("`false`")
            .about("Make a new group a system group."),
        Param::optional(&["non_unique"], Type::Bool)
            .by_default("`false`")
            .about("Allow another group to have the same id."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["name", "state"]),
    build: |args| {
        let non_unique = args.flag("non_unique") == Some(true);
        if non_unique {
            args.need("gid", |args, name| args.value(name))?;
        }
        Work::on_host(Wanted {
            name: super::name(args, "name")?,
            present: args.text("state") != Some("absent"),
            gid: args.number("gid")?,
            system: args.flag("system") == Some(true),
            non_unique,
        })
    },
};

struct Wanted {
    name: String,
    present: bool,
    gid: Option<u32>,
    system: bool,
    non_unique: bool,
}

impl Wanted {
    fn change(
        &self,
        verb: &str,
        op: AccountOp,
        options: Vec<String>,
        after: Option<Group>,
    ) -> Decision {
        let action = Action::Account(AccountAction { name: self.name.clone(), op, options });
        Decision {
            leaves: vec![Group::prediction(&self.name, after.as_ref())],
            ..Decision::change(format!("{verb} the group {}", self.name), vec![action]).rechecked()
        }
    }

    fn options(&self, is_new: bool) -> Vec<String> {
        let mut options = switches([(self.system && is_new, "-r"), (self.non_unique, "-o")]);
        options.extend(self.gid.into_iter().flat_map(|gid| ["-g".into(), gid.to_string()]));
        options
    }
}

impl Resource for Wanted {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (name, found) = (&self.name, host.group(&self.name)?);
        let gid = self.gid.or(found.as_ref().and_then(|group| group.gid));
        let after = Some(Group { name: name.clone(), gid });
        let mut decision = match (found, self.present) {
            (None, false) => Decision::unchanged(format!("there is no group {name}")),
            (Some(group), false) => {
                self.change("remove", AccountOp::RemoveGroup(group), Vec::new(), None)
            }
            (None, true) => self.change("add", AccountOp::AddGroup, self.options(true), after),
            (Some(group), true) if group.gid == gid => {
                Decision::unchanged(format!("the group {name} exists"))
            }
            (Some(group), true) => {
                let diff = Diff::value(format!("gid of {name}"), id_text(group.gid), id_text(gid));
                self.change("change", AccountOp::ChangeGroup(group), self.options(false), after)
                    .diff(diff)
            }
        };
        if self.present {
            decision = decision.result("gid", gid).result("system", self.system);
        }
        Ok(decision
            .result("name", name.as_str())
            .result("state", if self.present { "present" } else { "absent" }))
    }
}
