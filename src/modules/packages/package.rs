//! The parameters of `package`, `apt` and `dnf`, which all build the same request.

use super::maintenance::Maintenance;
use crate::host::files::{Download, RemotePath};
use crate::host::packages::{Format, Options, Spec};
use crate::modules::{Args, Built, Module, ModuleKind, Param, Shown, Type, Work};
use crate::source::InputError;

macro_rules! params {
    ($($own:expr),*) => {
        &[
            Param::optional(&["name", "pkg", "package"], Type::List)
                .about(
                    "Each is `NAME`, `NAME=VERSION`, `NAME>=VERSION`, a name that a package \
                     provides, or the path or URL of a `.deb` or `.rpm`. A version may \
                     contain `*`. RPMs also take `NAME-VERSION[-RELEASE]` and `NAME.ARCH`. \
                     `*` with `latest` upgrades everything.",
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
            Param::optional(&["allow_downgrade", "allow_downgrades", "allow-downgrade", "allow-downgrades"], Type::Bool)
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
            Param::switch(&["autoremove"], false).about("Also remove the dependencies that nothing needs any more."),
            Param::switch(&["only_upgrade", "update_only"], false).about("Leave out the packages that are not installed."),
            $($own),*
        ]
    };
}

pub(super) const RETRIES: Param = Param::optional(&["update_cache_retries"], Type::Int)
    .by_default("apt's own setting")
    .about("How often apt tries a download again.");
pub(super) const RETRY_DELAY: Param = Param::optional(&["update_cache_retry_max_delay"], Type::Int)
    .by_default("apt's own setting")
    .about("The most seconds between those attempts.");
const PURGE: Param = Param::switch(&["purge"], false).about("Remove configuration files too.");
const FORCE: Param = Param::switch(&["force"], false)
    .about("Let apt downgrade, change held packages, remove essential ones, and skip signatures.");
const UNAUTHENTICATED: Param =
    Param::switch(&["allow_unauthenticated", "allow-unauthenticated"], false)
        .about("Let apt install packages that it cannot verify.");
const DPKG_OPTIONS: Param = Param::optional(&["dpkg_options"], Type::List)
    .by_default("`force-confdef,force-confold`")
    .about("dpkg's options, without their `--`.");
const EXCLUDE: Param =
    Param::optional(&["exclude"], Type::List).about("RPMs that it must not install or upgrade.");
const ALLOW_ERASING: Param =
    Param::switch(&["allowerasing"], false).about("Let dnf remove packages that conflict.");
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
        DISABLE_GPG_CHECK,
        PURGE,
        FORCE,
        UNAUTHENTICATED,
        DPKG_OPTIONS,
        EXCLUDE,
        ALLOW_ERASING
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
        Param::optional(&["deb"], Type::Line)
            .about("The path of a `.deb` on the host, or its URL."),
        Param::optional(&["upgrade"], Type::Choice(&["no", "yes", "safe", "dist", "full"]))
            .by_default("`no`")
            .about("Upgrade every package. `dist` and `full` may also remove some."),
        PURGE,
        FORCE,
        UNAUTHENTICATED,
        DPKG_OPTIONS,
        RETRIES,
        RETRY_DELAY,
        Param::switch(&["fail_on_autoremove"], false)
            .about("Fail instead of removing any package."),
        Param::switch(&["clean"], false).about("Delete all downloaded packages."),
        Param::switch(&["autoclean"], false)
            .about("Delete the downloaded packages that no repository has any more."),
        Param::optional(&["force_apt_get"], Type::Bool).about("`apt-get` is always used."),
        Param::optional(&["auto_install_module_deps"], Type::Bool)
            .about("It has no effect, since the host needs no Python."),
        Param::optional(&["default_release", "default-release"], Type::Line)
            .about("The release to prefer."),
        Param::optional(&["allow_change_held_packages"], Type::Bool)
            .by_default("whether `hold` is given")
            .about("Change packages that are held.")
    ),
    kind: ModuleKind::Packages,
    shown: Shown::only(&[
        "name",
        "deb",
        "state",
        "hold",
        "force_apt_get",
        "auto_install_module_deps",
    ]),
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
        EXCLUDE,
        ALLOW_ERASING,
        Param::switch(&["security"], false).about("With `latest`, take only security updates."),
        Param::switch(&["bugfix"], false).about("With `latest`, take only bug fixes."),
        Param::switch(&["skip_broken"], false)
            .about("Leave out an upgrade whose dependencies cannot be met."),
        Param::switch(&["cacheonly"], false).about("Use only what is in the cache."),
        Param::optional(&["best"], Type::Bool).about("Fail unless the newest version can be had."),
        Param::optional(&["nobest"], Type::Bool).about("The opposite of `best`."),
        Param::optional(&["enable_plugin"], Type::List).about("Plugins to turn on for this task."),
        Param::optional(&["disable_plugin"], Type::List)
            .about("Plugins to turn off for this task."),
        Param::optional(&["conf_file"], Type::Line).about("Another configuration file."),
        Param::optional(&["releasever"], Type::Line).about("Another value for `$releasever`."),
        Param::optional(&["sslverify"], Type::Bool)
            .by_default("`true`")
            .about("Check the certificates of repositories."),
        Param::optional(&["validate_certs"], Type::Bool)
            .by_default("`true`")
            .about("Check the certificate for a package's URL."),
        Param::optional(
            &["use_backend"],
            Type::Choice(&["auto", "yum", "yum4", "dnf", "dnf4", "dnf5"])
        )
        .about("The host's own `dnf` or `yum` is always used."),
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
    pub downloads: Vec<Download>,
    pub maintenance: Maintenance,
    /// Whether the task names no package, and has only maintenance to do.
    pub only_maintains: bool,
    pub only_upgrades: bool,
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
        None if format == Some(Format::Rpm) && args.flag("autoremove") == Some(true) => {
            Goal::Absent
        }
        _ => Goal::Present,
    };
    let (mut names, mut files, mut downloads) = (Vec::new(), Vec::new(), Vec::new());
    let (mut maintenance, mut given) =
        (Maintenance::from_args(args), args.list("name").unwrap_or_default());
    let names_everything = given == ["*"] && goal == Goal::Latest;
    if names_everything {
        maintenance.full_upgrade.get_or_insert(false);
        given.clear();
    }
    given.extend(args.string("deb"));
    if maintenance.full_upgrade.is_some() && !given.is_empty() {
        let error = args.error("upgrade", "`upgrade` is for all packages, so it takes no name");
        return Err(error.hint("to upgrade some, use `state: latest`").into());
    }
    for given in given {
        let is_deb = args.value("deb").is_some();
        match RemotePath::parse(&given) {
            _ if super::is_web_address(&given) => downloads.push(Download {
                checks_certificate: args.flag("validate_certs") != Some(false),
                ..Download::of(&given)
            }),
            Ok(file) if is_deb || given.ends_with(".rpm") || given.ends_with(".deb") => {
                files.push(file)
            }
            Err(why) if is_deb => return Err(args.error("deb", why).into()),
            _ => names.push(check_name(args, format, goal, given)?),
        }
    }
    let has_files = !files.is_empty() || !downloads.is_empty();
    if goal == Goal::Absent && (has_files || args.flag("hold") == Some(true)) {
        let error =
            args.error("state", "`absent` cannot be used with a package file or with `hold`");
        return Err(error.hint("give only the packages' names").into());
    }
    let refreshes = args.flag("update_cache").unwrap_or(false).then_some(0);
    let max_cache_age = args.number("cache_valid_time")?.or(refreshes);
    let names_nothing = names_everything || args.value("name").is_none() && !has_files;
    let only_maintains = names_nothing && maintenance != Maintenance::default();
    let only_refreshes = names_nothing && !only_maintains;
    if only_refreshes && max_cache_age.is_none() {
        let error = args.error("name", "this task has nothing to do");
        return Err(error.hint("set `name` or `update_cache`").into());
    }
    let lock_timeout = args.number("lock_timeout")?.unwrap_or(LOCK_TIMEOUT);
    Work::on_host(Packages {
        format,
        names,
        files,
        downloads,
        maintenance,
        only_maintains,
        only_upgrades: args.flag("only_upgrade") == Some(true) && goal != Goal::Absent,
        goal,
        hold: args.flag("hold"),
        allow_downgrade: ["allow_downgrade", "force"].iter().any(|it| args.flag(it) == Some(true)),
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

pub(super) fn retry_flags(args: &Args<'_>) -> Vec<String> {
    let options = [(RETRIES.name(), "Retries"), (RETRY_DELAY.name(), "Retries::Delay::Maximum")];
    let flag = |(name, option)| Some(format!("-oAcquire::{option}={}", args.value(name)?));
    options.into_iter().filter_map(flag).collect()
}

fn apt_flags(args: &Args<'_>) -> Vec<String> {
    let mut flags = switches(
        args,
        &[
            ("install_recommends", true, "--install-recommends"),
            ("install_recommends", false, "--no-install-recommends"),
            ("allow_downgrade", true, "--allow-downgrades"),
            ("purge", true, "--purge"),
            ("allow_unauthenticated", true, "--allow-unauthenticated"),
            ("force", true, "--allow-unauthenticated"),
            ("force", true, "--allow-downgrades"),
            ("force", true, "--allow-remove-essential"),
            ("force", true, "--allow-change-held-packages"),
        ],
    );
    if args.flag("allow_change_held_packages").unwrap_or(args.flag("hold").is_some()) {
        flags.push("--allow-change-held-packages".into());
    }
    if args.text("state") != Some("absent") {
        flags.extend(switches(args, &[("fail_on_autoremove", true, "--no-remove")]));
    }
    if let Some(options) = args.list("dpkg_options") {
        // This takes back the two options that every run of apt starts with.
        let options = ["refuse-confdef,confold".to_owned()].into_iter().chain(options);
        flags.extend(options.map(|option| format!("-oDpkg::Options::=--{option}")));
    }
    flags.extend(retry_flags(args));
    flags.extend(args.text("default_release").map(|release| format!("--target-release={release}")));
    flags
}

fn yum_flags(args: &Args<'_>) -> Vec<String> {
    let mut flags = switches(
        args,
        &[
            ("disable_gpg_check", true, "--nogpgcheck"),
            ("install_weak_deps", false, "--setopt=install_weak_deps=0"),
            ("allowerasing", true, "--allowerasing"),
            ("skip_broken", true, "--skip-broken"),
            ("cacheonly", true, "--cacheonly"),
            ("best", true, "--setopt=best=1"),
            ("best", false, "--setopt=best=0"),
            ("nobest", true, "--setopt=best=0"),
            ("nobest", false, "--setopt=best=1"),
            ("sslverify", false, "--setopt=sslverify=0"),
        ],
    );
    // In this order, `disablerepo: "*"` leaves just the repos that are enabled by name.
    for name in ["disablerepo", "enablerepo", "exclude"] {
        let values = args.list(name).unwrap_or_default();
        flags.extend(values.iter().map(|value| format!("--{name}={value}")));
    }
    if args.text("state") == Some("latest") {
        flags.extend(switches(
            args,
            &[("security", true, "--security"), ("bugfix", true, "--bugfix")],
        ));
    }
    for (name, flag) in [("enable_plugin", "enableplugin"), ("disable_plugin", "disableplugin")] {
        flags.extend(args.list(name).iter().flatten().map(|plugin| format!("--{flag}={plugin}")));
    }
    for (name, flag) in [("conf_file", "config"), ("releasever", "releasever")] {
        flags.extend(args.text(name).map(|value| format!("--{flag}={value}")));
    }
    let past_holds = args.flag("hold").map(|_| "main");
    let excludes = args.text("disable_excludes").or(past_holds);
    flags.extend(excludes.map(|which| format!("--setopt=disable_excludes={which}")));
    flags
}
