//! `fetch` copies a file from a host to the controller.

use std::path::Path;

use super::changes::wrong_kind;
use super::writer::Sensitivity;
use crate::host::files::{Content, RemotePath, Save, sha256_of};
use crate::host::{Action, Halt, View};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};
use crate::source::inputs;

pub const FETCH: Module = Module {
    names: &["fetch"],
    about: "Copy a file from the host to the controller",
    params: &[
        Param::required(&["src"], Type::Path).about("A file on the host."),
        Param::required(&["dest"], Type::Line).about(
            "A folder on the controller, relative to the playbook. The file goes to \
             `dest/HOST/src`.",
        ),
        Param::optional(&["flat"], Type::Bool)
            .by_default("`false`")
            .about("`dest` is the file itself or, with a final `/`, its folder."),
        Param::optional(&["fail_on_missing"], Type::Bool)
            .by_default("`true`")
            .about("Fail if `src` does not exist."),
        Param::optional(&["validate_checksum"], Type::Bool)
            .about("It has no effect, since SSH protects the transfer."),
    ],
    kind: ModuleKind::Fetch,
    shown: Shown::EVERYTHING,
    build,
};

struct Fetch {
    src: RemotePath,
    /// The file on the controller.
    dest: String,
    must_exist: bool,
    sensitivity: Sensitivity,
}

fn build(args: &Args<'_>) -> Built {
    let (src, dest) = (args.need("src", Args::path)?, args.need("dest", Args::text)?);
    if src.as_str().split('/').any(|part| part == "..") {
        let error = args.error("src", "a `..` in `src` could point outside `dest`");
        return Err(error.hint("write the path without it").into());
    }
    let host = args.renderer.host_name();
    let path = match args.flag("flat") {
        Some(true) if dest.ends_with('/') => {
            format!("{dest}{}", src.as_str().rsplit('/').next().unwrap_or_default())
        }
        Some(true) => dest.to_owned(),
        _ if host.contains('/') || matches!(host, "." | "..") => {
            let error =
                args.error("dest", format!("the host name `{host}` is not a valid folder name"));
            return Err(error.hint("set `flat: true` and name the file in `dest`").into());
        }
        _ => Path::new(dest)
            .join(host)
            .join(src.as_str().trim_start_matches('/'))
            .display()
            .to_string(),
    };
    let path = match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(below), Some(home)) => home.join(below),
        _ => args.files.folder().join(path),
    };
    let path = inputs::absolute(&path).map_err(|error| args.error("dest", error.to_string()))?;
    let must_exist = args.flag("fail_on_missing").unwrap_or(true);
    let sensitivity = Sensitivity::of(args.renderer);
    Work::on_host(Fetch { src, dest: path.display().to_string(), must_exist, sensitivity })
}

impl Resource for Fetch {
    fn file_on_controller(&self) -> Option<&str> {
        Some(&self.dest)
    }

    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let (src, dest) = (&self.src, &self.dest);
        let (found, digest) = host.digest(src)?;
        let Some(digest) = digest else {
            if self.must_exist {
                return Err(wrong_kind(&found, "a file"));
            }
            return Ok(Decision::unchanged(format!("{src} is not a file")));
        };
        if Path::new(dest).is_dir() {
            return Err(Halt::Refuse(format!("{dest} is a directory; end `dest` with `/`")));
        }
        // This reads the disk directly, because the file is not an input and a saved plan must not
        // include it.
        let local =
            Path::new(dest).is_file().then(|| std::fs::File::open(dest).and_then(sha256_of));
        let local = local.map(Result::unwrap_or_default);
        let decision = if local.as_ref() == Some(&digest) {
            Decision::unchanged(format!("{src} has already been fetched"))
        } else {
            let bytes = host.read(src)?.1.unwrap_or_default();
            let is_private = found.is_private()
                || self.sensitivity.adds_private_content(dest, None, Some(&bytes));
            let content = Content::Bytes(bytes);
            let save = Save { path: dest.clone(), content, is_private };
            let mut decision =
                Decision::change(format!("fetch {src} to {dest}"), vec![Action::Save(save)]);
            if let Some(local) = local {
                decision.warnings.push(format!("this replaces {dest} on the controller"));
                decision.inputs.push(local);
            }
            decision
        };
        Ok(decision.result("dest", dest.as_str()).result("file", src.as_str()))
    }
}
