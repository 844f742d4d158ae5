//! What a valid inventory holds, and how it is printed.

use std::fs;

use serde_json::json;

use super::{Sources, cluster, names, read, select};

#[test]
fn list_has_ansibles_groups_and_sorted_keys() {
    let inventory = cluster();
    let only = select(&inventory, "masters,db-b").unwrap();
    let labels = json!({ "a": [true, 1.5], "b": 1 });
    let expected = json!({
        "_meta": {
            "hostvars": {
                "2001:db8::1": {
                    "ansible_port": 2222, "ansible_user": "ops", "labels": labels, "tier": "cluster"
                },
                "cp1": { "ansible_user": "ops", "labels": labels, "tier": "host" },
                "db-b": {
                    "ansible_port": 22, "ansible_user": "ops", "by_name": "beta",
                    "by_priority": "alpha", "labels": { "c": "{{ tier }}" }, "tier": "zone_b"
                }
            },
            "profile": "inventory_legacy"
        },
        "all": { "children": ["ungrouped", "cluster", "alpha", "beta", "gamma", "empty"] },
        "alpha": { "hosts": ["db-b"] },
        "beta": { "hosts": ["db-b"] },
        "cluster": { "children": ["workers", "masters", "later"] },
        "gamma": { "hosts": ["db-b"] },
        "masters": { "hosts": ["cp1", "2001:db8::1"] },
        "workers": { "children": ["zone_b"] },
        "zone_b": { "hosts": ["db-b"] }
    });
    assert_eq!(inventory.to_list_json(Some(&only)).to_string(), expected.to_string());
    assert_eq!(inventory.to_list_json(None)["ungrouped"], json!({ "hosts": ["spare"] }));
}

#[test]
fn variables_that_ansible_reserves_are_not_listed() {
    let inventory = read("[g.hosts.a]\ninventory_hostname = 'b'").unwrap();
    assert_eq!(inventory.to_list_json(None)["_meta"]["hostvars"], json!({}));
}

#[test]
fn graph_draws_children_ahead_of_hosts() {
    let inventory = cluster();
    let expected = "\
@cluster:
  |--@workers:
  |  |--@zone_b:
  |  |  |--db-a
  |  |  |--db-b
  |  |  |--n03.example.test
  |  |--n01.example.test
  |  |--n03.example.test
  |  |--n05.example.test
  |--@masters:
  |  |--cp1
  |  |--2001:db8::1
  |--@later:
";
    assert_eq!(inventory.to_graph("cluster", None).unwrap(), expected);
    let only = select(&inventory, "cp1").unwrap();
    assert_eq!(inventory.to_graph("masters", Some(&only)).unwrap(), "@masters:\n  |--cp1\n");
    let hint = inventory.to_graph("clustr", None).unwrap_err().hint;
    assert_eq!(hint.unwrap(), "did you mean `cluster`?");
}

#[test]
fn one_variable_has_the_same_winner_as_the_whole_set() {
    let inventory = cluster();
    let host = inventory.find("db-b").unwrap();
    let text = |name| inventory.variable(host, name).and_then(|value| value.as_text());
    let found = ["ansible_user", "tier", "by_name", "by_priority", "absent"].map(text);
    assert_eq!(found, [Some("ops"), Some("zone_b"), Some("beta"), Some("alpha"), None]);
    assert_eq!(inventory.variable(host, "ansible_port").unwrap().text("").unwrap(), "22");
    let groups = ["alpha", "beta", "cluster", "gamma", "workers", "zone_b"];
    assert_eq!(inventory.group_names(host), groups);
    assert_eq!(inventory.group_names(inventory.find("spare").unwrap()), ["ungrouped"]);
    assert_eq!(inventory.host_span(host).line(), 27);
    assert_eq!(inventory.group_span("workers").unwrap().line(), 12);
}

#[test]
fn toml_loads_back_the_same_and_keeps_the_spelling_of_numbers() {
    let inventory = cluster();
    let again = read(&inventory.to_toml().unwrap()).unwrap();
    assert_eq!(again.to_list_json(None), inventory.to_list_json(None));
    let written = read("[g.vars]\nversion = 1.30\nmode = 0o644").unwrap().to_toml().unwrap();
    assert!(written.contains("version = 1.30\nmode = 0o644\n"), "{written}");
}

#[test]
fn ranges_expand_in_order() {
    for (entry, expected) in [
        ("n[8:11]", "n8 n9 n10 n11"),
        ("n[008:010]", "n008 n009 n010"),
        ("n[:2]", "n0 n1 n2"),
        ("[y:B]", "y z A B"),
        ("r[a:e:4]-[1:2]:22", "ra-1 ra-2 re-1 re-2"),
        ("[a:b]x[1:1]:22", "ax1 bx1"),
        ("192.0.2.[1:2]", "192.0.2.1 192.0.2.2"),
        ("2001:db8::[1:2]", "2001:db8::1 2001:db8::2"),
        ("[2001:db8::[a:b]]:22", "2001:db8::a 2001:db8::b"),
        ("узел[1:2]", "узел1 узел2"),
    ] {
        let inventory = read(&format!("g.hosts = ['{entry}']")).unwrap();
        assert_eq!(names(&inventory, inventory.members("g").unwrap()), expected);
    }
}

#[test]
fn special_groups_have_stand_ins() {
    for name in ["control_plane", "masters", "kube_control_plane"] {
        let inventory = read(&format!("{name}.hosts = ['cp']")).unwrap();
        assert_eq!(names(&inventory, &select(&inventory, "control_plane").unwrap()), "cp");
        assert_eq!(inventory.group_span("control_plane").unwrap().text(), name);
        assert_eq!(select(&inventory, "dns:nodes").unwrap(), []);
        assert_eq!(inventory.members("new_nodes"), None);
        assert_eq!(inventory.groups().collect::<Vec<_>>(), ["all", "ungrouped", name]);
    }
}

#[test]
fn later_sources_add_to_earlier_ones_and_win() {
    let folder = tempfile::tempdir().unwrap();
    let (first, second) = (folder.path().join("a,b.toml"), folder.path().join("second.toml"));
    fs::write(&first, "\u{feff}g.vars = { x = 1, y = 1 }\r\ng.hosts.a = { z = 1 }\r\n").unwrap();
    fs::write(&second, "g.vars = { x = 2, z = 2 }\ng.hosts = ['b']").unwrap();
    let inventory = Sources::new(vec!["c:2200, a,".into(), first, second]).load().unwrap();
    let expected = json!({ "a": { "x": 2, "y": 1, "z": 1 }, "b": { "x": 2, "y": 1, "z": 2 }, "c": { "ansible_port": 2200 } });
    assert_eq!(inventory.to_list_json(None)["_meta"]["hostvars"], expected);
    assert_eq!(names(&inventory, inventory.members("ungrouped").unwrap()), "c");
    assert_eq!(inventory.file(inventory.find("c").unwrap()), None);
}

#[test]
fn the_hosts_of_a_range_share_their_variables() {
    let inventory = read("g.vars.a = 1\ng.hosts.'n[1:10000]' = { b = 2 }").unwrap();
    assert_eq!(inventory.hosts().count(), 10_000);
    for name in ["a", "b"] {
        let value = |host| inventory.variable(inventory.find(host).unwrap(), name).unwrap();
        assert!(std::ptr::eq(value("n1"), value("n10000")));
    }
}
