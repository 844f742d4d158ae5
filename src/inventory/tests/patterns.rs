//! Host patterns.

use super::{assert_error, cluster, names, read, select};

#[test]
fn patterns_select_what_ansible_lists_in_its_order() {
    let inventory = cluster();
    let everything = "spare cp1 db-b n01 n03 n05 2001:db8::1 db-a";
    for (pattern, expected) in [
        ("all", everything),
        ("*", everything),
        ("cluster", "n01 n03 n05 cp1 2001:db8::1 db-a db-b"),
        ("masters:zone_b", "cp1 2001:db8::1 db-a db-b n03"),
        ("zone_b , cp1,", "db-a db-b n03 cp1"),
        ("spare cp1", "spare cp1"),
        ("&zone_b:workers:!db-a", "n03 db-b"),
        ("!cluster", "spare"),
        ("*.test", "n01 n03 n05"),
        ("db-?", "db-a db-b"),
        ("db-[!a]", "db-b"),
        ("n0[1-3].*", "n01 n03"),
        ("*ers", "n01 n03 n05 db-a db-b cp1 2001:db8::1"),
        ("~(db|sp)", "spare db-a db-b"),
        ("~example", ""),
        ("workers[0]", "n01"),
        ("workers[-1]", "db-b"),
        ("workers[1:3]", "n03 n05 db-a"),
        ("workers[3:]:masters[0]", "db-a db-b cp1"),
        ("workers[4:9]", "db-b"),
        ("2001:db8::1", "2001:db8::1"),
        ("masters,!2001:db8::1", "cp1"),
        ("empty", ""),
        ("empty[0]", ""),
        ("nothing*", ""),
    ] {
        let found = names(&inventory, &select(&inventory, pattern).unwrap());
        assert_eq!(found.replace(".example.test", ""), expected, "{pattern}");
    }
}

#[test]
fn a_bare_name_prefers_the_host_to_a_group_of_that_name() {
    let inventory = read("db.hosts = ['a']\nother.hosts = ['db']").unwrap();
    assert_eq!(names(&inventory, &select(&inventory, "db").unwrap()), "db");
    assert_eq!(names(&inventory, &select(&inventory, "&db").unwrap()), "a");
}

#[test]
fn a_mistake_points_at_its_term() {
    let inventory = cluster();
    for (pattern, place, says) in [
        ("masters:workrs", "workrs", "did you mean `workers`?"),
        ("all:!spar", "!spar", "did you mean `spare`?"),
        ("workrs[0]", "workrs[0]", "did you mean `workers`?"),
        ("n01", "n01", "did you mean `n01.example.test`?"),
        ("n[1:3]", "n[1:3]", "by position"),
        ("masters:workers,cp1", "masters:workers", "not both"),
        ("masters[2]", "masters[2]", "from 0 to 1"),
        ("masters[-3]", "masters[-3]", "from 0 to 1"),
        ("masters[1:0]", "masters[1:0]", "ends before it starts"),
        ("masters[0", "masters[0", "not valid"),
        ("~(", "~(", "not valid"),
        ("all:!", "!", "followed by a group"),
        (" , ", " , ", "is empty"),
    ] {
        assert_error(&select(&inventory, pattern).unwrap_err(), place, says);
    }
    let error = select(&read("[g]").unwrap(), "control_plane").unwrap_err();
    assert_error(&error, "control_plane", "masters, kube_control_plane");
}
