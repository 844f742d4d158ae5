//! `wipe`: deletes folders of state, after unmounting all that is mounted in them.

use super::listed;
use crate::host::guard::{Guarded, Test};
use crate::host::wipe::Wipe;
use crate::host::{Action, Halt, View};
use crate::modules::{Args, Built, Decision, Module, Param, Resource, Type, Work};

pub const WIPE: Module = Module {
    names: &["wipe"],
    about: "Delete files and folders of state, and never what is mounted in them",
    params: &[Param::required(&["paths"], Type::List).about("What to delete.")],
    build,
};

fn build(args: &Args<'_>) -> Built {
    let paths = args.need("paths", Args::list)?;
    let is_plain = |path: &str| {
        let parts =
            path.strip_prefix('/').filter(|rest| rest.contains('/')).map(|rest| rest.split('/'));
        parts.is_some_and(|mut parts| parts.all(|part| !matches!(part, "" | "." | "..")))
    };
    if let Some(path) = paths.iter().find(|path| !is_plain(path)) {
        let error = args.error("paths", format!("`{path}` cannot be wiped"));
        return Err(error
            .hint("give a full path below a top folder, with no `..` or final `/`")
            .into());
    }
    Work::on_host(Wipe { paths })
}

impl Resource for Wipe {
    fn decide(&self, host: &View<'_>) -> Result<Decision, Halt> {
        let paths: Vec<String> =
            host.query(self.query())?.text().lines().map(str::to_owned).collect();
        let action = (!paths.is_empty()).then_some(Action::Wipe(Self { paths }));
        Ok(listed(Vec::from_iter(action), "there is nothing to delete").undoing())
    }

    fn looks_ahead(&self) -> bool {
        false
    }

    fn for_script(&self, _: &View<'_>) -> Result<Decision, Halt> {
        Ok(Decision::scripted([Guarded::with_test(&Action::Wipe(self.clone()), Test::Never)]))
    }
}
