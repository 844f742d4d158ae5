//! Each format and layout, against `ansible-inventory`.

use super::{ansible, assert_holds, project};
use crate::support::Project;

const INI: &str = r#"
lone:2222 a=1,2 b=0755 c=1_0 d="'a' 'b'" e=a#b f="x y" g='"q\n\101\d"' h= i="b'x'"
[cluster:children]
workers # all of them
masters
[late:vars]
early=yes
[masters]
m[01:02].test version=3.10 flag=False word=false n=-1 o="- 1" p=.5e1 r=0x1F s="()" t=1e5
[workers]   # a comment
w[a:c] map="{'k': [1, 2.5, True, ('x',)], 'e': {}}" path=C:\\dir ip=10.0.0.1 u=1. v=00
[2001:db8::1]:2200
lone
; another comment
[late]
[cluster:vars]
quoted="x" # gone
bare=x # stays
json={"a": true}
spaced = a = b
template={{ a }}/b
raw=r'\n'
set={1}
trailing='a',
ansible_group_priority=3
"#;

const YAML: &str = r#"
all:
  hosts:
    lone:
  vars: &shared
    mode: 0644
    ports: 22:22
    words: [yes, Off, y, tRue, 1e3, 1.0e+3, 1_000, 0o17, 089, 0x1f, -.5, .5, 2020-01-02, "1", !!str 2]
    version: 1.30
    verbatim: !unsafe "{{ a }}"
    text: |
      two
      lines
  children:
    cluster:
      children:
        masters: { hosts: m1 }
        empty:
      hosts:
        w[1:2]:2200: { <<: *shared, mode: 1 }
second:
  hosts: { m1: { a: 1 } }
"#;

#[track_caller]
fn assert_same(project: &Project, arguments: &str) {
    let inventory = |rest: &str| {
        project.offline(&format!("inventory {rest} --allow-inventory-commands")).succeeds()
    };
    let list = |sources: &str| inventory(&format!("{sources} --list")).json();
    let expected = ansible(project, "ansible-inventory", &format!("{arguments} --list")).json();
    assert_eq!(list(arguments), expected);
    let toml = inventory(&format!("{arguments} --to toml")).stdout;
    project.write("converted/all.toml", toml);
    assert_eq!(list("-i converted/all.toml --playbook-dir converted"), expected);
}

#[test]
fn ini_and_yaml_are_read_as_ansible_reads_them() {
    let project = project(&[("hosts", INI), ("hosts.yml", YAML)]);
    assert_same(&project, "-i hosts");
    assert_same(&project, "-i hosts.yml");
    let graph = "-i hosts.yml -i hosts --graph";
    let ours = project.offline(&format!("inventory {graph}")).succeeds();
    assert_eq!(ours.stdout, ansible(&project, "ansible-inventory", graph).stdout);
}

#[test]
fn folders_and_their_variables_have_ansibles_precedence() {
    let project = project(&[
        (
            "one/10-hosts",
            "[web]\nw1 h=inline\nw2\n[web:vars]\na=1\na=inline\nb=inline\n[site:children]\nweb",
        ),
        ("one/20/more.yml", "db: { hosts: { d1: } }"),
        ("one/README.md", "not an inventory ["),
        ("one/empty", ""),
        ("one/group_vars/all.yml", "a: all\nc: all\nd: all"),
        ("one/group_vars/web/1.yml", "c: first\ne: web\nansible_group_priority: 5"),
        ("one/group_vars/web/2/deep", "c: second"),
        ("one/group_vars/web/notes.txt", "c: never"),
        ("one/group_vars/site.json", r#"{"d": "site", "c": "site"}"#),
        ("one/group_vars/db.yml", "f: read"),
        ("one/group_vars/db.yaml", "f: not read"),
        ("one/group_vars/all.toml", "f = 'not read'"),
        ("one/host_vars/w1", "h: file\ni: file"),
        ("two/hosts.ini", "[web]\nw3"),
        ("two/group_vars/site.yml", "e: later folder"),
        ("group_vars/all.yml", "a: playbook\nd: playbook"),
        ("host_vars/w1.yml", "i: playbook"),
    ]);
    let sources = "-i one -i two/hosts.ini";
    assert_same(&project, sources);
    assert_same(&project, &format!("{sources} --playbook-dir two"));
    let beside_playbook = ["a == 'playbook'", "i == 'playbook'", "inventory_dir.endswith('/one')"];
    assert_holds(&project, &format!("{sources} -l w1"), &beside_playbook)
        .says("db.yaml is ignored")
        .says("all.toml is ignored");
    let explained = project.offline(&format!("inventory {sources} --host w1 --explain a"));
    assert_eq!(
        explained.succeeds().stdout,
        "a for w1, from lowest to highest precedence:
  one/10-hosts:5            group web  1
  one/10-hosts:6            group web  \"inline\"
  one/group_vars/all.yml:1  group all  \"all\"  <- wins
"
    );
}

#[test]
fn a_program_is_read_as_ansible_reads_it_and_a_plan_runs_it_only_if_allowed() {
    let project = project(&[("site.yml", "- hosts: all")]);
    let groups =
        r#""web": {"hosts": ["w1"], "vars": {"a": 1e3}, "children": ["db"]}, "old": ["o1"]"#;
    let meta = r#""_meta": {"hostvars": {"w1": {"b": "é"}, "stranger": {"c": 1}}}"#;
    project.write_program("new", &format!("touch ran; echo '{{{groups}, {meta}}}'"));
    project.write_program(
        "old",
        &format!(r#"[ $1 = --list ] && echo '{{{groups}}}' || echo "{{\"me\": \"$2\"}}""#),
    );
    for command in ["plan --offline", "validate", "apply --check"] {
        project
            .offline(&format!("{command} site.yml -i new"))
            .exits(2)
            .says("--allow-inventory-commands");
    }
    assert!(!project.path("ran").exists());
    project.offline("validate site.yml -i new --allow-inventory-commands").succeeds();
    assert_same(&project, "-i new");
    assert_same(&project, "-i old");
    project.write_program("broken", "echo no credentials >&2; exit 3");
    project
        .offline("inventory -i broken --list --allow-inventory-commands")
        .exits(2)
        .says("no credentials");
}

#[test]
fn a_command_in_the_ssh_arguments_needs_the_flag() {
    let hosts = "a ansible_ssh_common_args='-J b'\nb ansible_ssh_extra_args='-o ProxyCommand=true'";
    let project = project(&[("hosts", hosts), ("site.yml", "- hosts: all")]);
    project.offline("validate site.yml -i hosts -l a").succeeds();
    project.offline("plan site.yml -i hosts -l b").exits(2).says("hosts:2").says("`ProxyCommand`");
    project.offline("validate site.yml -i hosts --allow-inventory-commands").succeeds();
}

#[test]
fn toml_names_each_null() {
    let project = project(&[("hosts", "h a=None\n[all:vars]\nb=[1, None]")]);
    let refused = project.offline("inventory -i hosts --to toml").exits(2);
    assert_eq!(refused.says("null in `a`").says("null in `b`").says("hosts:3").stdout, "");
}

#[test]
fn a_version_keeps_its_zero_and_a_boolean_takes_every_spelling() {
    let project = project(&[
        ("a/hosts", "h line=3.10 map=\"{'v': 1.30}\" ratio=0.50\n[all:vars]\nsection=1.30"),
        ("a/more.toml", "[all.vars]\nin_toml = 3.10"),
        ("a/group_vars/all.yml", "in_yaml: 1.30\nmode: 0644"),
    ]);
    let kept = [
        "[line, section, map.v, in_toml, in_yaml, mode] | join(' ') == '3.10 1.30 1.30 3.10 1.30 0644'",
        "line is version('3.9', '>') and ratio * 2 == 1",
    ];
    assert_holds(&project, "-i a", &kept);
    assert_eq!(project.offline("inventory -i a --host h").json()["line"], 3.1);
    project.write("site.yml", "- hosts: all\n  tasks: [debug: { msg: '{{ line * 2 }}' }]");
    project.offline("validate site.yml -i a").exits(2).says("remove the trailing zero");

    project.write("site.yml", "- hosts: all");
    let spelt = ["no", "false", "False", "FALSE", "0", "maybe"];
    project.write("hosts", spelt.map(|it| format!("h{it} ansible_become={it}\n")).concat());
    project.offline("validate site.yml -i hosts -l '!hmaybe'").succeeds();
    project.offline("validate site.yml -i hosts").exits(2).says("hosts:6").says("true or false");
}
