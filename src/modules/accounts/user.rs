//! `user` adds, changes or removes an account.

use std::collections::BTreeSet;

use super::aging::Aging;
use super::ssh_key::SshKey;
use super::{STATE, is_account, switches};
use crate::host::accounts::{AccountAction, AccountOp, Group, User, id_text};
use crate::host::{Action, Halt, View};
use crate::modules::{
    Args, Built, Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

pub const USER: Module = Module {
    names: &["user"],
    about: "Add, change or remove a user",
    params: &[
        Param::required(&["name", "user"], Type::Line).about("The user's name."),
        STATE,
        Param::optional(&["uid"], Type::Int).about("The user's id."),
        Param::optional(&["group"], Type::Line)
            .about("The primary group, by name or id. It must exist."),
        Param::optional(&["groups"], Type::List).about("The exact list of supplementary groups."),
        Param::optional(&["append"], Type::Bool)
            .by_default("`false`")
            .about("Add the user to `groups`, and keep any other groups."),
        Param::optional(&["comment"], Type::Line).about("The full name."),
        Param::optional(&["home"], Type::Line).about("The home directory."),
        Param::optional(&["shell"], Type::Line).about("The login shell."),
        Param::optional(&["create_home", "createhome"], Type::Bool)
            .by_default("`true`")
            .about("Create a new user's home directory."),
        Param::optional(&["move_home"], Type::Bool)
            .by_default("`false`")
            .about("Move the old home's content to a new `home`."),
        Param::optional(&["system"], Type::Bool)
            .by_default("`false`")
            .about("Make a new user a system user."),
        Param::optional(&["password"], Type::Line)
            .about(
                "A hash, such as `openssl passwd -6` prints, or `!` or `*`. It is sent on \
                 stdin, and never appears in a command line, plan or journal.",
            )
            .secret(),
        Param::optional(&["update_password"], Type::Choice(&["always", "on_create"]))
            .by_default("`always`")
            .about("When to set `password`."),
        Param::optional(&["password_lock"], Type::Bool).about("Lock or unlock the password."),
        Param::optional(&["remove"], Type::Bool)
            .by_default("`false`")
            .about("With `absent`: `userdel -r`."),
        Param::optional(&["force"], Type::Bool)
            .by_default("`false`")
            .about("With `absent`: `userdel -f`. With `generate_ssh_key`, replace the key."),
        Param::optional(&["non_unique"], Type::Bool)
            .by_default("`false`")
            .about("Allow a `uid` that another user has."),
        Param::optional(&["skeleton"], Type::Line).about("The directory that a new home copies."),
        Param::optional(&["umask"], Type::Mode)
            .checked(crate::modules::formats::umask)
            .about("The umask for a new home."),
        Param::optional(&["uid_min"], Type::Int).about("The lowest id to choose for a new user."),
        Param::optional(&["uid_max"], Type::Int).about("The highest id to choose."),
        Param::optional(&["seuser"], Type::Line).about("A new user's SELinux user."),
        Param::optional(&["local"], Type::Choice(&["no"])).about("It can only be turned off."),
        Param::optional(&["expires"], Type::Line)
            .about("When the account expires, in seconds since 1970. A negative number is never."),
        Param::optional(&["password_expire_min"], Type::Int)
            .about("The fewest days between changes of the password."),
        Param::optional(&["password_expire_max"], Type::Int).about("The most days between them."),
        Param::optional(&["password_expire_warn"], Type::Int)
            .about("Days of warning before the password expires."),
        Param::optional(&["password_expire_account_disable"], Type::Int)
            .about("Days after that until the account is disabled."),
        Param::optional(&["generate_ssh_key"], Type::Bool)
            .by_default("`false`")
            .about("Generate an SSH key, unless there is one."),
        Param::optional(&["ssh_key_type"], Type::Line).by_default("`rsa`").about("Its type."),
        Param::optional(&["ssh_key_bits"], Type::Int).about("Its size."),
        Param::optional(&["ssh_key_file"], Type::Line)
            .by_default("`.ssh/id_TYPE`")
            .about("Its file, which may be relative to the home."),
        Param::optional(&["ssh_key_comment"], Type::Line)
            .by_default("`ansible-generated on HOST`")
            .about("Its comment."),
        Param::optional(&["ssh_key_passphrase"], Type::Line)
            .about("Its passphrase, which is sent on stdin.")
            .secret(),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::all_but(&[
        "create_home",
        "move_home",
        "system",
        "password_lock",
        "remove",
        "force",
        "non_unique",
        "skeleton",
        "umask",
        "uid_min",
        "uid_max",
        "seuser",
        "ssh_key_type",
        "ssh_key_bits",
        "ssh_key_comment",
    ]),
    build,
};

struct Absent {
    name: String,
    options: Vec<String>,
}

struct Present {
    name: String,
    uid: Option<u32>,
    group: Option<String>,
    groups: Option<Vec<String>>,
    append: bool,
    comment: Option<String>,
    home: Option<String>,
    shell: Option<String>,
    create_home: bool,
    move_home: bool,
    system: bool,
    hash: Option<String>,
    keep_old_hash: bool,
    locked: Option<bool>,
    may_share_uid: bool,
    /// More options for `useradd`.
    for_new_user: Vec<String>,
    aging: Aging,
    ssh_key: Option<SshKey>,
}

fn build(args: &Args<'_>) -> Built {
    let name = super::name(args, "name")?;
    let is_set = |flag| args.flag(flag) == Some(true);
    if args.text("state") == Some("absent") {
        let options = switches([(is_set("force"), "-f"), (is_set("remove"), "-r")]);
        return Work::on_host(Absent { name, options });
    }
    for field in ["comment", "home", "shell", "password"] {
        if args.text(field).is_some_and(|text| text.contains(':')) {
            return Err(args.error(field, format!("`{field}` cannot contain a `:`")).into());
        }
    }
    if args.text("home").is_some_and(|home| !home.starts_with('/')) {
        return Err(args.error("home", "`home` must start with `/`").into());
    }
    if args
        .text("password")
        .is_some_and(|hash| !hash.is_empty() && !hash.starts_with(['$', '!', '*']))
    {
        let error = args.error("password", "`password` must be a hash, not the password itself");
        return Err(error.hint("create one with `openssl passwd -6`").into());
    }
    let (group, groups) = (args.string("group"), args.list("groups"));
    for (param, names) in
        [("group", group.as_slice()), ("groups", groups.as_deref().unwrap_or_default())]
    {
        if let Some(wrong) = names.iter().find(|name| !is_account(name)) {
            return Err(args.error(param, format!("`{wrong}` is not a valid group name")).into());
        }
    }
    Work::on_host(Present {
        name,
        uid: args.number("uid")?,
        group,
        groups,
        append: is_set("append"),
        comment: args.string("comment"),
        home: args.string("home"),
        shell: args.string("shell"),
        create_home: args.flag("create_home").unwrap_or(true),
        move_home: is_set("move_home"),
        system: is_set("system"),
        hash: args.string("password"),
        keep_old_hash: args.text("update_password") == Some("on_create"),
        locked: args.flag("password_lock"),
        may_share_uid: is_set("non_unique"),
        for_new_user: options_for_new_user(args),
        aging: Aging::from_args(args)?,
        ssh_key: SshKey::from_args(args)?,
    })
}

fn options_for_new_user(args: &Args<'_>) -> Vec<String> {
    let has_home = args.flag("create_home") != Some(false);
    let options = [
        ("skeleton", "-k", "", has_home),
        ("umask", "-K", "UMASK=", has_home),
        ("uid_min", "-K", "UID_MIN=", true),
        ("uid_max", "-K", "UID_MAX=", true),
        ("seuser", "-Z", "", true),
    ];
    let words = |(name, option, start, applies): (_, &str, &str, bool)| {
        let value = crate::render::jinja::to_text(args.value(name).filter(|_| applies)?);
        Some([option.to_owned(), format!("{start}{value}")])
    };
    options.into_iter().filter_map(words).flatten().collect()
}

fn action(name: &str, op: AccountOp, options: Vec<String>) -> Action {
    Action::Account(AccountAction { name: name.to_owned(), op, options })
}

impl Resource for Absent {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let name = self.name.as_str();
        let decision = match host.user(name)? {
            None => Decision::unchanged(format!("there is no user {name}")),
            Some(user) => {
                let remove = action(name, AccountOp::RemoveUser(user.into()), self.options.clone());
                let decision = Decision::change(format!("remove the user {name}"), vec![remove]);
                Decision { leaves: vec![User::prediction(name, None)], ..decision }
            }
        };
        Ok(decision.result("name", name).result("state", "absent"))
    }
}

/// Returns each setting's name, its option for `useradd` and `usermod`, and its value.
fn settings(user: &User) -> [(&'static str, &'static str, String); 6] {
    let groups: BTreeSet<&str> = user.groups.iter().map(String::as_str).collect();
    [
        ("uid", "-u", id_text(user.uid)),
        ("group", "-g", user.group.name.clone()),
        ("groups", "-G", Vec::from_iter(groups).join(",")),
        ("comment", "-c", user.comment.clone()),
        ("home", "-d", user.home.clone()),
        ("shell", "-s", user.shell.clone()),
    ]
}

impl Present {
    /// Returns the account with this task's settings applied.
    fn apply_to(&self, host: &View<'_>, old: &User, is_new: bool) -> Result<User, Halt> {
        let find = |name: &String| match host.group(name)? {
            Some(group) => Ok(group),
            None if host.may_gain_software() => {
                Ok(Group { name: name.clone(), gid: name.parse().ok() })
            }
            None => Err(Halt::Fail(format!("there is no group {name}; add it with `group` first"))),
        };
        let listed: Vec<_> = self.groups.iter().flatten().map(find).collect();
        let primary = self.group.as_ref().map(find).transpose()?;
        let mut groups =
            if self.append || self.groups.is_none() { old.groups.clone() } else { Vec::new() };
        for group in listed {
            groups.push(group?.name);
        }
        let given = self.hash.as_ref().filter(|_| is_new || !self.keep_old_hash);
        let hash = given.unwrap_or(&old.hash);
        let unlocked = hash.trim_start_matches('!');
        let hash = match self.locked {
            Some(true) if hash == unlocked => format!("!{hash}"),
            // With no hash behind the lock, unlocking would let anyone in.
            Some(false) if !unlocked.is_empty() => unlocked.to_owned(),
            // A password that already matches stays locked, unless the task says otherwise.
            None if !unlocked.is_empty() && old.hash.trim_start_matches('!') == hash => {
                old.hash.clone()
            }
            _ => hash.clone(),
        };
        let or_old = |given: &Option<String>, old| given.as_ref().unwrap_or(old).clone();
        let is_other = |group: &Group| group.gid.is_none() || group.gid != old.group.gid;
        Ok(User {
            uid: self.uid.or(old.uid),
            group: primary.filter(is_other).unwrap_or_else(|| old.group.clone()),
            comment: or_old(&self.comment, &old.comment),
            home: or_old(&self.home, &old.home),
            shell: or_old(&self.shell, &old.shell),
            groups,
            hash,
        })
    }

    /// Returns the account that `useradd` creates by default, and the options that every new
    /// account gets.
    fn blank(&self, same_name_group: Option<Group>) -> (User, Vec<String>) {
        let name = &self.name;
        let mut options =
            switches([(self.system, "-r"), (self.create_home, "-m"), (!self.create_home, "-M")]);
        // `useradd` would fail to create a group with the same name.
        if same_name_group.is_some() && self.group.is_none() {
            options.push("-N".into());
        }
        let group = match same_name_group {
            None if self.group.is_none() => Group { name: name.clone(), gid: None },
            _ => Group::default(),
        };
        (
            User { group, home: format!("/home/{name}"), hash: "!".into(), ..User::default() },
            options,
        )
    }
}

impl Resource for Present {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let name = self.name.as_str();
        let (found, same_name_group) = (host.user(name), host.group(name));
        let (found, same_name_group) = (found?, same_name_group?);
        let is_new = found.is_none();
        let makes_group = is_new && same_name_group.is_none() && self.group.is_none();
        let (old, mut options) =
            found.map_or_else(|| self.blank(same_name_group), |user| (user, Vec::new()));
        let new = self.apply_to(host, &old, is_new)?;

        let verb = if is_new { "add" } else { "change" };
        let mut decision = Decision::change(format!("{verb} the user {name}"), Vec::new());
        for ((setting, option, before), (.., after)) in
            settings(&old).into_iter().zip(settings(&new))
        {
            // The host's default home directory may differ from the one that is assumed here.
            if before != after || (is_new && setting == "home" && self.home.is_some()) {
                let before = if is_new { "" } else { &before };
                decision =
                    decision.diff(Diff::value(format!("{setting} of {name}"), before, &after));
                options.extend([option.to_owned(), after]);
            }
        }
        options.extend(switches([(self.may_share_uid && new.uid != old.uid, "-o")]));
        if is_new {
            options.extend(self.for_new_user.clone());
            decision.actions.push(action(name, AccountOp::AddUser, options));
        } else if !options.is_empty() {
            options.extend(switches([(self.move_home && new.home != old.home, "-m")]));
            decision.actions.push(action(name, AccountOp::ChangeUser(old.clone().into()), options));
        }
        if new.hash != old.hash {
            decision.actions.push(action(
                name,
                AccountOp::SetPassword(new.hash.clone()),
                Vec::new(),
            ));
            decision = decision
                .diff(Diff::Hidden { subject: format!("password of {name}"), why: "it is secret" });
        }
        let key = self.ssh_key.as_ref().map(|key| key.decide(host, name, &new.home)).transpose();
        let (aging, mut key) = (self.aging.decide(host, name)?, key?.unwrap_or_default());
        let about_key = std::mem::take(&mut key.result);
        decision = decision.and(aging).and(key);
        if decision.actions.is_empty() {
            decision = Decision::unchanged(format!("the user {name} is up to date"));
        } else {
            decision.recheck = true;
            decision.leaves.push(User::prediction(name, Some(&new)));
            decision.leaves.extend(makes_group.then(|| Group::prediction(name, Some(&new.group))));
        }
        decision.result.extend(about_key);
        Ok(decision
            .result("name", name)
            .result("state", "present")
            .result("uid", new.uid)
            .result("group", new.group.gid)
            .result("groups", self.groups.as_ref().map(|groups| groups.join(",")))
            .result("comment", new.comment)
            .result("home", new.home)
            .result("shell", new.shell))
    }
}

#[cfg(test)]
mod tests {
    use crate::modules::testing::TestHost;
    use crate::remote::Reply;

    fn host(hash: &str) -> TestHost {
        let mut host = TestHost::new();
        host.answer("getent group", Reply { status: 2, ..Reply::default() });
        host.answer("getent group adm", Reply::success("adm:x:4:\n"));
        let ann = format!("ann:x:1001:1001::/home/ann:/bin/sh\nann\nsudo:\n{hash}");
        host.answer("getent passwd", Reply::success(ann));
        host
    }

    fn commands(host: &mut TestHost, task: &str) -> Vec<String> {
        let decision = host.plan(&format!("user: {{name: ann, {task}}}")).unwrap();
        decision.actions.iter().map(|action| action.describe()).collect()
    }

    #[test]
    fn only_what_differs_is_changed_and_a_plan_remembers_it() {
        let mut host = host("$6$old");
        let task = "shell: /bin/sh, groups: adm, append: true";
        assert_eq!(commands(&mut host, task), ["usermod -G adm,sudo ann"]);
        assert!(commands(&mut host, task).is_empty());
        assert_eq!(commands(&mut host, "groups: ''"), ["usermod -G '' ann"]);
    }

    #[test]
    fn a_hash_is_in_no_script_diff_result_or_journal_entry() {
        let decision =
            host("$6$old").plan("user: {name: ann, password: $6$new, comment: x}").unwrap();
        let scripts: Vec<_> = decision.actions.iter().map(|action| action.script()).collect();
        let records: Vec<_> = decision.actions.iter().map(|action| action.record()).collect();
        let journal = serde_json::to_string(&records).unwrap();
        let all = format!("{scripts:?} {journal} {:?} {:?}", decision.diffs, decision.result);
        assert!(all.contains("chpasswd") && !all.contains("$6$"), "{all}");
    }

    #[test]
    fn a_lock_stays_unless_it_is_lifted_and_never_opens_onto_an_empty_password() {
        assert!(commands(&mut host("!$6$a"), "password: $6$a").is_empty());
        assert_eq!(commands(&mut host("!$6$a"), "password_lock: false").len(), 1);
        assert!(commands(&mut host("!"), "password_lock: false").is_empty());
        assert!(host("!").plan("user: {name: ann, password: plain}").unwrap_err().contains("hash"));
    }
}
