//! Asks the repositories what they offer now, without writing to the host.
//!
//! The lists on a host may be months old, and a plan must not refresh them. So the package manager
//! runs in a mount namespace of its own, with its lists in memory.

use serde::{Deserialize, Serialize};

use super::{Format, Installed};
use crate::host::files::curl_setting;
use crate::host::{Halt, View, proxy};
use crate::remote::Script;
use crate::remote::sections::{self, Sections};
use crate::sh;

/// A flat repository, to ask in place of the host's own.
#[derive(Debug, Clone)]
pub struct Repository {
    pub url: String,
    /// It is empty if the repository is trusted without a signature.
    pub key_url: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Update {
    pub name: String,
    /// It is `None` for a new dependency.
    #[serde(default)]
    pub from: Option<String>,
    pub to: String,
}

pub struct Updates {
    /// These remove no package, and change none that is held.
    pub updates: Vec<Update>,
    pub kept_back: Vec<Update>,
}

const APT_SETTINGS: &str = r#"umask 022; mkdir -p /tmp/lists/partial /tmp/cache/archives/partial || exit
printf '%s\n' '#clear APT::Update;' 'Dir::State::lists "/tmp/lists";' 'Dir::Cache "/tmp/cache";' 'Dir::Log "/tmp";' \
'Acquire { Languages "none"; http::Timeout "20"; };' 'Debug::NoLocking "true";' >/tmp/settings
"#;

/// apt's own downloader takes the URL as an argument, which every user can see.
const APT_SOURCE: &str = r#"trust=trusted=yes; if [ -n "$key_url" ]; then
if command -v curl >/dev/null; then printf %s "$key_setting" | curl -q -fsSLg -K - --max-time 60 -o /tmp/key
elif [ "$key_url" = "${key_url#*@}" ]; then /usr/lib/apt/apt-helper -q download-file "$key_url" /tmp/key >&2
else echo 'a key whose URL has a login needs curl' >&2; false; fi || exit
key=/tmp/key.gpg; ! grep -q 'BEGIN PGP' /tmp/key || key=/tmp/key.asc; mv /tmp/key $key; trust=signed-by=$key; fi
printf '%s\n' "deb [$trust] $url /" >/tmp/one.list
echo 'Dir::Etc { sourcelist "/tmp/one.list"; sourceparts "/dev/null"; };' >>/tmp/settings
"#;

const APT_UPDATE: &str = r#"said=$(apt-get -c /tmp/settings -q update 2>&1) && case $said in *'Failed to fetch'*) false;; esac ||
{ printf '%s\n' "$said" | grep '^[EW]:' >&2; exit 1; }
"#;

/// As root, rpm writes to its database even for a query.
const YUM_SETTINGS: &str = r#"for folder in /var/cache /var/log; do mount -n -t tmpfs enlist $folder || exit; done
for folder in /var/lib/rpm /usr/lib/sysimage/rpm; do [ ! -d $folder/ ] ||
{ mount -n --bind $folder/ $folder/ && mount -n -o remount,bind,ro $folder/; } || exit; done
manager=$(command -v dnf || command -v yum) || exit; set -- -y --setopt=persistdir=/tmp/persist '--setopt=*.skip_if_unavailable=0'
case $manager in *yum) unexcluded=--disableexcludes=main;; *) unexcluded=--setopt=disable_excludes=main;; esac
"#;

/// Only lists are fetched from it, so its key is not needed.
const YUM_SOURCE: &str = r#"mkdir /tmp/repos; printf '%s\n' '[one]' name=one "baseurl=$url" gpgcheck=0 >/tmp/repos/one.repo
set -- "$@" --setopt=reposdir=/tmp/repos
"#;

/// Runs a script with an empty `/tmp` in memory, where its mounts are its own. It travels on stdin,
/// since it may contain a password.
pub fn in_private(script: Script) -> Script {
    let whole = sh! {
        "{ mount -n --make-rprivate / && mount -n -t tmpfs -o mode=1777 enlist /tmp && cd /tmp || exit\n",
        sections::prelude(), script, "\n} </dev/null\n",
    };
    sh!("printf %s ", whole.as_str(), " | unshare -m sh")
}

/// Returns the start of a script for [`in_private`] that fetches fresh lists. After it, apt takes
/// `-c /tmp/settings`, and yum or dnf is `$manager "$@"`.
pub fn with_fresh_lists(format: Format, repository: Option<&Repository>) -> Script {
    let code = Script::from_code;
    let named = repository.map(|Repository { url, key_url }| {
        sh!("url=", url, " key_url=", key_url, " key_setting=", curl_setting("url", key_url), "\n")
    });
    let fetch = match (format, named) {
        (Format::Deb, Some(named)) => {
            sh!(code(APT_SETTINGS), named, code(APT_SOURCE), code(APT_UPDATE))
        }
        // With the host's lists to start from, apt fetches only what has changed.
        (Format::Deb, None) => sh!(
            code(APT_SETTINGS),
            "cp -p /var/lib/apt/lists/*_* /tmp/lists 2>/dev/null\n",
            code(APT_UPDATE)
        ),
        (Format::Rpm, Some(named)) => sh!(code(YUM_SETTINGS), named, code(YUM_SOURCE)),
        (Format::Rpm, None) => code(YUM_SETTINGS),
    };
    sh!(proxy::exports(), fetch)
}

impl View<'_> {
    /// Returns what a script that starts with [`with_fresh_lists`] has printed.
    pub fn ask_repositories(&self, script: Script) -> Result<String, Halt> {
        let reply = self.query(in_private(script))?;
        match reply.succeeded() {
            true => Ok(reply.text().into_owned()),
            false => Err(Halt::Refuse(format!(
                "cannot ask the package repositories: {}",
                reply.error_text().trim()
            ))),
        }
    }

    pub fn fresh_updates(&self, format: Format) -> Result<Updates, Halt> {
        let list = Script::from_code(match format {
            Format::Deb => {
                "section updates; apt-get -c /tmp/settings --simulate --with-new-pkgs upgrade || exit
section all; apt-get -c /tmp/settings --simulate --ignore-hold dist-upgrade; :"
            }
            // Status 100 means that there are updates.
            Format::Rpm => {
                r#"section updates; "$manager" "$@" check-update || [ $? = 100 ] || exit
section all; "$manager" "$@" $unexcluded check-update; :"#
            }
        });
        let (text, installed) = (
            self.ask_repositories(sh!(with_fresh_lists(format, None), list)),
            self.packages(format),
        );
        let (text, installed) = (text?, installed?);
        let sections = Sections::new(&text);
        let [updates, mut all] = ["updates", "all"].map(|name| match format {
            Format::Deb => apt_updates(sections.text(name)),
            Format::Rpm => yum_updates(sections.text(name), installed),
        });
        all.retain(|one| one.from.is_some() && updates.iter().all(|it| it.name != one.name));
        Ok(Updates { updates, kept_back: all })
    }

    /// Returns each version of these packages that is on offer, with the package's name.
    pub fn fresh_versions(
        &self,
        format: Format,
        repository: Option<&Repository>,
        names: &[&str],
    ) -> Result<Vec<(String, String)>, Halt> {
        let list = match format {
            Format::Deb => sh!("apt-cache -c /tmp/settings madison ", Script::words(names)),
            Format::Rpm => sh!(
                "\"$manager\" \"$@\" makecache >&2 || exit; \"$manager\" \"$@\" $unexcluded list --showduplicates ",
                Script::words(names),
                "; :"
            ),
        };
        let text = self.ask_repositories(sh!(with_fresh_lists(format, repository), list))?;
        let offer = |line: &str| {
            let mut words = line.split_whitespace().filter(|word| *word != "|");
            let name =
                words.next()?.split(['.', ':']).next().filter(|name| names.contains(name))?;
            Some((name.to_owned(), words.next()?.to_owned()))
        };
        Ok(text.lines().filter_map(offer).collect())
    }
}

/// Reads lines such as `Inst tree [1.0] (1.1 Debian:12/stable [amd64])`.
fn apt_updates(text: &str) -> Vec<Update> {
    let update = |line: &str| {
        let (before, after) = line.strip_prefix("Inst ")?.split_once(" (")?;
        let (name, from) =
            before.split_once(' ').map_or((before, None), |(name, from)| (name, Some(from)));
        let from = from.map(|from| from.trim_matches(['[', ']']).to_owned());
        Some(Update { name: name.into(), from, to: after.split(' ').next()?.into() })
    };
    text.lines().filter_map(update).collect()
}

/// Reads the columns `NAME.ARCH VERSION REPOSITORY`, which yum wraps after a long name.
fn yum_updates(text: &str, installed: &Installed) -> Vec<Update> {
    let words = Vec::from_iter(text.split_whitespace().take_while(|word| *word != "Obsoleting"));
    let update = |pair: &[&str]| {
        let [package, version] = *pair else { return None };
        let (name, _) = package
            .rsplit_once('.')
            .filter(|_| version.starts_with(|c: char| c.is_ascii_digit()))?;
        let from = installed.usable().filter(|it| it.name == name).last()?;
        Some(Update { name: name.into(), from: Some(from.version.clone()), to: version.into() })
    };
    let mut updates = Vec::from_iter(words.windows(2).filter_map(update));
    updates.dedup();
    updates
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn apts_simulation_has_upgrades_and_new_dependencies() {
        let text = "Reading package lists...\nInst libc6:i386 [2.36-9] (2.36-9+deb12u4 Debian:12.5/stable [i386]) []\n\
                    Inst linux-image-6.1.0-9 (6.1.27-1 Debian-Security:12/stable-security [amd64])\nConf libc6:i386 (2.36-9+deb12u4 x)\n";
        let update = |name: &str, from: Option<&str>, to: &str| Update {
            name: name.into(),
            from: from.map(Into::into),
            to: to.into(),
        };
        assert_eq!(
            apt_updates(text),
            [
                update("libc6:i386", Some("2.36-9"), "2.36-9+deb12u4"),
                update("linux-image-6.1.0-9", None, "6.1.27-1")
            ]
        );
    }
}
