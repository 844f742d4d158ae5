//! The scripts that run dnf, or yum where there is no dnf.

use super::action::words;
use super::{Options, PackageOp, Spec};
use crate::remote::Script;
use crate::sh;

const MANAGER: &str = "manager=$(command -v dnf || command -v yum) || \
    { echo 'this host has neither dnf nor yum' >&2; exit 1; }\n";

/// yum 3 overwrites `disable_excludes` with its own flag, which dnf 5 does not have. To disable all
/// excludes, dnf 4 needs `all` and dnf 5 needs `*`, and each treats the other word as a repository.
const RUN_MANAGER: &str = r#"run_manager() { for word do shift
case $manager:$word in
*yum:--setopt=disable_excludes=*) word=--disableexcludes=${word##*=};;
*:--setopt=disable_excludes=all) word="$word,*";;
esac
set -- "$@" "$word"; done
"$manager" "$@"; }
"#;

/// Both fetch a list by themselves when it has expired or its repo file is newer. A failure with a
/// list that only looks fresh is retried. By default, yum skips unknown names, and both wait for
/// the lock for ever.
const SETUP: &str = r#"strict=; case $manager in *yum) strict=--setopt=skip_missing_names_on_install=0;; esac
yum() { attempt run_manager -y --setopt=exit_on_lock=1 $strict "$@"; }
expire() { yum clean expire-cache; }
with_lists() { "$@" && return
case $said in *'No match for'*|*'No package '*|*'mirrors'*) expire; "$@";; *) return 1;; esac; }
"#;

/// Prints the name of each package that has an upgrade in the cached lists. Status 100 means some.
/// With `-q`, some builds of yum 3 list nothing.
pub(super) fn upgrades(specs: &[Spec], options: &Options) -> Script {
    sh! {
        Script::from_code(MANAGER), Script::from_code(RUN_MANAGER), "said=$(run_manager --cacheonly ",
        Script::words(&options.flags), " check-update ", words(specs),
        ") || [ $? = 100 ] || exit\n",
        "printf '%s\\n' \"$said\" | sed -n 's/^\\([^ ]*\\)\\.[^ .]*\\( .*\\)\\{0,1\\}$/\\1/p'",
    }
}

/// Prints the first word of each row in the table of what `autoremove` would remove.
pub(super) fn unneeded(options: &Options) -> Script {
    sh! {
        Script::from_code(MANAGER), Script::from_code(RUN_MANAGER), "run_manager --assumeno ",
        Script::words(&options.flags), " autoremove 2>/dev/null | sed -n 's/^ \\([^ ][^ ]*\\).*/\\1/p'",
    }
}

pub(super) fn script(op: &PackageOp, options: &Options) -> Script {
    let flags = Script::words(&options.flags);
    let with_lists = |verb: &str, specs| {
        let expire = options.max_cache_age.map(|_| sh!("expire\n")).unwrap_or_default();
        sh!(expire, "with_lists yum ", flags, " ", verb, " ", words(specs))
    };
    let command = match op {
        PackageOp::Refresh => sh!("expire && yum ", flags, " makecache"),
        PackageOp::Install(specs) => with_lists("install", specs),
        PackageOp::Upgrade(specs) => with_lists("upgrade", specs),
        PackageOp::Downgrade(specs) => with_lists("downgrade", specs),
        PackageOp::UpgradeAll { .. } => sh!("with_lists yum ", flags, " upgrade"),
        PackageOp::RemoveUnneeded(_) => sh!("yum ", flags, " autoremove"),
        PackageOp::Remove(names) => sh!("yum ", flags, " remove ", Script::words(names)),
        PackageOp::Uninstall(names) | PackageOp::Purge(names) => {
            sh!("attempt rpm --erase --allmatches -- ", Script::words(names))
        }
        PackageOp::Repair | PackageOp::Hold { .. } => sh!("said='only dpkg has this step'; false"),
    };
    let [manager, run, setup] = [MANAGER, RUN_MANAGER, SETUP].map(Script::from_code);
    sh!(manager, run, setup, command)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs `script` with a function instead of the manager, and returns its output.
    fn with_manager(name: &'static str, body: &'static str, script: Script) -> String {
        let (name, body) = (Script::from_code(name), Script::from_code(body));
        let script = sh!("command() { echo ", name, "; }\n", name, "() { ", body, "; }\n", script);
        let output = std::process::Command::new("sh").args(["-c", script.as_str()]).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    }

    #[test]
    fn each_manager_gets_its_own_spelling_for_disabled_excludes() {
        for (manager, which, flag) in [
            ("fake_yum", "main", "--disableexcludes=main"),
            ("fake_yum", "all", "--disableexcludes=all"),
            ("fake_dnf", "main", "--setopt=disable_excludes=main"),
            ("fake_dnf", "all", "--setopt=disable_excludes=all,*"),
        ] {
            let script = sh! {
                Script::from_code(MANAGER), Script::from_code(RUN_MANAGER), Script::from_code(SETUP),
                "attempt() { \"$@\"; }; yum --setopt=disable_excludes=", which, " install 'a >= 1'",
            };
            let words = with_manager(manager, "printf '<%s>' \"$@\"", script);
            assert!(words.ends_with(&format!("<{flag}><install><a >= 1>")), "{words}");
        }
    }

    #[test]
    fn yum_lists_the_upgrade_of_a_held_package() {
        let yum = r#"case " $* " in *' -q '*) ;; *' --disableexcludes=main '*)
printf '%s\n' 'Loaded plugins: fastestmirror' ' * base: a.example.test' '' 'a.x86_64  2-1  base';;
esac; return 100"#;
        let flags = vec!["--setopt=disable_excludes=main".to_owned()];
        let script = upgrades(&[], &Options { flags, ..Options::default() });
        assert_eq!(with_manager("fake_yum", yum, script), "a\n");
    }
}
