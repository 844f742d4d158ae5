//! What an action changes beside its own path.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use super::TestHost;

const BACKUP: &str = "copy: {dest: ROOT/d/f, content: new, backup: true}";

#[test]
fn a_planned_backup_casts_doubt_on_its_own_directory_only() {
    let mut host = TestHost::new();
    host.put("d/f", "old");
    host.put("e/f", "old");
    host.plan(BACKUP).unwrap();
    assert!(host.is_only_expected("file: {path: ROOT/d, recurse: true, mode: g+w}"));
    assert!(!host.is_only_expected("file: {path: ROOT/e, recurse: true, mode: g+w}"));
}

#[test]
fn the_time_in_a_backups_name_does_not_outdate_a_saved_plan() {
    let mut host = TestHost::new();
    host.put("d/f", "old");
    let (planned, applied) = (host.plan(BACKUP).unwrap(), host.apply(BACKUP).unwrap());
    assert_ne!(planned.result["backup_file"], applied.result["backup_file"]);
    assert_eq!(planned.actions[0].fingerprint(), applied.actions[0].fingerprint());
}

#[test]
fn a_link_count_is_in_doubt_once_another_name_is_rewritten() {
    let mut host = TestHost::new();
    host.put("f", "old");
    std::fs::hard_link(host.path("f"), host.path("twin")).unwrap();
    assert!(!host.is_only_expected("stat: {path: ROOT/twin}"));
    host.plan("copy: {dest: ROOT/f, content: new}").unwrap();
    assert!(host.is_only_expected("stat: {path: ROOT/twin}"));
}

#[test]
fn the_group_is_set_below_a_new_parent_that_may_not_hand_it_down() {
    let mut host = TestHost::new();
    host.put("source", "");
    host.put("shared/other", "");
    std::fs::set_permissions(host.path("shared"), Permissions::from_mode(0o2775)).unwrap();
    for (dest, sets_group) in [("shared/new/deep/", true), ("plain/deep/", false)] {
        let task = format!("copy: {{src: source, dest: ROOT/{dest}, directory_mode: '0750'}}");
        for action in &host.plan(&task).unwrap().actions[1..] {
            assert_eq!(action.script().as_str().contains("chown"), sets_group, "{dest}");
        }
    }
}
