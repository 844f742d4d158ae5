//! The sections of other `.repo` files that would be used in place of a repository.

use super::ini;
use crate::host::files::RemotePath;
use crate::host::{Halt, View};
use crate::modules::files::Changes;

/// Comments out each rival of `section`, which is the text for the repository `name` in `path`.
pub fn turn_off(
    host: &View<'_>,
    changes: &mut Changes,
    (folder, path): (&RemotePath, &RemotePath),
    (name, section): (&str, &str),
) -> Result<(), Halt> {
    let files = host.repository_files(folder, &[".repo"])?;
    for (other, text) in files.iter().filter(|(other, _)| other != path) {
        let after = without_rivals(text, name, section);
        if after != *text {
            super::rewrite(host, changes, other, after)?;
        }
    }
    Ok(())
}

/// With the same id, dnf 4 takes whichever section comes first, and dnf 5 stops. With the same URL
/// and no check, a package may be installed unsigned.
fn without_rivals(text: &str, name: &str, ours: &str) -> String {
    let is_rival = |id: &str, theirs: &str| {
        let shares_a_url = urls(theirs).any(|url| urls(ours).any(|it| it == url));
        let is_unchecked = is(theirs, "gpgcheck", false) && !is(theirs, "repo_gpgcheck", true);
        let is_checked = is(ours, "gpgcheck", true) || is(ours, "repo_gpgcheck", true);
        id == name || shares_a_url && is_checked && is_unchecked && !is(theirs, "enabled", false)
    };
    let mut after = text.to_owned();
    for id in ini::section_names(text) {
        if let Some(range) = ini::section(&after, id).filter(|it| is_rival(id, &after[it.clone()]))
        {
            let lines = after[range.clone()].split_inclusive('\n');
            let commented: String = lines.flat_map(|line| ["# ", line]).collect();
            after.replace_range(range, &commented);
        }
    }
    after
}

fn value<'a>(section: &'a str, key: &str) -> &'a str {
    ini::setting(section, 0..section.len(), key).map_or("", |(_, value)| value.trim())
}

/// Whether the section sets this switch, and sets it so.
fn is(section: &str, key: &str, on: bool) -> bool {
    let words = if on { ["1", "yes", "true", "on"] } else { ["0", "no", "false", "off"] };
    words.contains(&value(section, key).to_lowercase().as_str())
}

fn urls(section: &str) -> impl Iterator<Item = &str> {
    let urls = value(section, "baseurl").split_whitespace();
    urls.filter_map(|url| Some(url.split_once(':')?.1.trim_matches('/')))
}

#[cfg(test)]
mod tests {
    use super::without_rivals;

    #[test]
    fn a_rival_has_the_same_id_or_the_same_url_with_no_check() {
        let ours = "[k]\nbaseurl = https://a.test/rpm/\ngpgcheck = 1\n";
        for (theirs, is_rival) in [
            ("[k]\nbaseurl=http://old.test\nenabled=0\n", true),
            ("[twin]\nbaseurl=http://a.test/rpm\ngpgcheck=False\n", true),
            ("[twin]\nbaseurl=http://a.test/rpm\ngpgcheck=0\nenabled=0\n", false),
            ("[twin]\nbaseurl=http://a.test/rpm\ngpgcheck=1\n", false),
            ("[other]\nbaseurl=http://a.test/rpm2\ngpgcheck=0\n", false),
        ] {
            let after = without_rivals(&format!("{theirs}\n[last]\nname=Last\n"), "k", ours);
            assert_eq!(after.lines().take(3).all(|it| it.starts_with("# ")), is_rival, "{after}");
            assert!(after.ends_with("\n\n[last]\nname=Last\n"), "{after}");
        }
    }
}
