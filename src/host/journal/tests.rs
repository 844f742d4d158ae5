//! Hosts keep their journals for years, so the samples never change.

use super::{Journal, KnownContent, Origin, Scope, Stage};

const FORMAT_1: &str = include_str!("../../../tests/formats/journal-1.jsonl");
const FORMAT_2: &str = include_str!("../../../tests/formats/journal-2.jsonl");
const PROGRAMS: &str = include_str!("../../../tests/formats/journal-2-programs.jsonl");

fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_change_in_the_samples_is_written_back_byte_for_byte() {
    let lines = FORMAT_1.lines().chain(FORMAT_2.lines()).chain(PROGRAMS.lines());
    let lines = lines.filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    let changes: Vec<_> = lines.filter_map(|line| line.get("change").cloned()).collect();
    assert!(changes.len() > 30);
    for change in changes {
        let record: super::Record = serde_json::from_value(change.clone()).unwrap();
        assert_eq!(serde_json::to_string(&record).unwrap(), change.to_string());
    }
}

#[test]
fn a_journal_of_format_1_opens_in_full_and_its_joining_run_is_the_scale_up() {
    let changes = Journal::read(FORMAT_1).unwrap().undoable(Scope::ScaleUp);
    assert_eq!(joined(&changes.lasting), "");
    assert_eq!(joined(&changes.new_directories), "/etc/dnsmasq.d");
    let existed = changes.files.iter().filter(|(_, history)| {
        history[0].before.as_ref().is_some_and(|before| before.content == KnownContent::FirstCopy)
    });
    assert_eq!(
        joined(existed.map(|(path, _)| path)),
        "/etc/containerd/config.toml /etc/iptables/rules.v4 /etc/resolv.conf"
    );
    assert!(changes.packages.new.contains("runc") && !changes.packages.new.contains("iptables"));
    assert_eq!(changes.packages.holds.get("kubelet"), Some(&false));
    assert_eq!(changes.sysctls["/proc/sys/net/ipv4/ip_forward"], [("0".into(), "1".into())]);
    assert_eq!((changes.files.len(), changes.units.len(), changes.firewall.len()), (10, 2, 2));
}

/// The sample has a scale-up, a playbook of the user's, and a `clear --skip-tags firewall`.
#[test]
fn a_journal_of_format_2_opens_with_what_its_clear_left() {
    let journal = Journal::read(FORMAT_2).unwrap();
    let (by_default, all) = (journal.undoable(Scope::ScaleUp), journal.undoable(Scope::All));
    assert_eq!((by_default.firewall.len(), by_default.files.len()), (1, 0));
    assert!(by_default.packages.new.is_empty() && by_default.new_directories.is_empty());
    assert_eq!(joined(all.files.keys()), "/etc/hosts /etc/motd");
    assert_eq!(joined(all.files.values().map(Vec::len)), "2 1");
    assert_eq!([&all.packages.new, &all.lasting].map(joined), ["conntrack", ""]);

    let before_the_clear = FORMAT_2.split(r#"{"version":2,"undone""#).next().unwrap();
    let files = Journal::read(before_the_clear).unwrap().undoable(Scope::ScaleUp).files;
    assert_eq!(joined(files.keys()), "/srv/sample/copied");
    let copied = files.values().flatten().find_map(|change| change.after.clone()).unwrap();
    assert!(
        matches!(copied.content, KnownContent::Digest(digest) if digest.starts_with("63a5bd00"))
    );
}

#[test]
fn a_run_of_format_1_that_did_not_join_is_undone_only_with_all() {
    let lines: Vec<_> = FORMAT_1.lines().filter(|line| !line.contains("kubeadm_join")).collect();
    let journal = Journal::read(&lines.join("\n")).unwrap();
    let (by_default, all) = (journal.undoable(Scope::ScaleUp), journal.undoable(Scope::All));
    assert_eq!((by_default.files.len(), by_default.packages.new.len()), (0, 0));
    assert_eq!((all.files.len(), all.packages.new.len()), (10, 15));
    assert!(journal.subjects(Origin::Unknown).contains("/etc/resolv.conf"));
}

#[test]
fn later_lines_may_be_torn_unknown_or_end_a_stage() {
    let rest = r#"{"version":1,"change":{"file":{"pa
{"version":1,"change":{"novel":{}}}
{"version":1,"packages":{"came":"new ~old","went":"~new old runc"}}
{"version":1,"undone":"files"}"#;
    let changes = Journal::read(&format!("{FORMAT_1}{rest}")).unwrap().undoable(Scope::All);
    assert_eq!(joined(&changes.lasting), "a change of the kind `novel` is not undone");
    assert_eq!(
        [&changes.packages.had_settings, &changes.packages.removed].map(joined),
        ["new", "old"]
    );
    assert!(changes.files.is_empty() && !changes.firewall.is_empty());
    assert!(Journal::read(r#"{"version":3}"#).unwrap_err().contains("upgrade enlist"));
}

#[test]
fn a_change_that_a_playbook_has_overlaid_outlasts_the_undoing_of_the_scale_up() {
    let later = r#"{"version":2,"change":{"kernel":{"set":{"path":"/proc/sys/net/ipv4/ip_forward","value":"2","before":"1"}}},"run":"r","origin":"user"}"#;
    let mut journal = Journal::read(&format!("{FORMAT_1}{later}")).unwrap();
    assert!(journal.undoable(Scope::ScaleUp).sysctls.is_empty());
    let overlaid = journal.overlaid(Stage::Settings, Scope::ScaleUp);
    assert_eq!(overlaid["/proc/sys/net/ipv4/ip_forward"], Origin::User);
    journal.forget_stage(Stage::Settings, Scope::ScaleUp);
    assert_eq!(journal.undoable(Scope::All).sysctls["/proc/sys/net/ipv4/ip_forward"].len(), 2);
}

#[test]
fn the_change_of_a_program_opens_with_its_way_back_or_as_lasting() {
    let changes = Journal::read(PROGRAMS).unwrap().undoable(Scope::All);
    let reversal = &changes.programs["the selection of sed"][0];
    assert_eq!([&*reversal.before, &*reversal.after], ["install", "deinstall"]);
    assert_eq!(joined(&changes.lasting), "the answer to sample/word stays as it is now");
}

#[test]
fn a_change_that_was_never_begun_is_not_undone() {
    let journal = Journal::read(include_str!("../../../tests/formats/journal-2-combined.jsonl"));
    let changes = journal.unwrap().undoable(Scope::All);
    assert_eq!(joined(changes.files.keys()), "/etc/site/failed /etc/site/written");
}
