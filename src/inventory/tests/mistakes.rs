//! Inventories that are refused.

use super::{Sources, assert_error, read};

#[track_caller]
fn assert_refused(text: &str, place: &str, says: &str) {
    let errors = read(text).expect_err(text);
    assert_eq!(errors.all().len(), 1, "{errors:?}");
    assert_error(&errors.all()[0], place, says);
}

#[test]
fn a_wrong_layout_is_explained() {
    for (text, place, says) in [
        ("# nothing", "", "is empty"),
        ("ansible_user = 'ops'", "ansible_user", "[all.vars]"),
        ("[g.host.a]", "host", "did you mean `hosts`?"),
        ("[g]\nansible_user = 'ops'", "ansible_user", "put it under [g.vars]"),
        ("[g.node6]", "node6", "[g.hosts.\"name\"]"),
        ("g.vars = 1", "1", "must be a map"),
        ("g.hosts = 'a'", "'a'", "a list or a table"),
        ("g.hosts = [1]", "1", "must be text"),
        ("g.hosts.a = '192.0.2.1'", "'192.0.2.1'", "ansible_host"),
        ("g.children = 'a'", "'a'", "must be a list"),
        ("g.children = [1]", "1", "must be text"),
        ("g.children = ['']", "''", "cannot be empty"),
        ("g.children = ['new_node']\n[new_nodes]", "'new_node'", "did you mean `new_nodes`?"),
        ("g.children = ['cp1']\nm.hosts = ['cp1']", "'cp1'", "is a host"),
        ("g.children = ['g']", "'g'", "its own child"),
        ("g.children = ['all']", "'all'", "cycle"),
        ("a.children = ['b']\nb.children = ['c']\nc.children = ['a']", "'a'", "child of `c`"),
        ("g.vars.ansible_group_priority = 'high'", "'high'", "whole number"),
    ] {
        assert_refused(text, place, says);
    }
    let beside_a_sibling = read("g.children = ['rack1', 'rack2']\n[rack1]").unwrap();
    assert_eq!(beside_a_sibling.members("rack2"), Some(&[][..]));
}

#[test]
fn bad_names_and_ranges_are_explained() {
    for (entry, says) in [
        ("", "cannot be empty"),
        (":22", "cannot be empty"),
        ("a b", "U+0020"),
        ("a\\u001b", "U+001B"),
        ("a\u{200b}", "U+200B"),
        ("-v", "cannot start with `-`"),
        ("[-v]:22", "cannot start with `-`"),
        ("a,b", "comma"),
        ("a:ssh", "not a valid port"),
        ("a:0", "not a valid port"),
        ("a:65536", "not a valid port"),
        ("n[1:3", "unmatched bracket"),
        ("n1]", "unmatched bracket"),
        ("n[0:18446744073709551615]", "limit of 100000"),
        ("n[1:1000][1:1000]", "limit of 100000"),
        (&"n".repeat(256), "255 bytes"),
    ] {
        assert_refused(&format!("g.hosts = [\"{entry}\"]"), &format!("\"{entry}\""), says);
    }
    for (range, says) in [
        ("[1-3]", "with a colon"),
        ("[3:1]", "ends before"),
        ("[1:]", "two numbers"),
        ("[a:3]", "two numbers"),
        ("[01:100]", "same number of digits"),
        ("[1:3:0]", "step"),
    ] {
        assert_refused(&format!("g.hosts = ['n{range}.test']"), range, says);
    }
}

#[test]
fn an_unquoted_dotted_host_is_shown_its_fix() {
    for (text, name) in [
        ("[g.hosts.node6.example.test]", "node6.example.test"),
        ("[g.hosts.node6.example.test]\nrack = 1", "node6.example.test"),
        ("[g.hosts.node6.example.test.node_labels]\nzone = 'b'", "node6.example.test"),
        ("[g.hosts.node6.site]\nansible_port = 22", "node6.site"),
        ("[g.hosts.node6.lan]", "node6.lan"),
        ("[g.hosts]\nnode6.dc1.acme = {}", "node6.dc1.acme"),
        ("[g.hosts.192.0.2.7]\nrack = 1", "192.0.2.7"),
    ] {
        assert_refused(text, name, &format!("[g.hosts.\"{name}\"]"));
    }
}

#[test]
fn a_host_with_a_map_variable_is_no_dotted_name() {
    for text in [
        "[g.hosts.node6.node_labels]",
        "[g.hosts.node6.labels]\nzone = 'b'",
        "[g.hosts.node6.disks.data]\nsize = 1",
        "[g.hosts.node6]\n[g.hosts.node6.example.test]",
        "[g.hosts.'node6'.example.test]",
        "[g.hosts]\nnode6.ansible_port = 22",
        "[g.hosts]\nnode6 = { example = { test = {} } }",
    ] {
        let inventory = read(text).expect(text);
        assert_eq!(inventory.variables(inventory.find("node6").unwrap()).len(), 1, "{text}");
    }
}

#[test]
fn one_pass_finds_every_mistake() {
    let text = "a.host = []\na.hosts = ['x y']\nb.hosts = ['[2:1]']\nc.children = ['c']";
    let errors = read(text).unwrap_err();
    let lines = errors.all().iter().map(|error| error.span.as_ref().unwrap().line());
    assert_eq!(lines.collect::<Vec<_>>(), [1, 2, 3, 4]);
}

#[test]
fn limits_hold_for_the_inventory_as_a_whole() {
    let lines = |count, line: fn(usize) -> String| (0..count).map(line).collect::<String>();
    assert_refused("g.hosts = ['a[1:100000]', 'b', 'c']", "'b'", "more than 100000 hosts");
    let chain = lines(64, |at| format!("g{at}.children = ['g{}']\n", at + 1)) + "[g64]";
    assert_refused(&chain, "'g64'", "more than 64 deep");
    let errors = read(&lines(10_050, |at| format!("[g{at}]\n"))).unwrap_err();
    assert_eq!(errors.all()[0].message, "the inventory has more than 10000 groups");
    assert_eq!(read(&lines(500, |at| format!("v{at} = 1\n"))).unwrap_err().all().len(), 100);
}

#[test]
fn a_missing_file_may_have_been_meant_as_a_host() {
    let errors = Sources::new(vec!["node6".into()]).load().unwrap_err();
    assert!(errors.all()[0].hint.as_ref().unwrap().ends_with("-i node6,"));
}
