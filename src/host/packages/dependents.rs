//! Finds the other packages and the units that depend on packages that are being removed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Format, Installed};
use crate::host::units::UnitName;
use crate::host::{Halt, View};
use crate::remote::Script;
use crate::sh;

/// As root, rpm writes lock and index files even for a query, so it is first run as `nobody`.
const QUIET_RPM: &str = r#"ask() { chroot --userspec=65534:65534 / rpm "$@" 2>/dev/null || rpm "$@"; }
"#;

impl View<'_> {
    /// Returns each package in `to_remove` that a remaining package needs, with that package.
    pub fn still_needed(
        &self,
        format: Format,
        to_remove: &BTreeSet<String>,
    ) -> Result<BTreeMap<String, String>, Halt> {
        let script = match format {
            Format::Deb => sh!(
                r"exec dpkg-query -W -f '=${Package}\n<${Depends},${Pre-Depends}\n>${Provides}\n'"
            ),
            Format::Rpm => sh!(
                Script::from_code(QUIET_RPM),
                r"ask -qa --qf '=%{NAME}\n[<%{REQUIRENAME}\n][>%{PROVIDENAME}\n]' | sed '/^.kernel(/d; /^.ksym(/d'"
            ),
        };
        let (listing, installed) = (self.query(script), self.packages(format));
        Ok(still_needed(&listing?.text(), installed?, to_remove))
    }

    /// Returns the system units whose files these packages own.
    pub fn units_of(
        &self,
        format: Format,
        names: &BTreeSet<String>,
    ) -> Result<BTreeSet<UnitName>, Halt> {
        let list = match format {
            Format::Deb => sh!("dpkg-query -L"),
            Format::Rpm => sh!(Script::from_code(QUIET_RPM), "ask -ql"),
        };
        let reply = self.query(sh! {
            list, " -- ", Script::words(names),
            r" | sed -n 's|^.*/lib/systemd/system/\([^/]*\)$|\1|p'",
        })?;
        let listing = reply.text();
        let files = listing.lines().filter(|file| {
            [".service", ".socket", ".timer", ".path"].iter().any(|kind| file.ends_with(kind))
        });
        Ok(files.filter_map(|file| UnitName::parse(file).ok()).collect())
    }
}

/// In `listing`, `=` starts a package, `<` what it needs and `>` what it provides.
fn still_needed(
    listing: &str,
    installed: &Installed,
    to_remove: &BTreeSet<String>,
) -> BTreeMap<String, String> {
    fn name(text: &str) -> Option<&str> {
        Some(text.split_whitespace().next()?.trim_end_matches(":any"))
    }
    let usable: BTreeSet<&str> = installed.usable().map(|one| one.name.as_str()).collect();
    let (mut providers, mut needs) = (HashMap::<&str, Vec<&str>>::new(), Vec::new());
    let mut package = "";
    for (mark, text) in listing.lines().filter_map(|line| line.split_at_checked(1)) {
        package = if mark == "=" { text } else { package };
        match mark {
            _ if !usable.contains(package) => {}
            "<" => needs.extend(text.split(',').map(|choices| (package, choices))),
            _ => text
                .split(',')
                .filter_map(name)
                .for_each(|it| providers.entry(it).or_default().push(package)),
        }
    }
    let mut needed = BTreeMap::new();
    loop {
        let is_removed =
            |package: &str| to_remove.contains(package) && !needed.contains_key(package);
        let next = needs.iter().filter(|(package, _)| !is_removed(package)).find_map(
            |(package, choices)| {
                let mut candidates = choices
                    .split('|')
                    .filter_map(name)
                    .filter_map(|it| providers.get(it))
                    .flatten()
                    .peekable();
                let first = **candidates.peek()?;
                candidates
                    .all(|it| is_removed(it))
                    .then(|| (first.to_owned(), (*package).to_owned()))
            },
        );
        let Some((kept, by)) = next else { return needed };
        needed.insert(kept, by);
    }
}

#[cfg(test)]
mod tests {
    use super::super::Spec;
    use super::*;

    #[test]
    fn what_a_later_package_needs_stays_with_all_that_it_needs_in_turn() {
        let listing = "=own\n<tool (>= 1), spare | old\n=old\n=tool\n<virtual:any\n=lib\n>virtual (= 2)\n=spare\n";
        let mut installed = Installed::default();
        for name in ["own", "old", "tool", "lib", "spare"] {
            installed.add(&Spec::parse(Format::Deb, name).unwrap());
        }
        let to_remove = ["tool", "lib", "spare"].map(str::to_owned).into();
        let needed = still_needed(listing, &installed, &to_remove);
        assert_eq!(format!("{needed:?}"), r#"{"lib": "tool", "tool": "own"}"#);
    }
}
