//! Applies the `mode`, `owner` and `group` that a task asks for to those that a path has.

use super::mode::Mode;
use crate::host::files::{Account, Attributes, Found, Kind, RemotePath};
use crate::host::{Halt, View};
use crate::modules::Args;
use crate::sh;
use crate::source::InputError;

/// The attributes that a task asks for. Those that it leaves out are not changed.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Wanted {
    pub(super) mode: Option<Mode>,
    pub owner: Option<String>,
    pub group: Option<String>,
}

impl Wanted {
    pub fn from_args(args: &Args<'_>) -> Result<Self, InputError> {
        Ok(Self { mode: mode_argument(args, "mode")?, ..Self::owners_from(args) })
    }

    pub(super) fn owners_from(args: &Args<'_>) -> Self {
        let account = |name| args.string(name).filter(|account| !account.is_empty());
        Self { mode: None, owner: account("owner"), group: account("group") }
    }

    pub fn with_mode(self, bits: u32) -> Self {
        Self { mode: Some(Mode::Octal(bits)), ..self }
    }

    /// Returns the attributes that `found` should have as an entry of this kind.
    pub fn resolve(&self, host: &View<'_>, found: &Found, kind: &Kind) -> Result<Attributes, Halt> {
        let had = found.attributes_for(kind);
        let owner = USERS.resolve(host, self.owner.as_deref(), &had.owner);
        let group = GROUPS.resolve(host, self.group.as_deref(), &had.group);
        let (owner, group) = (owner?, group?);
        let mut mode = had.mode;
        if *kind == Kind::File && (owner != had.owner || group != had.group) {
            // As `chown` does, clear the setuid and setgid bits, so that a program does not run as
            // its new owner.
            mode &= if mode & 0o010 == 0 { !0o4000 } else { !0o6000 };
        }
        if let Some(wanted) = self.mode.as_ref().filter(|_| !matches!(kind, Kind::Link(_))) {
            mode = wanted.apply(mode, *kind == Kind::Directory, host.identity().umask);
        }
        Ok(Attributes { mode, owner, group })
    }
}

pub(super) fn mode_argument(args: &Args<'_>, name: &str) -> Result<Option<Mode>, InputError> {
    let parse = |text| {
        Mode::parse(text).ok_or_else(|| {
            args.error(name, format!("`{name}` is not a valid mode"))
                .hint("write up to four octal digits, as in \"0644\", or `u=rw,go=r`")
        })
    };
    args.text(name).map(parse).transpose()
}

struct Database {
    noun: &'static str,
    name: &'static str,
    file: &'static str,
}

const USERS: Database = Database { noun: "user", name: "passwd", file: "/etc/passwd" };
const GROUPS: Database = Database { noun: "group", name: "group", file: "/etc/group" };

impl Database {
    /// The file is searched first, because it is read once for all tasks and BusyBox has no
    /// `getent`.
    fn resolve(
        &self,
        host: &View<'_>,
        wanted: Option<&str>,
        had: &Account,
    ) -> Result<Account, Halt> {
        let Some(wanted) = wanted.filter(|wanted| !had.is(wanted)) else { return Ok(had.clone()) };
        let local = host.read(&RemotePath::fixed(self.file))?.1.unwrap_or_default();
        let account = match find_account(&String::from_utf8_lossy(&local), wanted) {
            Some(account) => Some(account),
            None => {
                find_account(&host.query(sh!("getent -- ", self.name, " ", wanted))?.text(), wanted)
            }
        };
        let id = wanted.parse().ok();
        match account {
            // Another name for the same id is not a change.
            Some(account) if account.id == had.id => Ok(had.clone()),
            Some(account) => Ok(account),
            None if id.is_some() || host.may_gain_software() => {
                Ok(Account { name: wanted.to_owned(), id })
            }
            None => Err(Halt::Refuse(format!("there is no {} `{wanted}`", self.noun))),
        }
    }
}

fn find_account(table: &str, wanted: &str) -> Option<Account> {
    let account = |line: &str| {
        let mut fields = line.split(':');
        Some(Account { name: fields.next()?.to_owned(), id: Some(fields.nth(1)?.parse().ok()?) })
    };
    table.lines().filter_map(account).find(|account| account.is(wanted))
}
