//! Help, refusals, and all that enlist prints without a connection.

use crate::support::{ENLIST, Project, Ran, Transcript};

const INVENTORY: &str = "[all.vars]\nzone = \"a\"\n\n[web]\nhosts = [\"w[1:2]\"]\n";
const GREETER: &str = r#"
description: Greets someone.
params:
  who: {type: string}
  tone: {type: string, default: calm, choices: [calm, loud]}
tasks:
  - {name: Greet, debug: {msg: "{{ who }} {{ tone }}"}}
"#;

/// A project whose `ssh` connects to nothing, and the transcript of what is run in it.
struct Shell {
    project: Project,
    transcript: Transcript,
}

impl Shell {
    fn new() -> Self {
        let project = Project::new();
        project.write("inventory.toml", INVENTORY);
        project.write("templates/greeter/template.yml", GREETER);
        project.write_program("bin/ssh", "exit 255");
        Self { transcript: Transcript::new(&project), project }
    }

    fn write(&mut self, name: &str, content: &str) {
        self.project.write(name, content);
        self.transcript.note(&format!("{name}: {content}"));
    }

    fn run(&mut self, arguments: &str) -> Ran {
        let mut command = self.project.command(ENLIST);
        let path = format!("{}:/usr/bin:/bin", self.project.path("bin").display());
        // With no terminal, clap takes the width of its help from `COLUMNS`.
        command.env("PATH", path).env("COLUMNS", "100");
        let ran = Ran::of(command.args(shlex::split(arguments).unwrap()));
        self.transcript.add(arguments, &ran);
        ran
    }
}

/// Adds the help of a command, and of each command that this help lists.
fn add_help(shell: &mut Shell, command: &str) {
    let help = shell.run(&format!("{command}--help")).succeeds().stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let listed = listed.take_while(|line| !line.is_empty()).filter(|it| !it.starts_with("   "));
    for name in listed.filter_map(|line| line.split_whitespace().next()) {
        if name != "help" {
            add_help(shell, &format!("{command}{name} "));
        }
    }
}

#[test]
fn help_of_every_command() {
    let mut shell = Shell::new();
    add_help(&mut shell, "");
    shell.transcript.assert_matches("help");
}

#[test]
fn errors_in_a_playbook() {
    let mut shell = Shell::new();
    shell.project.write("a.yml", "- debug:");
    shell.project.write("self.yml", "- include_tasks: self.yml");
    shell.project.write("motd.j2", "zone {{ zome }}\n");
    shell.project.write("roles/plain/tasks/main.yml", "- debug:");
    for task in [
        "{id: x, needs: [x], command: id}",
        "{comand: id}",
        "{command: id, shell: id}",
        "{file: {path: /x, stat: touch}}",
        "{file: {state: touch}}",
        "{file: {path: /x, mode: 644}}",
        "{command: id, wen: false}",
        "{command: id, become_flags: -i}",
        "{command: id, needs: [frist]}",
        "{command: id, notify: restart}",
        "{command: id, delegate_to: w3}",
        "{command: id, timeout: soon}",
        "{command: id, loop: [1], loop_control: {lable: x}}",
        "{command: id, when: true, when: false}",
        "{command: id, when: zone}",
        "{command: 'echo {{ zome }}'}",
        "{command: 'echo {{ ansible_hostnam }}'}",
        "{command: 'echo {{ zone | uper }}'}",
        "{command: 'echo {{ zone'}",
        "command: echo a: b",
        "{use: greter}",
        "{use: greeter}",
        "{use: greeter, with: {who: x, tone: shrill}}",
        "{template: {src: none.j2, dest: /x}}",
        "{template: {src: motd.j2, dest: /x}}",
        "{include_tasks: a.yml, become: true}",
        "{include_tasks: self.yml}",
        "{import_tasks: '{{ ansible_os_family }}.yml'}",
        "{import_tasks: a.yml, loop: [1]}",
        "{import_role: {name: plian}}",
        "{debug: {msg: \"{{ lookup('pipes', 'id') }}\"}}",
        "{debug: {}, with_sequence: count=1000000000}",
    ] {
        let first = "{id: first, command: id, register: first}";
        shell.project.write("site.yml", format!("- hosts: web\n  tasks:\n  - {first}\n  - {task}"));
        shell.run("validate site.yml -i inventory.toml").exits(2);
    }
    for playbook in [
        "- hosts: wob",
        "hosts: web",
        "- {hosts: web, handlers: [{name: h, command: id, notify: h}]}",
        "- {hosts: web, serial: few}",
    ] {
        shell.project.write("site.yml", playbook);
        shell.run("validate site.yml -i inventory.toml").exits(2);
    }
    for format in ["json", "markdown"] {
        shell.run(&format!("validate site.yml -i inventory.toml --format {format}")).exits(2);
    }
    shell.transcript.assert_matches("errors_in_a_playbook");
}

#[test]
fn errors_in_an_inventory() {
    let mut shell = Shell::new();
    let (control_plane, node) = ("[control_plane.hosts.cp]\n", "[new_nodes.hosts.a]\n");
    let groups = [
        format!("{control_plane}[new_node.hosts.a]"),
        format!("{control_plane}[new_nodes]"),
        format!("{control_plane}[new_nodes.hosts.cp]"),
        format!("{control_plane}[new_nodes]\nhosts = ['n[3:1]']"),
        node.to_owned(),
    ];
    let settings = [
        "zone = a",
        "ansible_port = 0",
        "ansible_connection = 'winrm'",
        "container_runtime = 'rkt'",
        "base_packages = '{{ nope }}'",
        "node_name = 'Not_A_Name!'",
        "node_taints = ['gpu']",
        "node_labels.a.b = 'c'",
        "node_labels = { rack = 'a b' }",
        "node_ready_timeout = '5m'",
    ];
    let settings = settings.map(|setting| format!("{control_plane}{node}{setting}"));
    for inventory in groups.into_iter().chain(settings) {
        shell.write("inventory.toml", &inventory);
        shell.run("validate -i inventory.toml").exits(2);
    }
    shell.transcript.assert_matches("errors_in_an_inventory");
}

#[test]
fn refusals_of_a_command_line() {
    let mut shell = Shell::new();
    shell.project.write("site.yml", "- {hosts: web, tasks: [{command: id, tags: [ids]}]}");
    shell.project.write("cluster.toml", "[control_plane.hosts.cp]\n[nodes.hosts.node1]\n");
    shell.project.write_program("dynamic", "echo {}");
    shell.project.write("cut.plan", r#"{"format": "enlist-plan", "version": 2, "#);
    shell.project.write("newer.plan", r#"{"format": "enlist-plan", "version": 99}"#);
    shell.project.write("run.jsonl", include_str!("../../formats/log-1.jsonl"));
    for arguments in [
        "plan site.yml",
        "plan none.yml -i inventory.toml",
        "plan site.yml -i none.toml",
        "plan site.yml -i dynamic",
        "plan site.yml -i inventory.toml --format svg",
        "plan site.yml -i inventory.toml --out none/site.plan",
        "plan site.yml -i inventory.toml -e @none.yml",
        "plan site.yml -i inventory.toml -e zone",
        "plan site.yml -i inventory.toml -l w3",
        "plan site.yml -i inventory.toml -t id",
        "apply site.yml -i inventory.toml",
        "apply --plan run.jsonl --yes",
        "show",
        "show site.yml",
        "show cut.plan",
        "show newer.plan",
        "remove cp -i cluster.toml --yes",
        "clear node2 -i cluster.toml --yes",
        "exec nobody -i inventory.toml --yes -- id",
        "trust -i inventory.toml --host-keys-only",
        "templates show greter",
    ] {
        assert_ne!(shell.run(arguments).status, 0, "{arguments}");
    }
    shell.transcript.assert_matches("refusals_of_a_command_line");
}

#[test]
fn views_that_need_no_host() {
    let mut shell = Shell::new();
    shell.project.write(
        "site.yml",
        r#"
- name: Serve
  hosts: web
  serial: 1
  tasks:
    - {name: Write the zone, copy: {dest: /etc/zone, content: "{{ zone }}"}, notify: Reload}
    - {name: Write the name, copy: {dest: /etc/name, content: "{{ ansible_fqdn }}"}}
    - {name: Only in zone b, command: id, when: zone == 'b'}
    - {use: greeter, with: {who: "{{ inventory_hostname }}"}}
  handlers:
    - {name: Reload, service: {name: web, state: reloaded}}
"#,
    );
    for arguments in [
        "validate site.yml -i inventory.toml",
        "plan site.yml -i inventory.toml --offline",
        "graph site.yml -i inventory.toml",
        "inventory -i inventory.toml --graph",
        "inventory -i inventory.toml --host w1",
        "templates show greeter",
        "init new",
    ] {
        shell.run(arguments).succeeds();
    }
    shell.transcript.assert_matches("views_that_need_no_host");
}
