//! The SSH key that `user` generates for an account.

use crate::host::files::{Follow, RemotePath};
use crate::host::program::{Outcome, ProgramAction};
use crate::host::{Concern, Footprint, Halt, View};
use crate::modules::{Args, Decision};
use crate::remote::Script;
use crate::sh;
use crate::source::InputError;

pub struct SshKey {
    /// It may be relative to the home directory.
    file: String,
    options: Vec<String>,
    comment: Option<String>,
    passphrase: String,
    replaces: bool,
}

impl SshKey {
    pub fn from_args(args: &Args<'_>) -> Result<Option<Self>, InputError> {
        let kind = args.text("ssh_key_type").unwrap_or("rsa");
        let bits = args.number::<u32>("ssh_key_bits")?.filter(|bits| *bits > 0);
        let bits = bits.into_iter().flat_map(|bits| ["-b".into(), bits.to_string()]);
        Ok((args.flag("generate_ssh_key") == Some(true)).then(|| Self {
            file: args.string("ssh_key_file").unwrap_or_else(|| format!(".ssh/id_{kind}")),
            options: ["-t".into(), kind.to_owned()].into_iter().chain(bits).collect(),
            comment: args.string("ssh_key_comment"),
            passphrase: args.string("ssh_key_passphrase").unwrap_or_default(),
            replaces: args.flag("force") == Some(true),
        }))
    }

    /// The user controls the folder, so a link there is followed only to what the user owns.
    /// With no terminal, `ssh-keygen` reads the passphrase from stdin.
    fn script(&self, user: &str, path: &str) -> Script {
        let comment =
            self.comment.as_ref().map_or(sh!("\"ansible-generated on $(uname -n)\""), |it| sh!(it));
        sh! {
            "set -e; unset DISPLAY SSH_ASKPASS; path=", path, " owner=$(id -u ", user, "):$(id -g ",
            user, ")\n",
            "[ ! -L \"${path%/*}\" ] || ",
            "[ \"$(stat -Lc %u \"${path%/*}\")\" = \"${owner%:*}\" ] ||\n",
            "{ echo \"${path%/*} is a link to another user's folder\" >&2; exit 1; }\n",
            "work=$(mktemp -d); trap 'rm -rf \"$work\"' EXIT\n",
            "printf '%s\\n' ", self.passphrase, " ", self.passphrase, " | ssh-keygen -q ",
            Script::words(&self.options), " -C ", comment, " -f \"$work/key\" >&2\n",
            "chown \"$owner\" \"$work/key\" \"$work/key.pub\"\n",
            "[ -d \"${path%/*}\" ] || { mkdir -m 700 \"${path%/*}\"; ",
            "chown -h \"$owner\" \"${path%/*}\"; }\n",
            "rm -f \"$path\" \"$path.pub\"; mv \"$work/key.pub\" \"$path.pub\"; ",
            "mv \"$work/key\" \"$path\"",
        }
    }

    pub fn decide(&self, host: &View<'_>, user: &str, home: &str) -> Result<Decision, Halt> {
        let path =
            RemotePath::parse(&self.file).or_else(|_| RemotePath::parse(home)?.join(&self.file));
        let path = host.expand(&path.map_err(Halt::Refuse)?)?;
        let [private, public] = ["", ".pub"]
            .map(|end| RemotePath::parse(&format!("{path}{end}")).map_err(Halt::Refuse));
        let (private, public) = (host.find(&private?, Follow::No), host.read_text(&public?));
        let (private, public) = (private?, public?.1);
        if private.entry.is_none() && public.is_none() || self.replaces && !host.round.acted {
            let destroys = private.entry.is_some();
            let verb = if destroys { "delete and generate anew" } else { "generate" };
            let what = format!("{verb} the SSH key {path}");
            // The second look at the user registers the new key.
            let action = ProgramAction::new(&what, self.script(user, &path), Footprint::Service)
                .changing(format!("the SSH key {path}"), None)
                .with_concern(destroys.then_some(Concern::Removal))
                .read_by(|_| Outcome::default());
            return Ok(Decision::change(what, vec![action.into()]));
        }
        let fingerprint = host.query(sh!("ssh-keygen -l -f ", path))?.text().trim().to_owned();
        Ok(Decision::default()
            .result("ssh_key_file", path)
            .result("ssh_public_key", public.map(|key| key.trim().to_owned()))
            .result("ssh_fingerprint", fingerprint))
    }
}
