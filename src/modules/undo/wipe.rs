//! `wipe` deletes named state, after unmounting everything that is mounted inside it.

use serde_json::Value;

use super::listed;
use super::sorting::{Sorted, Sorter, StatePath};
use crate::host::files::{Follow, RemotePath};
use crate::host::guard::{Guarded, Step, Test};
use crate::host::journal::Scope;
use crate::host::wipe::{self, Wipe};
use crate::host::{Action, Halt, View};
use crate::modules::{
    Args, Built, Decision, Module, ModuleKind, Param, Resource, Shown, Type, Work,
};

pub const WIPE: Module = Module {
    names: &["wipe"],
    about: "Delete files and folders of state, and never what is mounted in them",
    params: &[
        Param::optional(&["paths"], Type::List).about(
            "The paths to delete, with all their content. A link is not followed, and a mount \
             point is emptied.",
        ),
        Param::optional(&["within"], Type::Map).about(
            "For each folder, shell patterns for what to delete in it. The rest is kept, and \
             the folder is removed if it ends up empty. A pattern that ends in `/` matches \
             only an empty folder. A plan names each match of a bare `*`.",
        ),
        Param::optional(&["keep"], Type::List)
            .about("A path that contains one of these strings is kept."),
    ],
    kind: ModuleKind::Resource,
    shown: Shown::EVERYTHING,
    build,
};

pub(crate) struct Wiping {
    paths: Vec<RemotePath>,
    within: Vec<(RemotePath, Vec<StatePath>)>,
    keep: Vec<String>,
}

fn build(args: &Args<'_>) -> Built {
    let path = |param: &str, path: &str| {
        let parts =
            path.strip_prefix('/').filter(|rest| rest.contains('/')).map(|rest| rest.split('/'));
        let is_plain =
            parts.is_some_and(|mut parts| parts.all(|part| !matches!(part, "" | "." | "..")));
        RemotePath::parse(path).ok().filter(|_| is_plain).ok_or_else(|| {
            args.error(param, format!("`{path}` cannot be wiped"))
                .hint("use an absolute path below a top-level folder, with no `..` or final `/`")
        })
    };
    if args.value("within").is_none() {
        args.need("paths", Args::list)?;
    }
    let paths = args.list("paths").unwrap_or_default();
    let paths = paths.iter().map(|it| path("paths", it)).collect::<Result<_, _>>()?;
    let mut within = Vec::new();
    for (folder, patterns) in args.map("within").into_iter().flatten() {
        let pattern = |pattern: &Value| StatePath::parse(pattern.as_str()?);
        let patterns = patterns.as_array().and_then(|all| all.iter().map(pattern).collect());
        let patterns = patterns.ok_or_else(|| {
            args.error(
                "within",
                format!("{folder} requires a list of patterns for paths inside it"),
            )
            .hint("write a list such as `[pods, \"pki/*.pem\"]`, with no `..`")
        })?;
        within.push((path("within", folder)?, patterns));
    }
    Work::on_host(Wiping { paths, within, keep: args.list("keep").unwrap_or_default() })
}

impl Wiping {
    /// For a module that has its own table of folders and patterns, in the syntax of `within`.
    pub fn within<'a>(
        table: impl IntoIterator<Item = (&'a str, &'a [&'a str])>,
        keep: Vec<String>,
    ) -> Result<Self, String> {
        let parse =
            |it: &&str| StatePath::parse(it).ok_or(format!("`{it}` is not a valid pattern"));
        let within = table.into_iter().map(|(folder, patterns)| {
            Ok((RemotePath::parse(folder)?, patterns.iter().map(parse).collect::<Result<_, _>>()?))
        });
        Ok(Self { paths: Vec::new(), within: within.collect::<Result<_, String>>()?, keep })
    }

    /// Deletes these too, and before the rest.
    pub fn with_paths(self, paths: Vec<RemotePath>) -> Self {
        Self { paths, ..self }
    }
}

impl Resource for Wiping {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let paths = Halt::all(self.paths.iter().map(|path| host.find(path, Follow::No)));
        let folders = Halt::all(self.within.iter().map(|it| host.find(&it.0, Follow::No)));
        let (mounts, journal) = (host.query(wipe::mount_points()), host.journal());
        let (paths, folders, mounts) = (paths?, folders?, mounts?.text());
        let recorded = match journal {
            // A reset does not depend on the journal.
            Err(Halt::Refuse(_)) => Default::default(),
            journal => journal?.unwrap_or_default().undoable(Scope::All),
        };
        let mount_points: Vec<&str> = mounts.lines().collect();
        let sorter =
            Sorter { host, keep: &self.keep, recorded: &recorded, mount_points: &mount_points };
        let taken = Halt::all(paths.iter().map(|path| sorter.take(path)));
        let sorted = Halt::all(
            (folders.iter().zip(&self.within))
                .map(|(folder, (_, state))| sorter.sort(folder, &Vec::from_iter(state), 0)),
        );

        let (mut wipe, mut warnings) = (Wipe::default(), Vec::new());
        for sorted in taken?.into_iter().chain(sorted?) {
            let Sorted { to_delete, kept, folders, emptied, whole, .. } = sorted;
            warnings.extend(kept);
            if to_delete.is_empty() {
                continue;
            }
            wipe.whole.extend(whole.into_iter().filter(|_| host.round.planning));
            let paths = to_delete.into_iter().map(|it| it.path);
            wipe.gone.extend(paths.clone().filter(|it| !sorter.is_mount_point(it)).chain(emptied));
            wipe.paths.extend(paths);
            wipe.prune.extend(folders);
        }
        let action = (!wipe.paths.is_empty()).then_some(Action::Wipe(wipe));
        let decision = listed(Vec::from_iter(action), "there is nothing to delete");
        Ok(Decision { warnings, ..decision }.undoing())
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn for_script(&self, _: &View<'_>) -> Result<Decision, Halt> {
        let step = |folder: Option<&str>, patterns: Vec<&str>| {
            let place = folder.map(|folder| format!("from {folder}: ")).unwrap_or_default();
            let what = format!("delete {place}{}", patterns.join(", "));
            let run = match folder {
                Some(folder) => wipe::matches(folder, &patterns, &self.keep),
                None => wipe::paths(&patterns, &self.keep),
            };
            (!patterns.is_empty()).then_some(Guarded::Step(Step {
                what,
                is_done: Test::Never,
                run,
            }))
        };
        let paths = step(None, self.paths.iter().map(RemotePath::as_str).collect());
        let within = self.within.iter().filter_map(|(folder, state)| {
            step(Some(folder.as_str()), state.iter().map(|it| it.text.as_str()).collect())
        });
        Ok(Decision::scripted(paths.into_iter().chain(within)))
    }
}
