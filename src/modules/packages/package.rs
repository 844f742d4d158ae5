//! The parameters of `package`, `apt` and `dnf`, which all build the same request.

use crate::host::files::RemotePath;
use crate::host::packages::{Format, Options, Spec};
use crate::modules::{Args, Built, Module, ModuleKind, Param, Shown, Type, Work};
use crate::source::InputError;

macro_rules! params {
    ($($own:expr),*) => {
        &[
            Param::optional(&["name", "pkg", "package"], Type::List)
                .about(
                    "Each is `NAME`, `NAME=VERSION`, `NAME>=VERSION`, a name that a package \
                     provides, or the path of a `.deb` or `.rpm` on the host. A version may \
                     contain `*`. RPMs also take `NAME-VERSION[-RELEASE]` and `NAME.ARCH`.",
                ),
            Param::optional(
                &["state"],
                Type::Choice(&["present", "installed", "latest", "absent", "removed"]),
            )
                .by_default("`present`")
                .about("`installed` is `present`, and `removed` is `absent`."),
            Param::optional(&["update_cache", "update-cache", "expire-cache"], Type::Bool)
                .by_default("`false`")
                .about("Refresh the lists before an install. With no `name`, only refresh."),
            Param::optional(&["allow_downgrade", "allow_downgrades"], Type::Bool)
                .by_default("`false`")
                .about("Allow replacing a newer version with an older one."),
            Param::optional(&["lock_timeout"], Type::Int)
                .by_default("300")
                .about("Seconds to wait for the manager's lock."),
            Param::optional(&["hold"], Type::Bool)
                .about(
                    "Not in Ansible. `true` keeps the packages at their version, `false` \
                     releases them. Either lets this task change a held package.",
                ),
            $($own),*
        ]
    };
}

const CACHE_VALID_TIME: Param = Param::optional(&["cache_valid_time"], Type::Int)
    .about("Like `update_cache`, but only if apt's lists are older than this many seconds.");
const RECOMMENDS: Param =
    Param::optional(&["install_recommends", "install-recommends"], Type::Bool)
        .by_default("apt's own setting")
        .about("Install recommended packages too.");
const ENABLE_REPO: Param = Param::optional(&["enablerepo"], Type::List)
    .about("RPM repositories to turn on for this task.");
const DISABLE_REPO: Param = Param::optional(&["disablerepo"], Type::List)
    .about("RPM repositories to turn off for this task.");
const DISABLE_EXCLUDES: Param = Param::optional(&["disable_excludes"], Type::Line)
    .about("Disregard `exclude=` in `all`, `main` or this repository.");
const DISABLE_GPG_CHECK: Param = Param::optional(&["disable_gpg_check"], Type::Bool)
    .by_default("`false`")
    .about("Install RPMs without checking their signatures.");

pub const PACKAGE: Module = Module {
    names: &["package"],
    about: "Install or remove packages with the host's own manager",
    params: params!(
        Param::optional(&["use"], Type::Choice(&["auto", "apt", "dnf", "dnf5", "yum"]))
            .by_default("`auto`")
            .about("The manager."),
        CACHE_VALID_TIME,
        RECOMMENDS,
        ENABLE_REPO,
        DISABLE_REPO,
        DISABLE_EXCLUDES,
        DISABLE_GPG_CHECK
    ),
    kind: ModuleKind::Packages,
    shown: Shown::only(&["name", "state", "hold"]),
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
        Param::optional(&["deb"], Type::Path).about("A `.deb` on the host."),
        Param::optional(&["purge"], Type::Bool)
            .by_default("`false`")
            .about("With `absent`, remove configuration files too."),
        Param::optional(&["default_release", "default-release"], Type::Line)
            .about("The release to prefer."),
        Param::optional(&["allow_change_held_packages"], Type::Bool)
            .by_default("whether `hold` is given")
            .about("Change packages that are held.")
    ),
    kind: ModuleKind::Packages,
    shown: Shown::only(&["name", "deb", "state", "hold"]),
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
        Param::optional(&["exclude"], Type::List).about("Packages that it must not install."),
        Param::optional(&["install_weak_deps"], Type::Bool)
            .by_default("dnf's own setting")
            .about("Install weak dependencies too.")
    ),
    kind: ModuleKind::Packages,
    shown: Shown::only(&["name", "state", "hold"]),
    build: |args| build(args, Some(Format::Rpm)),
};

pub(super) const LOCK_TIMEOUT: u32 = 300;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    Present,
    Latest,
    Absent,
}

pub(super) struct Packages {
    /// `None` means the host's own format.
    pub format: Option<Format>,
    pub names: Vec<String>,
    pub files: Vec<RemotePath>,
    pub goal: Goal,
    pub hold: Option<bool>,
    pub allow_downgrade: bool,
    pub purge: bool,
    /// Whether the task names no package, and only refreshes the package lists.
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
        let error =
            args.error("state", "`absent` cannot be used with a package file or with `hold`");
        return Err(error.hint("give only the packages' names").into());
    }
    let refreshes = args.flag("update_cache").unwrap_or(false).then_some(0);
    let max_cache_age = args.number("cache_valid_time")?.or(refreshes);
    let only_refreshes = args.value("name").is_none() && files.is_empty();
    if only_refreshes && max_cache_age.is_none() {
        let error = args.error("name", "this task has nothing to do");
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
        apt: Options { flags: apt_flags(args), max_cache_age, lock_timeout, ..Options::default() },
        yum: Options { flags: yum_flags(args), max_cache_age, lock_timeout, ..Options::default() },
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

/// Returns the flags whose boolean argument has the given value.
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
