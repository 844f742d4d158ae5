//! Tests that compare the text of an inventory before and after a promotion.

use std::os::unix::fs::PermissionsExt;

use super::{InputErrors, Promotion, Sources, write};

/// Returns the edited files and the notes.
fn promoted(files: &[&str], joined: &[&str]) -> Result<(Vec<String>, String), String> {
    let folder = tempfile::tempdir().unwrap();
    let paths: Vec<_> =
        (0..files.len()).map(|at| folder.path().join(format!("{at}.toml"))).collect();
    paths.iter().zip(files).for_each(|(path, text)| std::fs::write(path, text).unwrap());
    let promotion = Promotion::plan(&Sources::new(paths.clone()), joined)
        .map_err(|errors| errors.all()[0].message.clone())?;
    write(&promotion.edits)?;
    Ok((
        paths.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect(),
        promotion.notes.join("\n"),
    ))
}

#[track_caller]
fn check(before: &str, joined: &[&str], after: &str) -> String {
    let (files, notes) = promoted(&[before], joined).unwrap();
    assert_eq!(files[0], after);
    notes
}

#[test]
fn a_name_takes_its_comments_from_list_to_list() {
    check(
        "[nodes]\nhosts = [\n  'a', # old\n]\n\n[new_nodes]\nhosts = [ # waiting\n  # rack 2\n  'b', # big\n  'c', # small\n]\n",
        &["b"],
        "[nodes]\nhosts = [\n  'a', # old\n  # rack 2\n  \"b\", # big\n]\n\n[new_nodes]\nhosts = [ # waiting\n  'c', # small\n]\n",
    );
}

#[test]
fn a_range_is_cut_where_it_has_joined_and_line_endings_stay() {
    check(
        "\u{feff}# top\r\n[nodes]\r\nhosts = []\r\n\n[new_nodes]\r\nhosts = [\"n[08:13].x:22\"]",
        &["n09.x", "n10.x"],
        "\u{feff}# top\r\n[nodes]\r\nhosts = [\"n[09:10].x:22\"]\r\n\n[new_nodes]\r\nhosts = [\"n08.x:22\", \"n[11:13].x:22\"]",
    );
}

#[test]
fn a_table_is_renamed_in_place_and_a_list_that_must_hold_it_becomes_a_table() {
    check(
        "# old\n[nodes]\nhosts = [\"n[1:5]\"] # five\n\n# new\n[new_nodes.hosts.\"n6\"] # six\nzone = 'b' # why\n",
        &["n6"],
        "# old\n# five\n[nodes.hosts]\n\"n[1:5]\" = {}\n\n# new\n[nodes.hosts.\"n6\"] # six\nzone = 'b' # why\n\n[new_nodes.hosts]\n",
    );
}

#[test]
fn variables_that_would_change_are_written_once_and_a_later_promotion_shares_them() {
    let start = "[all.vars]\nuser = 'ops'\n[nodes]\nhosts = ['a']\n[nodes.vars]\nuser = 'old'\nextra = 1\n\
                 [new_nodes]\nhosts = ['b', 'c', 'd']\n[new_nodes.vars]\nmode = 0o644\n";
    let (files, notes) = promoted(&[start], &["b", "c"]).unwrap();
    let group =
        "[promoted_1]\nhosts = [\"b\", \"c\"]\n\n[promoted_1.vars]\nuser = 'ops'\nmode = 0o644\n";
    assert!(
        files[0].ends_with(group) && files[0].contains("children = [\"promoted_1\"]"),
        "{}",
        files[0]
    );
    assert!(
        notes.starts_with(
            "the group promoted_1 keeps these variables for b, c: user, mode\nb gains"
        ),
        "{notes}"
    );
    let (files, _) = promoted(&[&files[0]], &["d"]).unwrap();
    assert!(files[0].ends_with(&group.replace("\"c\"", "\"c\", \"d\"")), "{}", files[0]);
}

#[test]
fn a_child_group_moves_whole_only_if_all_of_it_has_joined() {
    let files = [
        "[new_nodes]\nchildren = ['r1', 'r2']\n",
        "[r1]\nhosts = ['a']\n[r2]\nhosts = ['b', 'c']\nvars = { v = [1] }\n",
    ];
    let (files, notes) = promoted(&files, &["a", "b"]).unwrap();
    assert!(
        files[0].starts_with(
            "[new_nodes]\nchildren = ['r2']\n\n[nodes]\nchildren = [\"r1\", \"promoted_1\"]\n"
        ),
        "{}",
        files[0]
    );
    assert!(files[0].ends_with("hosts = [\"b\"]\n\n[promoted_1.vars]\nv = [1]\n"), "{}", files[0]);
    assert_eq!(
        files[1],
        "[r1]\nhosts = ['a']\n[r2]\nhosts = ['c']\nvars = { v = [1] }\n\n[nodes]\nhosts = [\"b\"]\n"
    );
    assert!(notes.ends_with("b also leaves these groups: r2"), "{notes}");
}

/// The plan itself checks the groups, variables and comments of what it would write.
#[test]
fn every_spelling_of_one_group_goes_into_every_spelling_of_the_other() {
    let old = [
        "",
        "nodes = { hosts = ['a'] }",
        "nodes.hosts = ['a']",
        "nodes.hosts.a.x = 1",
        "[nodes]\nhosts = { a = {} }",
        "[nodes.hosts.n1]",
        "[nodes]\nchildren = ['new_nodes']\nhosts = ['a']",
    ];
    let new = [
        "new_nodes = { hosts = { 'n[1:3]' = { x = 1 } } }",
        "new_nodes.hosts = ['n[1:3]']",
        "new_nodes.hosts.'n[1:3]'.x = 1",
        "[new_nodes]\nhosts = ['n3', 'n[1:2]']\nvars.y = 2",
        "[new_nodes.hosts.'n[1:3]']\nx = 1\n[new_nodes.hosts.'n[1:3]'.labels]\ny = 2",
    ];
    for (old, new) in old.iter().flat_map(|old| new.map(|new| (old, new))) {
        let text = if old.starts_with('[') {
            format!("{new}\n{old}\n")
        } else {
            format!("{old}\n{new}\n")
        };
        for joined in [&["n2"][..], &["n1", "n2", "n3"]] {
            let (files, _) = promoted(&[&text], joined)
                .unwrap_or_else(|why| panic!("{why}: {joined:?} in\n{text}"));
            assert_ne!(files[0], text);
        }
    }
}

#[test]
fn a_comment_that_would_be_lost_refuses_the_move() {
    let why = promoted(&["nodes = { hosts = {} }\n[new_nodes.hosts.a]\nx = 1 # why\n"], &["a"])
        .unwrap_err();
    assert!(why.ends_with("the comment `# why` would be lost"), "{why}");
}

#[test]
fn the_file_behind_a_link_keeps_its_mode_and_an_edit_made_meanwhile_is_not_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let (real, link) = (folder.path().join("real"), [folder.path().join("hosts.toml")]);
    std::fs::write(&real, "[new_nodes.hosts.a]\n").unwrap();
    std::fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink("real", &link[0]).unwrap();
    // This is what `-i` does. Any other private file outside the project is a secret.
    crate::source::privacy::add_inventory(&link[0]);
    let promotion = Promotion::plan(&Sources::new(link.to_vec()), &["a"]).unwrap();
    write(&promotion.edits).unwrap();
    assert!(
        link[0].is_symlink()
            && std::fs::read_to_string(&real).unwrap().starts_with("[nodes.hosts.a]")
    );
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert!(write(&promotion.edits).unwrap_err().contains("changed since"));
}

fn plan_in_folder(files: &[(&str, &str)], joined: &[&str]) -> Result<Promotion, InputErrors> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("group_vars")).unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    Promotion::plan(&Sources::new(vec![folder.path().into()]), joined)
}

#[test]
fn a_host_in_another_format_is_left_to_the_operator_with_what_to_take_along() {
    let files = [
        ("a.toml", "[new_nodes.hosts.a]\n"),
        ("b.ini", "[new_nodes]\nb[1:3]\n[new_nodes:vars]\nzone=x\n"),
    ];
    let errors = plan_in_folder(&files, &["a", "b1", "b3"]).err().unwrap();
    let [error] = errors.all() else { panic!("{errors:?}") };
    assert_eq!(
        error.message,
        "move b1, b3 from `new_nodes` to `nodes` by hand, and copy the variables that come from `new_nodes`: zone"
    );
    assert_eq!(error.span.as_ref().unwrap().line(), 2);
}

#[test]
fn a_host_takes_its_group_vars_along_into_kubesprays_group() {
    let files = [
        ("hosts.toml", "[kube_node.hosts.old]\n\n[new_nodes.hosts.a]\n"),
        ("group_vars/new_nodes.yml", "mode: 0644\nflag: yes\nword: 'it''s'\n"),
    ];
    let after = plan_in_folder(&files, &["a"]).unwrap().edits.remove(0).after;
    let kept = "[promoted_1.vars]\nmode = 0o644\nflag = true\nword = \"it's\"\n";
    assert!(after.contains("[kube_node.hosts.a]\n\n") && after.contains(kept), "{after}");
}

#[test]
fn a_replacement_takes_the_old_host_out_of_every_group_and_keeps_its_comments() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("hosts.toml");
    let before = "# The cluster\n\n[control_plane.hosts.cp1] # first\nrack = 1\n\n[control_plane.hosts.cp2]\n\n\
                  [new_control_plane.hosts.cp4]\n\n[backed_up]\nhosts = ['cp[1:2]']\n";
    std::fs::write(&path, before).unwrap();
    let edit = Promotion::with_removals(&Sources::new(vec![path]), &["cp4"], &["cp1"]).unwrap();
    let after = &edit.edits[0].after;
    assert!(!after.contains("cp1") && !after.contains("rack"), "{after}");
    for kept in ["# The cluster\n", "# first\n", "[control_plane.hosts.cp4]", "hosts = [\"cp2\"]"] {
        assert!(after.contains(kept), "{after}");
    }
}
