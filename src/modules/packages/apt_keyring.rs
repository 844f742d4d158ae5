//! `apt_keyring` downloads a signing key into a file for a source's `signed-by`.

use super::key_file::KeyFile;
use super::renewal;
use crate::host::{Halt, View};
use crate::modules::files::Changes;
use crate::modules::formats;
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

pub const APT_KEYRING: Module = Module {
    names: &["apt_keyring"],
    about: "Download a repository's signing key, with no need for curl or gpg",
    params: &[
        Param::required(&["path"], Type::Path).about(
            "The file for `signed-by`: `.asc` for a key in text, `.gpg` for a binary one. A \
             download that is not a key fails.",
        ),
        Param::required(&["url"], Type::Line).checked(formats::urls).about(
            "An HTTP or HTTPS address. It shows in the host's process list, so a login is \
             refused: put that in `/etc/apt/auth.conf.d`.",
        ),
        Param::optional(&["sha256"], Type::Line).about(
            "The file's checksum. Without it, a file that exists is kept, unless its key has \
             expired or enlist downloaded it from another `url`.",
        ),
    ],
    kind: ModuleKind::Packages,
    shown: Shown::only(&["path"]),
    build,
};

struct AptKeyring {
    file: KeyFile,
    sha256: Option<String>,
}

fn build(args: &Args<'_>) -> Built {
    let file = KeyFile::from_args(args, "path", "url")?;
    let sha256 = args.text("sha256").map(str::to_lowercase);
    if sha256.as_ref().is_some_and(|sum| hex::decode_to_slice(sum, &mut [0; 32]).is_err()) {
        return Err(args.error("sha256", "`sha256` must be 64 hexadecimal digits").into());
    }
    Work::on_host(AptKeyring { file, sha256 })
}

impl AptKeyring {
    fn decision(&self, changes: Changes) -> Decision {
        changes.decide(format!("{} already exists", self.file.path))
    }
}

impl Resource for AptKeyring {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        if self.sha256.is_some() {
            return self.for_script(host);
        }
        let mut changes = Changes::default();
        match self.file.update(host, &mut changes)?.as_ref().and_then(renewal::no_newer_copy) {
            Some(why) => Err(Halt::Fail(why)),
            None => Ok(self.decision(changes)),
        }
    }

    fn for_script(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let mut changes = Changes::default();
        self.file.download(host, &mut changes, self.sha256.as_deref())?;
        Ok(self.decision(changes))
    }
}
