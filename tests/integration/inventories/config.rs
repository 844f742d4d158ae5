//! `ansible.cfg`, and what a real connection makes of an inventory's settings.

use super::project;
use crate::support::{ENLIST, Lab, Ran};

#[test]
fn the_first_file_in_ansibles_order_counts() {
    let project = project(&[
        (".ansible.cfg", "[defaults]\ninventory = ~/home"),
        ("other/ansible.cfg", "[defaults]\r\nInventory: ../home,\r\n  hosts ; two\r\n"),
        ("other/hosts", "from-other"),
        ("home", "from-home"),
        ("here/hosts", "from-here"),
        ("here/passwords.creds", "not an inventory"),
    ]);
    let graph = || project.offline("inventory --graph");
    graph().says("from-home");
    project
        .write("ansible.cfg", "[defaults]\ninventory=here\ninventory_ignore_extensions=~, .creds");
    graph().succeeds().says("from-here").never_says("from-home");
    let with = |name, value| {
        Ran::of(project.command(ENLIST).args(["inventory", "--graph"]).env(name, value))
    };
    with("ANSIBLE_CONFIG", "other").says("from-other").says("from-home");
    with("ANSIBLE_INVENTORY", "home").says("from-home").never_says("from-here");
    project.write("site.yml", "- hosts: all");
    for (setting, says) in [("forks = 0", "1 or more"), ("gather_subset = netwrk", "network")] {
        project.write("ansible.cfg", format!("[defaults]\n{setting}"));
        project.offline("validate site.yml -i home").exits(2).says("ansible.cfg:2").says(says);
    }
}

#[test]
fn the_user_sudo_the_facts_and_the_old_spellings_reach_a_host() {
    let lab = Lab::light(&["n1"]);
    lab.write(
        "ansible.cfg",
        "[defaults]\ninventory = hosts\nremote_user = root\nforks = 1\ngather_timeout = 60\n\
         gather_subset = !all\n[privilege_escalation]\nbecome = yes\nbecome_user = nobody\n",
    );
    let old = "ansible_ssh_host=n1 ansible_host=unused.invalid ansible_ssh_port=22";
    lab.write("hosts", format!("a {old}\nb {old} ansible_become=FALSE\n"));
    lab.write(
        "site.yml",
        "- hosts: all
  tasks:
  - assert:
      that:
      - ansible_user_id == {'a':'nobody','b':'root'}[inventory_hostname]
      - ansible_mounts is undefined
",
    );
    let arguments = "apply site.yml --yes --format json -F lab/ssh_config".split(' ');
    Ran::of(lab.controller(ENLIST).args(arguments))
        .succeeds()
        .counts("a", "ok=2")
        .counts("b", "ok=2");
}
