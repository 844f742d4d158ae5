//! Cuts a diff down to what may leave the operator's terminal.
//!
//! No pattern finds every secret. What a task adds comes from the project, whose secrets are
//! known, but the rest of a host's file can hold anything. So that rest is left out.

use std::collections::HashMap;

use crate::secrets::is_secret_name;

/// A stretch of changed lines with no unchanged line between them.
#[derive(Default)]
struct Change<'a> {
    /// The numbers of its first line in the old and in the new text.
    start: (usize, usize),
    removed: Vec<&'a str>,
    added: Vec<&'a str>,
}

pub fn part_of(subject: &str, unified: &str) -> String {
    if contains_firewall_rules(subject) {
        // A comment is free text even there.
        let is_comment = |line: &str| line.starts_with(' ') && line.trim_start().starts_with('#');
        let lines = unified.split_inclusive('\n');
        return lines.map(|line| if is_comment(line) { " #\n" } else { line }).collect();
    }
    let mut lines = unified.split_inclusive('\n');
    let mut shared: String = lines.by_ref().take(2).collect();
    let changes = changes(lines);
    let is_replaced = !unified.contains("\n ")
        && changes.iter().all(|it| it.removed.len() > 1 || it.added.is_empty());
    let hides_old = is_replaced || contains_credentials(subject);
    changes.iter().for_each(|change| change.write(hides_old, &mut shared));
    shared
}

/// For a file whose new lines are the host's too.
pub fn counts_of(unified: &str) -> String {
    let mut lines = unified.split_inclusive('\n');
    let names: String = lines.by_ref().take(2).collect();
    let count = |(added, removed), change: &Change<'_>| {
        (added + change.added.len(), removed + change.removed.len())
    };
    let (added, removed) = changes(lines).iter().fold((0, 0), count);
    format!("{names}\\ lines added: {added}, removed: {removed}; shown only in the terminal\n")
}

/// Whether a rule is reached depends on the rules before it, so a reviewer needs those.
fn contains_firewall_rules(subject: &str) -> bool {
    const FILES: [&str; 6] = [
        "/etc/iptables/rules.v4",
        "/etc/iptables/rules.v6",
        "/etc/sysconfig/iptables",
        "/etc/sysconfig/ip6tables",
        "/etc/sysconfig/nftables.conf",
        "/etc/nftables.conf",
    ];
    ["iptables", "ip6tables", "nftables", "ufw"].contains(&subject)
        || FILES.contains(&subject)
        || subject.starts_with("/etc/") && subject.ends_with(".nft")
        || subject.starts_with("/etc/ufw/") && subject.ends_with(".rules")
}

/// In such a file, a line that is replaced is most likely the old password.
fn contains_credentials(subject: &str) -> bool {
    const ENDINGS: [&str; 9] = [
        "netrc",
        "npmrc",
        "pypirc",
        ".my.cnf",
        ".env",
        ".key",
        "docker/config.json",
        "/auth.json",
        "kubeconfig",
    ];
    let name = subject.rsplit('/').next().unwrap_or(subject);
    ENDINGS.iter().any(|ending| subject.ends_with(ending))
        || name != "passwd" && is_secret_name(name)
}

fn changes<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<Change<'a>> {
    let (mut changes, mut next) = (Vec::<Change<'_>>::new(), (1, 1));
    let mut is_open = false;
    for line in lines {
        let Some((mark, text)) = line.split_at_checked(1) else { continue };
        match mark {
            "@" => next = first_lines(line).unwrap_or(next),
            " " => next = (next.0.saturating_add(1), next.1.saturating_add(1)),
            "-" | "+" => {
                changes.extend((!is_open).then(|| Change { start: next, ..Change::default() }));
                let Some(change) = changes.last_mut() else { continue };
                let (side, number) = match mark {
                    "-" => (&mut change.removed, &mut next.0),
                    _ => (&mut change.added, &mut next.1),
                };
                side.push(text);
                *number = number.saturating_add(1);
            }
            _ => continue,
        }
        is_open = matches!(mark, "-" | "+");
    }
    changes
}

/// Reads `@@ -3,2 +3,4 @@`. An empty side has the number of the line before it.
fn first_lines(header: &str) -> Option<(usize, usize)> {
    let mut sides = header.split(' ').skip(1).map(|side| {
        let (start, length) = side.split_once(',').unwrap_or((side, "1"));
        start.get(1..)?.parse::<usize>().ok()?.checked_add(usize::from(length == "0"))
    });
    Some((sides.next()??, sides.next()??))
}

impl Change<'_> {
    fn write(&self, hides_old: bool, shared: &mut String) {
        let side = |start: usize, lines: &[&str]| match lines.len() {
            0 => format!("{},0", start.saturating_sub(1)),
            1 => start.to_string(),
            length => format!("{start},{length}"),
        };
        let (old, new) = (side(self.start.0, &self.removed), side(self.start.1, &self.added));
        shared.push_str(&format!("@@ -{old} +{new} @@\n"));
        let (removed, added) =
            (without(&self.removed, &self.added), without(&self.added, &self.removed));
        let note = |count: usize, why: &str| match count {
            0 => String::new(),
            1 => format!("\\ 1 line {why}\n"),
            _ => format!("\\ {count} lines {why}\n"),
        };
        let kept = self.added.len() - added.len();
        shared.push_str(&note(kept, "not shown: only white space or a final comma changes"));
        match hides_old {
            true => shared.push_str(&note(removed.len(), "removed, shown only in the terminal")),
            false => shared.extend(removed.iter().flat_map(|line| ["-", line])),
        }
        shared.extend(added.iter().flat_map(|line| ["+", line]));
    }
}

/// The lines that the other side lacks. An edit also rewrites lines that it does not mean: the
/// last one gains a line break or a comma, and a whole file may be indented anew.
fn without<'a>(lines: &[&'a str], others: &[&str]) -> Vec<&'a str> {
    fn essence(line: &str) -> &str {
        line.trim().trim_end_matches(',')
    }
    let mut left: HashMap<&str, usize> = HashMap::new();
    others.iter().for_each(|line| *left.entry(essence(line)).or_default() += 1);
    let mut kept = Vec::new();
    for line in lines {
        match left.get_mut(essence(line)) {
            Some(count @ 1..) => *count -= 1,
            _ => kept.push(*line),
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::modules::{Diff, NewLines};
    use crate::review::diff::ShownDiff;

    fn diff(subject: &str, before: &str, after: Option<&str>) -> ShownDiff {
        let (before, after) = (Some(before.into()), after.map(Into::into));
        ShownDiff::of(&Diff::Text {
            subject: subject.into(),
            before,
            after,
            new_lines: NewLines::Project,
        })
    }

    fn shared(subject: &str, before: &str, after: Option<&str>) -> String {
        let lines = diff(subject, before, after).lines();
        lines.into_iter().skip(2).map(|(_, line)| line + "\n").collect()
    }

    #[test]
    fn only_the_changed_lines_are_shared_each_with_its_place() {
        let shown = shared("/f", "a\nb\nc\nd\n", Some("a\nB\nc\nd\ne\n"));
        assert_eq!(shown, "@@ -2 +2 @@\n-b\n+B\n@@ -4,0 +5 @@\n+e\n");
    }

    #[test]
    fn a_line_that_only_gains_its_ending_is_not_shared() {
        let note = "\\ 1 line not shown: only white space or a final comma changes";
        let shown = shared("/f", "sesame", Some("sesame\nnew\n"));
        assert_eq!(shown, format!("@@ -1 +1,2 @@\n{note}\n+new\n"));
        assert!(!shared("/f", "{\n sesame\n}\n", Some("{\n sesame,\n b\n}\n")).contains("sesame"));
    }

    #[test]
    fn the_old_side_of_a_replaced_or_deleted_file_or_of_a_login_is_not_shared() {
        let shown = shared("/f", "open\nsesame\n", Some("new\n"));
        assert_eq!(shown, "@@ -1,2 +1 @@\n\\ 2 lines removed, shown only in the terminal\n+new\n");
        assert!(!shared("/f", "sesame\n", None).contains("sesame"));
        assert!(!shared("/srv/.pgpass", "a\nsesame\n", Some("a\nb\n")).contains("sesame"));
    }

    #[test]
    fn firewall_rules_keep_their_context_without_comments() {
        let shown = shared("/etc/iptables/rules.v4", "# x\n-A b\n", Some("# x\n-A a\n-A b\n"));
        assert_eq!(shown, "@@ -1,2 +1,3 @@\n #\n+-A a\n -A b\n");
    }

    #[test]
    fn a_stored_diff_equals_the_fresh_one_with_or_without_context() {
        for (before, after) in [("a\nb\nc\n", "x\ny\nc\n"), ("a\nb\n", "c\n")] {
            let fresh = diff("/f", before, Some(after));
            let whole: String =
                fresh.lines_for_terminal().into_iter().map(|(_, line)| line + "\n").collect();
            for stored in [json!(fresh), json!({ "subject": "/f", "unified": whole })] {
                let read: ShownDiff = serde_json::from_value(stored).unwrap();
                assert_eq!(read, fresh);
                assert_ne!(read, diff("/f", before, Some("other\n")));
                assert!(!json!(read).to_string().contains("\\n c"));
            }
        }
    }
}
