//! `package`, `apt` and `dnf`: their parameters, and the one request that all three come to.

use crate::host::files::RemotePath;
use crate::host::packages::{Format, Options, Spec};
use crate::modules::{Args, Built, Module, Param, Type, Work};
use crate::source::InputError;

macro_rules! params {
    ($($own:expr),*) => {
        &[
            Param::optional(&["name", "pkg", "package"], Type::List),
            Param::optional(
                &["state"],
                Type::Choice(&["present", "installed", "latest", "absent", "removed"]),
            ),
            Param::optional(&["update_cache", "update-cache", "expire-cache"], Type::Bool),
            Param::optional(&["allow_downgrade", "allow_downgrades"], Type::Bool),
            Param::optional(&["lock_timeout"], Type::Int),
            Param::optional(&["hold"], Type::Bool),
            $($own),*
        ]
    };
}

const CACHE_VALID_TIME: Param = Param::optional(&["cache_valid_time"], Type::Int);
const RECOMMENDS: Param =
    Param::optional(&["install_recommends", "install-recommends"], Type::Bool);
const ENABLE_REPO: Param = Param::optional(&["enablerepo"], Type::List);
const DISABLE_REPO: Param = Param::optional(&["disablerepo"], Type::List);
const DISABLE_EXCLUDES: Param = Param::optional(&["disable_excludes"], Type::Line);
const DISABLE_GPG_CHECK: Param = Param::optional(&["disable_gpg_check"], Type::Bool);

pub const PACKAGE: Module = Module {
    names: &["package"],
    about: "Install or remove packages with the host's own manager",
    params: params!(
        Param::optional(&["use"], Type::Choice(&["auto", "apt", "dnf", "dnf5", "yum"])),
        CACHE_VALID_TIME,
        RECOMMENDS,
        ENABLE_REPO,
        DISABLE_REPO,
        DISABLE_EXCLUDES,
        DISABLE_GPG_CHECK
    ),
    build: |args| match args.text("use") {
        None | Some("auto") => build(args, None),
        Some("apt") => build(args, Some(Format::Deb)),
        Some(_) => build(args, Some(Format::Rpm)),
    },
};

pub const APT: Module = Module {
    names: &["apt"],
    about: "Install or remove packages with apt",
    params: params!(
        CACHE_VALID_TIME,
        RECOMMENDS,
        Param::optional(&["deb"], Type::Path),
        Param::optional(&["purge"], Type::Bool),
        Param::optional(&["default_release", "default-release"], Type::Line),
        Param::optional(&["allow_change_held_packages"], Type::Bool)
    ),
    build: |args| build(args, Some(Format::Deb)),
};

pub const DNF: Module = Module {
    names: &["dnf", "yum", "dnf5"],
    about: "Install or remove packages with dnf, or with yum where there is no dnf",
    params: params!(
        ENABLE_REPO,
        DISABLE_REPO,
        DISABLE_EXCLUDES,
        DISABLE_GPG_CHECK,
        Param::optional(&["exclude"], Type::List),
        Param::optional(&["install_weak_deps"], Type::Bool)
    ),
    build: |args| build(args, Some(Format::Rpm)),
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    Present,
    Latest,
    Absent,
}

pub(super) struct Packages {
    /// `None` leaves it to the host.
    pub format: Option<Format>,
    pub names: Vec<String>,
    pub files: Vec<RemotePath>,
    pub goal: Goal,
    pub hold: Option<bool>,
    pub allow_downgrade: bool,
    pub purge: bool,
    /// The task names no package, and is there to refresh the lists.
    pub only_refreshes: bool,
    apt: Options,
    yum: Options,
}

impl Packages {
    pub fn options(&self, format: Format) -> &Options {
        if format == Format::Deb { &self.apt } else { &self.yum }
    }
}

fn build(args: &Args<'_>, format: Option<Format>) -> Built {
    const LOCK_TIMEOUT: u32 = 300;
    args.at_most_one(&["name", "deb"])?;
    let goal = match args.text("state") {
        Some("latest") => Goal::Latest,
        Some("absent" | "removed") => Goal::Absent,
        _ => Goal::Present,
    };
    let (mut names, mut files) = (Vec::new(), Vec::from_iter(args.path("deb")));
    for given in args.list("name").unwrap_or_default() {
        match RemotePath::parse(&given) {
            Ok(file) if given.ends_with(".rpm") || given.ends_with(".deb") => files.push(file),
            _ => names.push(check_name(args, format, goal, given)?),
        }
    }
    if goal == Goal::Absent && (!files.is_empty() || args.flag("hold") == Some(true)) {
        let error = args.error("state", "`absent` goes with neither a package file nor `hold`");
        return Err(error.hint("give only the packages' names").into());
    }
    let refreshes = args.flag("update_cache").unwrap_or(false).then_some(0);
    let max_cache_age = args.number("cache_valid_time")?.or(refreshes);
    let only_refreshes = args.value("name").is_none() && files.is_empty();
    if only_refreshes && max_cache_age.is_none() {
        let error = args.error("name", "this task asks for nothing");
        return Err(error.hint("set `name` or `update_cache`").into());
    }
    let lock_timeout = args.number("lock_timeout")?.unwrap_or(LOCK_TIMEOUT);
    Work::on_host(Packages {
        format,
        names,
        files,
        goal,
        hold: args.flag("hold"),
        allow_downgrade: args.flag("allow_downgrade").unwrap_or(false),
        purge: args.flag("purge").unwrap_or(false),
        only_refreshes,
        apt: Options { flags: apt_flags(args), max_cache_age, lock_timeout },
        yum: Options { flags: yum_flags(args), max_cache_age, lock_timeout },
    })
}

fn check_name(
    args: &Args<'_>,
    format: Option<Format>,
    goal: Goal,
    given: String,
) -> Result<String, InputError> {
    let spec = Spec::parse(format.unwrap_or(Format::Rpm), &given).map_err(|why| {
        let hint = "write NAME, NAME=VERSION, NAME>=VERSION or the path of a file on the host";
        args.error("name", why).hint(hint)
    })?;
    if spec.name.contains('*') && goal != Goal::Absent {
        let error = args.error("name", format!("`{given}` has a wildcard in its name"));
        return Err(error.hint("list the packages, so that each can be checked"));
    }
    Ok(given)
}

/// The flags whose boolean argument has the given value.
fn switches(args: &Args<'_>, table: &[(&str, bool, &str)]) -> Vec<String> {
    let given = table.iter().filter(|(name, value, _)| args.flag(name) == Some(*value));
    given.map(|(.., flag)| (*flag).to_owned()).collect()
}

fn apt_flags(args: &Args<'_>) -> Vec<String> {
    let mut flags = switches(
        args,
        &[
            ("install_recommends", true, "--install-recommends"),
            ("install_recommends", false, "--no-install-recommends"),
            ("allow_downgrade", true, "--allow-downgrades"),
            ("purge", true, "--purge"),
        ],
    );
    if args.flag("allow_change_held_packages").unwrap_or(args.flag("hold").is_some()) {
        flags.push("--allow-change-held-packages".into());
    }
    flags.extend(args.text("default_release").map(|release| format!("--target-release={release}")));
    flags
}

fn yum_flags(args: &Args<'_>) -> Vec<String> {
    let mut flags = switches(
        args,
        &[
            ("disable_gpg_check", true, "--nogpgcheck"),
            ("install_weak_deps", false, "--setopt=install_weak_deps=0"),
        ],
    );
    // In this order, `disablerepo: "*"` leaves just the repos that are enabled by name.
    for name in ["disablerepo", "enablerepo", "exclude"] {
        let values = args.list(name).unwrap_or_default();
        flags.extend(values.iter().map(|value| format!("--{name}={value}")));
    }
    let past_holds = args.flag("hold").map(|_| "main");
    let excludes = args.text("disable_excludes").or(past_holds);
    flags.extend(excludes.map(|which| format!("--setopt=disable_excludes={which}")));
    flags
}
