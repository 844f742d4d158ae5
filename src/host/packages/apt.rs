//! The scripts that run apt and query its package lists.

use super::action::words;
use super::{Options, PackageOp, Spec};
use crate::remote::Script;
use crate::sh;

/// Without `Pattern-Only`, apt treats an unknown name with a dot or a plus as a regular expression.
const SETUP: &str = r#"export DEBIAN_FRONTEND=noninteractive DEBIAN_PRIORITY=critical APT_LISTCHANGES_FRONTEND=none UCF_FORCE_CONFFOLD=1 NEEDRESTART_MODE=l
apt() { attempt apt-get -q -y -o APT::Cmd::Pattern-Only=true -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold "$@"; }
refresh() { update || return
case $said in *'Failed to fetch'*) return 1;; esac; touch /var/lib/apt/lists; }
"#;

/// A package whose files were only partly unpacked cannot be configured, only unpacked again.
const REPAIR: &str = r#"attempt dpkg --force-confdef --force-confold --configure -a
broken=$(dpkg-query -W -f '${Status} ${binary:Package}\n' | sed -n '/ reinstreq \| half-installed /s/.* //p')
with_lists apt --no-remove --fix-broken --reinstall install $broken"#;

/// The lists can be out of date without looking so, if a mirror has changed, so a failure is
/// retried after a refresh.
const WITH_LISTS: &str = r#"with_lists() {
if ! lists_are_stale; then
"$@" && return
case $said in *'Unable to locate'*|*'was not found'*|*'no installation candidate'*|*'Failed to fetch'*) ;; *) return 1;; esac
fi
refresh || earlier=$said
"$@"; }
"#;

/// Succeeds if the lists were never fetched, or are older than a source or than `max_age` seconds.
pub(super) fn lists_are_stale(max_age: Option<u32>) -> Script {
    let too_old = max_age.map_or_else(Script::default, |seconds| {
        sh!(" || [ $(($(date +%s) - $(stat -c %Y \"$lists\"))) -ge ", seconds.to_string(), " ]")
    });
    sh! {
        "lists=/var/lib/apt/lists; set -- \"$lists\"/*Packages*; [ ! -e \"$1\" ] || ",
        "[ -n \"$(find /etc/apt/sources.list* -newer \"$lists\" 2>/dev/null)\" ]", too_old,
    }
}

/// Prints the name and new version of each package that an install would change. With no cache files
/// named, apt builds its index in memory and writes nothing.
pub(super) fn upgrades(specs: &[Spec], options: &Options) -> Script {
    sh! {
        "said=$(apt-get --simulate -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= ",
        "-o Dir::Log::Planner= ", Script::words(&options.flags), " install ", words(specs),
        ") || exit\nprintf '%s\\n' \"$said\" | sed -n 's/^Inst \\([^ :]*\\)[^(]*(\\([^ ]*\\).*/\\1 \\2/p'",
    }
}

pub(super) fn upgrade_verb(is_full: bool) -> Script {
    Script::from_code(if is_full { "dist-upgrade" } else { "upgrade --with-new-pkgs" })
}

/// Prints the name and new version of each package that a command would install, and only the name
/// of each that it would remove.
pub(super) fn simulation(command: Script, options: &Options) -> Script {
    sh! {
        "said=$(apt-get --simulate -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= ",
        "-o Dir::Log::Planner= ", Script::words(&options.flags), " ", command, ") || exit\n",
        "printf '%s\\n' \"$said\" | sed -n -e 's/^Inst \\([^ :]*\\)[^(]*(\\([^ ]*\\).*/\\1 \\2/p' ",
        "-e 's/^\\(Remv\\|Purg\\) \\([^ ]*\\).*/\\2/p'",
    }
}

/// A site may have replaced a package's folder with a link to another disk. dpkg follows the link
/// when it installs, but deletes it when it removes.
const NOTE_LINKS: &str = r#"links=$(dpkg-query -L "$@" 2>/dev/null | sed -n 's|^\(/.*\)/[^/]*$|\1|p' | sort -u |
while IFS= read -r path; do [ ! -L "$path" ] || printf '%s\n%s\n' "$path" "$(readlink "$path")"; done)
"#;
const RESTORE_LINKS: &str = r#"printf '%s\n' "$links" | while IFS= read -r path && IFS= read -r target; do
[ -L "$path" ] || [ -e "$path" ] || { mkdir -p "${path%/*}/" && ln -s -- "$target" "$path"; } || exit; done || status=1
"#;

pub(super) fn script(op: &PackageOp, options: &Options) -> Script {
    let flags = Script::words(&options.flags);
    let retries = options.flags.iter().filter(|flag| flag.starts_with("-oAcquire::Retries"));
    let command = match op {
        PackageOp::Refresh => sh!("refresh"),
        PackageOp::Repair => Script::from_code(REPAIR),
        PackageOp::Upgrade(specs) if options.keeps_auto_marks => sh! {
            "auto=$(apt-mark showauto ", Script::words(specs.iter().map(|spec| &spec.name)), ")\n",
            "with_lists apt ", flags, " install ", words(specs), "; status=$?\n",
            "[ -z \"$auto\" ] || apt-mark auto $auto >/dev/null; (exit $status)",
        },
        PackageOp::Install(specs) | PackageOp::Upgrade(specs) | PackageOp::Downgrade(specs) => {
            sh!("with_lists apt ", flags, " install ", words(specs))
        }
        PackageOp::UpgradeAll { is_full, .. } => {
            sh!("with_lists apt ", flags, " ", upgrade_verb(*is_full))
        }
        PackageOp::RemoveUnneeded(_) => sh!("apt ", flags, " autoremove"),
        PackageOp::Remove(names) => sh!("apt ", flags, " remove ", Script::words(names)),
        // Unlike apt, dpkg needs no repair first, which a failed install may not allow.
        PackageOp::Uninstall(names) | PackageOp::Purge(names) => {
            let verb = if matches!(op, PackageOp::Purge(_)) { "--purge" } else { "--remove" };
            sh! {
                "set -- ", Script::words(names), "\n", Script::from_code(NOTE_LINKS),
                "attempt dpkg ", verb, " --force-hold --force-remove-reinstreq -- \"$@\"; status=$?\n",
                Script::from_code(RESTORE_LINKS), "(exit $status)",
            }
        }
        PackageOp::Hold { names, held } => {
            let verb = if *held { "hold" } else { "unhold" };
            sh!("attempt apt-mark ", verb, " ", Script::words(names))
        }
    };
    sh! {
        "update() { attempt apt-get -q ", Script::words(retries), " update; }\n",
        Script::from_code(SETUP), "lists_are_stale() { ", lists_are_stale(options.max_cache_age),
        "; }\n",
        Script::from_code(WITH_LISTS), command,
    }
}
