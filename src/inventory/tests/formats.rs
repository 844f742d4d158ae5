//! INI and YAML as people save them, and their mistakes. The integration tests compare with Ansible.

use serde_json::json;

use super::{Inventory, Source, assert_error};
use crate::inventory::ExtraVars;

const INI: &str = "[web]\nузел1 a=1 b='x y'\n\n[all:children]\nweb\n[web:vars]\nc = [1, 'é']\n";
const YAML: &str = "all:\n  children:\n    web:\n      hosts:\n        узел1: {a: 1, b: x y}\n      vars:\n        c: [1, é]\n";

fn read(name: &str, text: &str) -> Inventory {
    Inventory::from_text(&Source::new(name, text)).unwrap()
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = read("hosts", INI).to_list_json(None);
    assert_eq!(clean["_meta"]["hostvars"]["узел1"], json!({"a": 1, "b": "x y", "c": [1, "é"]}));
    let any = |text: &str| {
        let endings = ["\n", "\r\n", "\r", " \t\n"].map(|ending| text.replace('\n', ending));
        endings.into_iter().chain([format!("\u{feff}{text}"), text.trim_end().to_owned()])
    };
    let only_ini = [INI.replace(" a=1 ", "\ta=1  "), INI.replace('\n', "\u{a0}\n\t ")];
    for text in any(INI).chain(any(YAML)).chain(only_ini) {
        for name in ["hosts", "hosts.ini", "hosts.yml"] {
            assert_eq!(read(name, &text).to_list_json(None), clean, "{name}: {text:?}");
        }
    }
}

#[test]
fn a_mistake_is_named_at_its_place() {
    let deep = format!("[all:vars]\na={}", "[".repeat(101));
    for (text, place, says) in [
        ("[a:children]\nnode\n[nodes]\n", "node", "did you mean `nodes`"),
        ("[web:vars]\na=1\n", "web", "add a line `[web]`"),
        ("[a:var]\nb=1\n", "var", "did you mean `vars`"),
        ("[a : vars]\nb=1\n", "[a : vars]", "write `[a:vars]`"),
        ("[a\nh\n", "[a", "never closed"),
        ("[a] ; b\n", "; b", "start it with `#`"),
        ("[a]\nansible_user=ops\n", "ansible_user", "in a list of hosts"),
        ("h a = 1\n", "a", "remove any spaces around"),
        ("h a='1\n", "'", "never closed"),
        ("h a=1\u{a0}b=2\n", "\u{a0}", "no-break space"),
        ("h a=1 \\\n", "\\", "one line"),
        ("[all:vars]\nansible_user: ops\n", "ansible_user", "not a `name=value` pair"),
        ("[all:vars]\na\u{200b}=1\n", "a\u{200b}", "U+200B"),
        ("h\0", "h\0", "UTF-16"),
        (&deep, &deep[13..], "100 deep"),
        ("plugin: aws_ec2\n", "aws_ec2", "ansible-inventory -i hosts --list"),
        ("all:\n  hosts:\n    a: b=1\n", "b=1", "`name: value`"),
    ] {
        let errors = Inventory::from_text(&Source::new("hosts", text)).unwrap_err();
        assert_eq!(errors.all().len(), 1, "{text:?}: {errors:?}");
        assert_error(&errors.all()[0], place, says);
    }
}

#[test]
fn what_ansible_passes_over_gets_a_warning() {
    let mut inventory = read("hosts.yml", "a: 1\nall:\n  host: {}\n  vars: {b: 1, b: 2}\n");
    let warnings = inventory.take_warnings();
    assert_error(&warnings[0], "b", "given more than once");
    assert_error(&warnings[1], "a", "outside any group");
    assert_error(&warnings[2], "host", "did you mean `hosts`");
}

#[test]
fn a_variable_is_doubted_only_if_it_is_close_to_ours_and_nothing_reads_it() {
    let ours = crate::settings::vocabulary();
    let hints = |variables: &str, playbook| {
        let inventory = read("hosts", &format!("h\n[all:vars]\n{}", variables.replace(", ", "\n")));
        let warnings = inventory.misspellings(&ours, &ExtraVars::default(), &[playbook]);
        warnings.into_iter().filter_map(|warning| warning.hint).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        hints("node_lables=1, ansible_usr=1, node-ip=1, dns_server=1", ""),
        "did you mean `node_labels`? did you mean `ansible_user`? did you mean `node_ip`? \
         did you mean `dns_servers`?"
    );
    let others =
        "node_id=1, ftp_proxy=1, HTTP_PROXY=1, ansible_ssh_pass=1, ansible_scp_extra_args=1";
    assert_eq!(hints(others, ""), "");
    assert_eq!(hints("dns_server=1, node_label=1, a={{ node_label }}", "{{ dns_server }}"), "");
    assert_eq!(hints("ansible_user=ops # me", ""), "put the comment on a line of its own");
}

#[test]
fn ten_thousand_hosts_with_a_line_each_are_within_the_limits() {
    let lines = |line: fn(usize) -> String| (0..10_000).map(line).collect::<String>();
    let ini = lines(|at| format!("n{at} a=1 b={at}\n"));
    let yaml = lines(|at| format!("    n{at}: {{<<: *shared, b: {at}}}\n"));
    for text in [ini, format!("all:\n  vars: &shared {{a: 1}}\n  hosts:\n{yaml}")] {
        let inventory = read("hosts", &text);
        let last = inventory.find("n9999").unwrap();
        assert_eq!(inventory.to_host_json(last), json!({"a": 1, "b": 9999}));
    }
}
