//! Looks up users and groups, and changes them with the shadow-utils commands.

use serde::Serialize;

use super::{Effect, Footprint, Halt, Input, Observation, Probe, Site, View};
use crate::host::journal::record::{Details, Record};
use crate::remote::{Reply, Script};
use crate::sh;

/// The status of `getent` for a name that no database has.
const NOT_FOUND: i32 = 2;

/// An id is `None` if an earlier step of the plan creates the account and the host will choose the
/// id.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct User {
    pub uid: Option<u32>,
    pub group: Group,
    pub comment: String,
    pub home: String,
    pub shell: String,
    /// The supplementary groups in `/etc/group`.
    pub groups: Vec<String>,
    /// The password hash, which is empty unless `/etc/shadow` can be read.
    #[serde(skip)]
    pub hash: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Group {
    pub name: String,
    pub gid: Option<u32>,
}

impl User {
    fn script(name: &str) -> Script {
        sh! {
            "user=", name, r#"
line=$(getent passwd "$user") || exit; printf '%s\n' "$line"
id -gn "$user"
while IFS=: read -r name _ _ members; do
case ,$members, in *,"$user",*) printf '%s:' "$name";; esac; done </etc/group; echo
[ -r /etc/shadow ] || exit 0
while IFS=: read -r name hash _; do [ "$name" != "$user" ] || printf %s "$hash"; done </etc/shadow"#,
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let mut lines = text.split('\n');
        let [_, _, uid, gid, comment, home, shell] =
            lines.next()?.split(':').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        Some(Self {
            uid: uid.parse().ok(),
            group: Group { name: lines.next()?.into(), gid: gid.parse().ok() },
            comment: comment.into(),
            home: home.into(),
            shell: shell.into(),
            groups: lines.next()?.split_terminator(':').map(str::to_owned).collect(),
            hash: lines.next()?.into(),
        })
    }

    /// Predicts what later tasks of a plan find under this name.
    pub fn prediction(name: &str, user: Option<&Self>) -> (Probe, Observation) {
        let text = user.map(|Self { uid, group, comment, home, shell, groups, hash }| {
            let (uid, gid) = (id_text(*uid), id_text(group.gid));
            let groups: String = groups.iter().map(|name| format!("{name}:")).collect();
            format!(
                "{name}:x:{uid}:{gid}:{comment}:{home}:{shell}\n{}\n{groups}\n{hash}",
                group.name
            )
        });
        prediction(Self::script(name), text)
    }
}

impl Group {
    fn script(name_or_gid: &str) -> Script {
        sh!("exec getent group ", name_or_gid)
    }

    fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split(':');
        Some(Self { name: fields.next()?.into(), gid: fields.nth(1)?.parse().ok() })
    }

    pub fn prediction(name: &str, group: Option<&Self>) -> (Probe, Observation) {
        prediction(
            Self::script(name),
            group.map(|group| format!("{name}:x:{}:", id_text(group.gid))),
        )
    }
}

pub fn id_text(id: Option<u32>) -> String {
    id.map(|id| id.to_string()).unwrap_or_default()
}

fn prediction(script: Script, text: Option<String>) -> (Probe, Observation) {
    let reply = text.map_or(Reply { status: NOT_FOUND, ..Reply::default() }, Reply::success);
    (Probe::Query(Site::Host, script), Observation::Reply(reply))
}

impl View<'_> {
    pub fn user(&self, name: &str) -> Result<Option<User>, Halt> {
        account(name, self.query(User::script(name))?, User::parse)
    }

    pub fn group(&self, name_or_gid: &str) -> Result<Option<Group>, Halt> {
        account(name_or_gid, self.query(Group::script(name_or_gid))?, Group::parse)
    }
}

fn account<T>(name: &str, reply: &Reply, parse: fn(&str) -> Option<T>) -> Result<Option<T>, Halt> {
    if reply.status == NOT_FOUND {
        return Ok(None);
    }
    let failed = || Halt::Fail(format!("cannot look up `{name}`: {}", reply.error_text().trim()));
    parse(&reply.text()).map(Some).ok_or_else(failed)
}

#[derive(Debug, Clone)]
pub struct AccountAction {
    pub name: String,
    pub op: AccountOp,
    /// The options of the command that makes the change.
    pub options: Vec<String>,
}

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AccountOp {
    AddUser,
    ChangeUser(Box<User>),
    RemoveUser(Box<User>),
    SetPassword(#[serde(skip)] String),
    AddGroup,
    ChangeGroup(Group),
    RemoveGroup(Group),
}

impl Effect for AccountAction {
    fn describe(&self) -> String {
        match self.op {
            AccountOp::SetPassword(_) => format!("set the password of {}", self.name),
            _ => self.script().as_str().to_owned(),
        }
    }

    fn script(&self) -> Script {
        let program = match self.op {
            AccountOp::SetPassword(_) => return sh!("chpasswd -e"),
            AccountOp::AddUser => "useradd",
            AccountOp::ChangeUser(_) => "usermod",
            AccountOp::RemoveUser(_) => "userdel",
            AccountOp::AddGroup => "groupadd",
            AccountOp::ChangeGroup(_) => "groupmod",
            AccountOp::RemoveGroup(_) => "groupdel",
        };
        let options = self.options.iter().map(String::as_str);
        Script::words([program].into_iter().chain(options).chain([self.name.as_str()]))
    }

    fn record(&self) -> Option<Record> {
        let (op, options) = (Details::of(&self.op), Details::of(&self.options));
        Some(Record::Account { name: self.name.clone(), op, options })
    }

    fn footprint(&self) -> Footprint {
        Footprint::Anything
    }

    fn input(&self) -> Option<Input> {
        let AccountOp::SetPassword(hash) = &self.op else { return None };
        Some(Input::Content(format!("{}:{hash}\n", self.name).into()))
    }
}
