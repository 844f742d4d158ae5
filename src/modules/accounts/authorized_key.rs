//! `authorized_key` manages the public keys that may log in as a user.

use base64::Engine;

use super::STATE;
use crate::host::accounts::User;
use crate::host::files::{Follow, Found, Kind, RemotePath};
use crate::host::{Halt, View};
use crate::modules::files::{Changes, Parents, Wanted, Writer};
use crate::modules::{
    Args, Built, Decision, Diff, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

pub const AUTHORIZED_KEY: Module = Module {
    names: &["authorized_key"],
    about: "Add or remove a user's SSH keys",
    params: &[
        Param::required(&["user"], Type::Line).about("The user whose keys to change."),
        Param::required(&["key"], Type::Text).about("Public keys, one on each line."),
        STATE,
        Param::optional(&["exclusive"], Type::Bool)
            .by_default("`false`")
            .about("Remove every other key."),
        Param::optional(&["key_options"], Type::Line).about("Replaces the options in `key`."),
        Param::optional(&["comment"], Type::Line).about("Replaces the comment in `key`."),
        Param::optional(&["path"], Type::Path)
            .by_default("`~USER/.ssh/authorized_keys`")
            .about("The file."),
        Param::optional(&["manage_dir"], Type::Bool).by_default("`true`").about(
            "When the file is written, create its directory, or give it to the user with mode \
             0700.",
        ),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::all_but(&["path", "manage_dir"]),
    build,
};

#[derive(Debug, Clone, PartialEq)]
struct Key {
    options: String,
    kind: String,
    /// The key in Base64. Only this identifies a key.
    data: String,
    comment: String,
}

impl Key {
    fn parse(line: &str) -> Option<Self> {
        let line = Some(line.trim()).filter(|line| !line.starts_with('#'))?;
        Self::after_options("", line).or_else(|| {
            let (mut quoted, mut escaped) = (false, false);
            let (options, rest) = line.split_once(|c: char| {
                quoted ^= c == '"' && !escaped;
                escaped = c == '\\';
                c.is_whitespace() && !quoted
            })?;
            Self::after_options(options, rest.trim_start())
        })
    }

    /// A key's data starts with a four-byte length and then its type.
    fn after_options(options: &str, text: &str) -> Option<Self> {
        let mut words = text.split_whitespace();
        let (kind, data) = (words.next()?, words.next()?);
        let bytes = base64::engine::general_purpose::STANDARD.decode(data).ok()?;
        bytes.get(4..)?.starts_with(kind.as_bytes()).then(|| Self {
            options: options.into(),
            kind: kind.into(),
            data: data.into(),
            comment: words.collect::<Vec<_>>().join(" "),
        })
    }

    fn line(&self) -> String {
        format!("{} {} {} {}", self.options, self.kind, self.data, self.comment).trim().to_owned()
    }

    /// Returns enough of the key to recognise it, since the file's lines are private and are not
    /// shown.
    fn label(&self) -> String {
        let end = self.data.get(self.data.len().saturating_sub(12)..).unwrap_or_default();
        Self { data: format!("…{end}"), ..self.clone() }.line()
    }
}

struct AuthorizedKeys {
    user: String,
    keys: Vec<Key>,
    present: bool,
    exclusive: bool,
    path: Option<RemotePath>,
    manage_dir: bool,
}

fn build(args: &Args<'_>) -> Built {
    let mut keys: Vec<Key> = Vec::new();
    let lines = args.need("key", Args::text)?.lines().map(str::trim);
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let mut key = Key::parse(line).ok_or_else(|| {
            args.error("key", "`key` contains a line that is not a valid public key")
                .hint("give the text of a `.pub` file, not a path, a URL or a private key")
        })?;
        key.options = args.string("key_options").unwrap_or(key.options);
        key.comment = args.string("comment").unwrap_or(key.comment);
        if Key::parse(&key.line()).is_none_or(|read| read.options != key.options) {
            let error = args.error("key_options", "these are not valid options for sshd");
            return Err(error
                .hint("separate them with commas, and use spaces only inside double quotes")
                .into());
        }
        key.comment = key.comment.split_whitespace().collect::<Vec<_>>().join(" ");
        keys.retain(|earlier| earlier.data != key.data);
        keys.push(key);
    }
    // With `exclusive`, a variable that is empty by mistake would lock the user out.
    if keys.is_empty() {
        return Err(args.error("key", "`key` does not contain any key").into());
    }
    Work::on_host(AuthorizedKeys {
        user: super::name(args, "user")?,
        keys,
        present: args.text("state") != Some("absent"),
        exclusive: args.flag("exclusive") == Some(true),
        path: args.path("path"),
        manage_dir: args.flag("manage_dir").unwrap_or(true),
    })
}

impl AuthorizedKeys {
    /// Returns the new text, and a diff for each key that changes. Other lines are kept.
    fn edit(&self, text: &str) -> (String, Vec<Diff>) {
        let (mut lines, mut diffs) = (Vec::new(), Vec::new());
        let mut missing: Vec<&Key> = self.keys.iter().filter(|_| self.present).collect();
        let mut note = |before: Option<&Key>, after: Option<&Key>| {
            let label = |key: Option<&Key>| key.map_or_else(|| "absent".into(), Key::label);
            diffs.push(Diff::value(format!("key of {}", self.user), label(before), label(after)));
        };
        for line in text.lines() {
            let Some(old) = Key::parse(line) else {
                lines.push(line.to_owned());
                continue;
            };
            let new = match missing.iter().position(|key| key.data == old.data) {
                Some(index) => Some(missing.remove(index)),
                None if self.keys.iter().any(|key| key.data == old.data) => None,
                None => Some(&old).filter(|_| !(self.exclusive && self.present)),
            };
            if new == Some(&old) {
                lines.push(line.to_owned());
            } else {
                note(Some(&old), new);
                lines.extend(new.map(Key::line));
            }
        }
        for key in missing {
            note(None, Some(key));
            lines.push(key.line());
        }
        (lines.iter().map(|line| format!("{line}\n")).collect(), diffs)
    }

    /// Refuses a link to something that the user does not own. A user can point a link in their
    /// home anywhere, and would otherwise become the owner of its target.
    fn find_own(&self, host: &View<'_>, path: &RemotePath) -> Result<Found, Halt> {
        let (link, target) = (host.find(path, Follow::No), host.find(path, Follow::Yes));
        let (link, target) = (link?, target?);
        let is_own =
            target.entry.as_ref().is_some_and(|entry| entry.attributes.owner.is(&self.user));
        if matches!(link.kind(), Some(Kind::Link(_))) && !is_own {
            let user = &self.user;
            return Err(Halt::Refuse(format!(
                "{path} is a link to {}, which {user} does not own",
                target.path
            )));
        }
        Ok(target)
    }

    fn write(
        &self,
        host: &View<'_>,
        user: &User,
        path: &RemotePath,
        text: String,
    ) -> Result<Changes, Halt> {
        let mut owned = Wanted::default();
        owned.owner = Some(self.user.clone());
        owned.group = Some(user.group.name.clone()).filter(|name| !name.is_empty());
        let mut changes = Changes::default();
        let mut writer = Writer { wanted: owned.clone().with_mode(0o600), ..Writer::default() };
        if self.manage_dir {
            let parent = path.as_str().rsplit_once('/').map_or("", |(parent, _)| parent);
            let directory =
                self.find_own(host, &RemotePath::parse(parent).map_err(Halt::Refuse)?)?;
            let private = owned.with_mode(0o700);
            if !directory.missing_parents.is_empty() {
                // This succeeds only in a plan in which an earlier step will create the home
                // directory.
                changes.parents(host, &directory, &Parents::MustExist)?;
            } else {
                changes.attributes(host, &directory, &private)?;
                writer.parents = Parents::Create(private);
            }
        }
        self.find_own(host, path)?;
        writer.put_into(
            &mut changes,
            host,
            path,
            crate::host::files::text::encode(&text).into(),
        )?;
        Ok(changes)
    }
}

impl Resource for AuthorizedKeys {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let name = &self.user;
        let user =
            host.user(name)?.ok_or_else(|| Halt::Fail(format!("there is no user {name}")))?;
        let path = match &self.path {
            Some(path) => path.clone(),
            None => RemotePath::parse(&format!("{}/.ssh/authorized_keys", user.home))
                .map_err(Halt::Fail)?,
        };
        let (text, diffs) = self.edit(&host.read_any_text(&path)?);
        let decision = if diffs.is_empty() {
            Decision::unchanged(format!("the keys of {name} are up to date"))
        } else {
            let mut decision = self.write(host, &user, &path, text)?.decide("");
            decision.diffs.retain(|diff| !matches!(diff, Diff::Hidden { .. }));
            decision.diffs.extend(diffs);
            Decision { summary: format!("change the keys of {name}"), ..decision }
        };
        Ok(decision.result("user", name.as_str()).result("keyfile", path.as_str()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAAW9u";
    const TWO: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAAXR3";

    fn edit(text: &str, key: &str, present: bool, exclusive: bool) -> String {
        let keys = vec![Key::parse(key).unwrap()];
        let task = AuthorizedKeys {
            user: "ann".into(),
            keys,
            present,
            exclusive,
            path: None,
            manage_dir: true,
        };
        let (after, _) = task.edit(text);
        assert_eq!(task.edit(&after).1, []);
        after
    }

    #[test]
    fn a_key_is_known_by_its_data_whatever_its_options_and_comment() {
        let old =
            format!("# mine\ncommand=\"echo \\\" ssh-rsa x\",no-pty {ONE} old\n{TWO}  b\n{ONE}");
        let new = format!("{ONE} new");
        assert_eq!(edit(&old, &new, true, false), format!("# mine\n{new}\n{TWO}  b\n"));
        assert_eq!(edit(&old, &new, true, true), format!("# mine\n{new}\n"));
        assert_eq!(edit(&old, ONE, false, true), format!("# mine\n{TWO}  b\n"));
        assert_eq!(Key::parse("ssh-rsa AAAAC3NzaC1lZDI1NTE5AAAAAW9u"), None);
    }
}
