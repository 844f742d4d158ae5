//! `tempfile` creates a private file or directory with a new name.

use crate::host::files::RemotePath;
use crate::host::program::{Outcome, ProgramAction};
use crate::host::{Footprint, Halt, View};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::sh;

pub const TEMPFILE: Module = Module {
    names: &["tempfile"],
    about: "Create a temporary file or directory",
    params: &[
        Param::optional(&["state"], Type::Choice(&["file", "directory"]))
            .by_default("`file`")
            .about("What to create."),
        Param::optional(&["path"], Type::Path)
            .by_default("`$TMPDIR`, or `/tmp`")
            .about("The directory to create it in."),
        Param::optional(&["prefix"], Type::Line)
            .by_default("`ansible.`")
            .about("The start of its name."),
        Param::optional(&["suffix"], Type::Line).about("The end of its name."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::only(&["state"]),
    build,
};

struct Temporary {
    is_directory: bool,
    folder: Option<RemotePath>,
    prefix: String,
    suffix: String,
}

fn build(args: &Args<'_>) -> Built {
    for part in ["prefix", "suffix"] {
        if args.text(part).is_some_and(|text| text.contains('/')) {
            let error = args.error(part, format!("`{part}` cannot contain a `/`"));
            return Err(error.hint("name the directory in `path`").into());
        }
    }
    Work::on_host(Temporary {
        is_directory: args.text("state") == Some("directory"),
        folder: args.path("path"),
        prefix: args.text("prefix").unwrap_or("ansible.").to_owned(),
        suffix: args.string("suffix").unwrap_or_default(),
    })
}

impl Resource for Temporary {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let folder = match &self.folder {
            Some(path) => sh!(host.expand(path)?),
            None => sh!("${TMPDIR:-/tmp}"),
        };
        let (kind, create, mode) = match self.is_directory {
            true => ("directory", sh!("mkdir \"$path\""), "0700"),
            false => ("file", sh!("set -C; : >\"$path\""), "0600"),
        };
        // BusyBox's `mktemp` takes no suffix. Both ways of creating fail if the name is taken.
        let script = sh! {
            "set -e; umask 077; folder=", folder, "\n",
            "random=$(od -An -N6 -tx1 /dev/urandom | tr -d ' \\n')\n",
            "path=${folder%/}/", self.prefix, "$random", self.suffix, "\n",
            create, "; printf %s \"$path\"",
        };
        let summary = format!("create a temporary {kind}");
        let action = ProgramAction::new(&summary, script, Footprint::Service)
            .read_by(|reply| Outcome::default().result("path", reply.text()));
        let me = host.identity();
        Ok(Decision::change(summary, vec![action.into()])
            .result("state", kind)
            .result("mode", mode)
            .result("owner", me.user.as_str())
            .result("group", me.group.as_str())
            .result("uid", me.uid)
            .result("gid", me.gid))
    }
}
