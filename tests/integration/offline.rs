//! What needs no root and no lab: mistakes in the input, variables, and task templates.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{ENLIST, Project, Ran};

const INVENTORY: &str = "[all.vars]\nzone = \"a\"\n\n[web]\nhosts = [\"w[1:2]\"]\n";
const GREETER: &str = r#"
params:
  who: {type: string}
  times: {type: int, default: "{{ repeats | default(1) }}"}
  tone: {type: string, default: calm, choices: [calm, loud]}
tasks:
  - {name: greet, debug: {msg: "{{ who }} {{ times + 1 }} {{ tone }}"}}
"#;

/// A project whose `ssh` connects to nothing, and only notes that it was started.
fn project() -> Project {
    let project = Project::new();
    project.write("inventory.toml", INVENTORY);
    project.write("templates/greeter/template.yml", GREETER);
    project.write_program("bin/ssh", "touch connected; exit 255");
    project
}

fn enlist(project: &Project, arguments: &str) -> Ran {
    let mut command = project.command(ENLIST);
    command.env("PATH", format!("{}:/usr/bin:/bin", project.path("bin").display()));
    Ran::of(command.args(shlex::split(arguments).unwrap()).args(["-i", "inventory.toml"]))
}

fn message(ran: &Ran, task: &str) -> Value {
    ran.task(task, "w1")["items"][0]["summary"].clone()
}

#[test]
fn each_mistake_is_shown_at_its_place_with_a_hint_before_any_connection() {
    let project = project();
    project.write("motd.j2", "{{ ansible_hostname }}\nzone {{ zome }}\n");
    let refused = |place: &str, snippet: &str, hint: &str| {
        let ran = enlist(&project, "apply site.yml --yes --format json").exits(2);
        assert!(ran.json()["errors"][0]["hint"].is_string(), "{ran}");
        ran.says(place).says(snippet).says(hint);
        assert!(!project.path("connected").exists());
    };
    for (task, hint) in [
        ("{id: x, needs: [x], command: id}", "wait for each other"),
        ("{comand: id}", "did you mean `command`?"),
        ("{file: {path: /x, stat: touch}}", "did you mean `state`?"),
        ("{command: id, wen: false}", "did you mean `when`?"),
        ("{command: id, become_flags: -i}", "`become_flags` is not supported"),
        ("{command: id, needs: [frist]}", "did you mean `first`?"),
        ("{command: id, notify: restart}", "no handler `restart`"),
        ("{command: id, delegate_to: w3}", "not in the inventory"),
        ("{command: id, timeout: soon}", "`timeout`"),
        ("{command: id, ignore_errors: maybe}", "`ignore_errors`"),
        ("{command: id, no_log: maybe}", "`no_log`"),
        ("{command: id, until: true, retries: many}", "`retries`"),
        ("{command: id, loop: [1], loop_control: {lable: x}}", "did you mean `label`?"),
        ("{command: id, register: r, changed_when: rr.rc == 1}", "did you mean `r`?"),
        ("{command: id, failed_when: r.rc == 1}", "`r` is undefined"),
        ("{use: greter}", "did you mean `greeter`?"),
        ("{use: greeter}", "requires the parameter `who`"),
        ("{use: greeter, with: {who: x, time: 2}}", "did you mean `times`?"),
        ("{use: greeter, with: {who: x, times: often}}", "`times`"),
        ("{use: greeter, with: {who: x, tone: shrill}}", "calm, loud"),
        ("{command: 'echo {{ zome }}'}", "did you mean `zone`?"),
        ("{command: 'echo {{ ansible_hostname }} {{ nowhere }}'}", "`nowhere` is undefined"),
        ("{command: 'echo {{ ansible_hostnam }}'}", "did you mean `ansible_hostname`?"),
        ("{command: 'echo {{ zone | uper }}'}", "uper"),
        ("{command: 'echo {{ zone'}", "help:"),
        ("{command: 'echo {{ ansible_devices }}'}", "enlist cannot gather it"),
        ("{command: id, when: true, when: false}", "given more than once"),
        ("{command: id, when: zone}", "does not evaluate to true or false"),
        ("{file: {path: /x, mode: 644}}", "0644"),
        ("{template: {src: none.j2, dest: /x}}", "none.j2"),
        ("command: echo a: b", "help:"),
    ] {
        let playbook =
            format!("- hosts: web\n  tasks:\n  - {{id: first, command: id}}\n  - {task}\n");
        project.write("site.yml", playbook);
        refused("site.yml:4:", task, hint);
    }
    project.write("site.yml", "- hosts: web\n  tasks:\n  - template: src=motd.j2 dest=/x\n");
    refused("motd.j2:2:", "zone {{ zome }}", "did you mean `zone`?");
    project.write("site.yml", "- hosts: web\n  handlers: [{name: h, command: id, notify: h}]\n");
    refused("site.yml:2:", "notify: h", "in a cycle");
    project.write("site.yml", "- hosts: wob\n");
    refused("site.yml:1:", "- hosts: wob", "did you mean `web`?");
    project.write("inventory.toml", "[web.vars]\nzone = a\n");
    refused("inventory.toml:2:", "zone = a", "help:");
    project
        .write("inventory.toml", "web.hosts.w = {ansible_become_pass = 'hush', ansible_port = 0}");
    project.write("site.yml", "- hosts: web\n");
    enlist(&project, "validate site.yml").exits(2).says("inventory.toml:1:").never_says("hush");
}

#[test]
fn the_shipped_scale_up_takes_the_examples_and_points_at_each_wrong_setting() {
    let project = project();
    crate::restricted::write_example_files(&project);
    for example in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/inventories")).unwrap() {
        let path = example.unwrap().path();
        project.write("inventory.toml", std::fs::read(&path).unwrap());
        let playbook = if path.ends_with("infra.toml") { "infra" } else { "" };
        enlist(&project, &format!("validate {playbook}")).succeeds().never_says("warning");
        enlist(&project, &format!("plan --offline {playbook}")).succeeds().says("kube_node");
    }
    let (control_plane, node) = ("[control_plane.hosts.cp]\n", "[new_nodes.hosts.a]\n");
    for (inventory, line, cause) in [
        (format!("{control_plane}[new_node.hosts.a]"), 2, "no group `new_nodes`"),
        (format!("{control_plane}[new_nodes]"), 2, "is empty"),
        (format!("{node}[masters]"), 2, "`masters` is empty"),
        (format!("{control_plane}[new_nodes.hosts.cp]"), 1, "both a new node and"),
        (format!("{control_plane}{node}container_runtime = 'rkt'"), 3, "containerd, crio, docker"),
        (
            format!("{control_plane}{node}base_packages = '{{{{ nope }}}}'"),
            3,
            "`nope` is undefined",
        ),
        (format!("{control_plane}{node}node_taints = ['gpu']"), 3, "needs an effect"),
        (format!("{control_plane}{node}node_labels.a.b = 'c'"), 3, "needs quotes"),
        (format!("{control_plane}{node}node_ready_timeout = '5m'"), 3, "a whole number"),
    ] {
        project.write("inventory.toml", inventory);
        enlist(&project, "scaleup --yes")
            .exits(2)
            .says(&format!("inventory.toml:{line}:"))
            .says(cause);
    }
    assert!(!project.path("connected").exists());
}

#[test]
fn a_mode_from_toml_goes_by_its_spelling() {
    let project = project();
    project
        .write("site.yml", "[{hosts: all, tasks: [{name: t, file: {path: /x, mode: '{{ m }}'}}]}]");
    project.write("inventory.toml", "[all.hosts.a]\nm = 0o644");
    let plan = enlist(&project, "plan site.yml --offline --format json").succeeds();
    assert_eq!(plan.task("t", "a")["items"][0]["arguments"]["mode"], "0644");
    project.write("inventory.toml", "[all.hosts.a]\nm = 644");
    enlist(&project, "validate site.yml").exits(2).says("inventory.toml:2:").says("\"0644\"");
}

#[test]
fn only_a_consented_run_connects() {
    let project = project();
    let playbook = "- hosts: web\n  tasks:\n  - name: t\n    copy: {dest: '/etc/{{ zone }}', content: '{{ ansible_fqdn }}'}\n";
    project.write("site.yml", playbook);
    enlist(&project, "validate site.yml").succeeds().says("Valid: 2 tasks for 2 hosts.");
    let plan = enlist(&project, "plan site.yml --offline --format json").succeeds();
    assert_eq!(
        plan.task("t", "w2")["items"][0]["arguments"],
        json!({ "dest": "/etc/a", "content": "{{ ansible_fqdn }}" })
    );
    let listed = project.offline("inventory --list -i inventory.toml").succeeds().json();
    assert_eq!(listed["web"]["hosts"], json!(["w1", "w2"]));
    enlist(&project, "apply site.yml").exits(2).says("--yes");
    enlist(&project, "trust --host-keys-only").exits(2).says("--yes");
    enlist(&project, "apply site.yml --yes -l ''").exits(2).says("matches no host");
    enlist(&project, "apply site.yml --yes -t nothing").exits(2).says("no task has the tag");
    assert!(!project.path("connected").exists());

    enlist(&project, "apply site.yml --yes").exits(4);
    assert!(project.path("connected").exists());
}

#[test]
fn a_closed_pipe_is_a_quiet_end_and_a_full_disk_is_not() {
    let project = project();
    let list = |stdout: Stdio| {
        let arguments = ["inventory", "--list", "-i", "inventory.toml"];
        Ran::of(project.command(ENLIST).args(arguments).stdout(stdout))
    };
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(list(writer.into()).succeeds().stderr, "");
    list(std::fs::File::create("/dev/full").unwrap().into()).exits(1).says("cannot write");
}

#[test]
fn each_level_of_variables_wins_over_those_below_it() {
    let project = project();
    project.write(
        "inventory.toml",
        r#"
all.vars = {a = "all", b = "all", c = "all", d = "all"}
web.vars = {b = "group", c = "group", d = "group"}
web.hosts.w1 = {c = "host", d = "host"}
"#,
    );
    project.write(
        "site.yml",
        r#"
- hosts: web
  vars: {d: play, e: play, f: play, g: play, h: play, late: "{{ f }}"}
  tasks:
    - set_fact: {g: set, h: set}
    - vars: {e: block, f: block}
      block:
        - name: show
          vars: {f: task, g: task}
          debug: {msg: "{{ [a, b, c, d, e, f, g, h, late] | join(' ') }}"}
"#,
    );
    let ran = enlist(&project, "plan site.yml --offline --format json -e h=extra").succeeds();
    assert_eq!(message(&ran, "show"), "all group host play block task set extra task");
}

#[test]
fn a_task_template_has_typed_parameters_and_the_projects_own_wins() {
    let project = project();
    project.write("templates/dns-server/template.yml", "tasks: [{name: own, debug: {msg: mine}}]");
    project.write(
        "playbooks/site.yml",
        r#"
- hosts: web
  vars: {who: world}
  tasks:
    - {use: greeter, with: {who: "{{ who }}!"}}
    - use: dns-server
"#,
    );
    let ran = enlist(&project, "plan playbooks/site.yml --offline --format json -e repeats=4");
    assert_eq!([message(&ran, "greet"), message(&ran, "own")], ["world! 5 calm", "mine"]);
}

#[test]
fn a_task_template_keeps_its_names_to_itself_unless_it_exports_them() {
    let project = project();
    project.write(
        "templates/outer/template.yml",
        r#"
params: {name: {type: string}}
exports: [passed_on]
vars: {own: outer}
tasks:
  - set_fact: {kept: outer}
  - {use: inner, with: {given: "{{ name }}{{ item | default('') }}"}, ignore_errors: "{{ own == 'outer' }}"}
  - {name: outer, debug: {msg: "{{ kept }} {{ handed }} {{ hostvars.w2.kept }} {{ own }}"}}
"#,
    );
    project.write(
        "templates/inner/template.yml",
        r#"
params:
  given: {type: string}
  zone: {default: "{{ zone }}-{{ given }}-{{ name | default('none') }}"}
exports: [handed, passed_on]
tasks:
  - set_fact: {kept: inner, handed: up, passed_on: far}
  - fail:
  - {name: inner, loop: [1], debug: {msg: "{{ zone }} {{ own | default('none') }} {{ of_play }}"}}
"#,
    );
    project.write(
        "site.yml",
        r#"
- hosts: web
  vars: {of_play: "{{ given | default('none') }}"}
  tasks:
    - set_fact: {kept: play}
    - {use: outer, with: {name: x}}
    - {name: play, debug: {msg: "{{ kept }} {{ handed | default('none') }} {{ passed_on }}"}}
"#,
    );
    let ran = enlist(&project, "plan site.yml --offline --format json").succeeds();
    assert_eq!(
        ["inner", "outer", "play"].map(|task| message(&ran, task)),
        ["a-x-none none none", "outer up outer outer", "play none far"]
    );
}

#[test]
fn files_saved_on_windows_mean_the_same() {
    let project = project();
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    project.write("inventory.toml", windows(INVENTORY));
    let playbook = "---\n- hosts: web\n  tasks:\n  - name: t\n    debug:\n      msg: |\n        é\n        {{ zone }}\n";
    project.write("site.yml", windows(playbook));
    let ran = enlist(&project, "plan site.yml --offline --format json").succeeds();
    assert_eq!(message(&ran, "t"), "é\na\n");
}
