//! Blocks, roles and includes, where Ansible is no reference: in a plan, with `needs`, and refused.

use crate::support::{ENLIST, Lab, Ran, play};

#[test]
fn a_plan_shows_a_rescue_unless_it_knows_that_the_block_succeeds() {
    let lab = Lab::light(&["a"]);
    lab.write("Debian.yml", "- {name: chosen, copy: {dest: /chosen, content: x}}");
    lab.write("RedHat.yml", "- {name: other, command: id}");
    lab.write(
        "site.yml",
        r#"
- hosts: lab
  gather_subset: ["!all"]
  tasks:
    - include_tasks: "{{ ansible_os_family }}.yml"
    - {copy: {dest: /shown, content: in the diff}}
    - {copy: {dest: /quiet, content: left out}, diff: false}
    - block: [{file: {path: /etc, state: directory}}]
      rescue: [{name: needless, command: id}]
    - block: [{name: missing, file: {path: /none, state: file}}, {name: cut off, command: id}]
      rescue: [{name: certain, copy: {dest: /why, content: "{{ ansible_failed_task.name }}"}}]
    - block: [{copy: {dest: /new, content: x}}, {name: likely, copy: {dest: /next, content: x}}]
      rescue: [{name: unlikely, debug: {}}]
    - block: [{command: "false"}, {name: open, copy: {dest: /never, content: x}}]
      rescue: [{name: possible, copy: {dest: /rc, content: "rc {{ ansible_failed_result.rc }}"}}]
      always: [{name: anyway, copy: {dest: /anyway, content: x}}]
"#,
    );
    let plan = lab.enlist("plan site.yml --format json --out saved.plan").succeeds();
    for (task, status, certainty) in [
        ("chosen", "changed", "definite"),
        ("missing", "rescued", "definite"),
        ("certain", "changed", "definite"),
        ("likely", "changed", "expected"),
        ("unlikely", "unknown", "unknown"),
        ("open", "unknown", "unknown"),
        ("possible", "unknown", "unknown"),
        ("anyway", "changed", "expected"),
    ] {
        let found = plan.task(task, "a");
        assert_eq!([&found["status"], &found["certainty"]], [status, certainty], "{task}");
    }
    let plan = plan.says("in the diff").never_says("left out");
    let tasks = plan.json()["tasks"].to_string();
    for name in ["needless", "cut off", "\"other\""] {
        assert!(!tasks.contains(name), "{name} in {plan}");
    }

    let mut apply = lab.controller(ENLIST);
    apply.args("apply --plan saved.plan --yes --format json -F lab/ssh_config".split(' '));
    Ran::of(&mut apply).succeeds().counts("a", "rescued=2 failed=0");
    assert_eq!(lab.on("a", "cat /why /rc /next; test ! -e /never"), "missingrc 1x");
}

#[test]
fn a_saved_plan_covers_an_include_that_only_the_apply_can_load() {
    let lab = Lab::light(&["a"]);
    lab.write(
        "roles/red/tasks/main.yml",
        "[{template: {src: t.j2, dest: /t}, notify: done}, {set_fact: {word: new}}]",
    );
    lab.write("roles/red/templates/t.j2", "red");
    lab.write("roles/blue/tasks/main.yml", "[{command: echo sesame, no_log: true}]");
    lab.write("again.yml", "[{include_tasks: again.yml, when: true}]");
    lab.write(
        "site.yml",
        r#"
- hosts: lab
  gather_facts: false
  vars: {word: old}
  tasks:
    - {command: echo red, register: said}
    - {name: late, include_role: {name: "{{ said.stdout }}"}}
    - {name: after, copy: {dest: /word, content: "{{ word }}"}}
  handlers: [{name: done, command: touch /done}]
"#,
    );
    let plan = lab.enlist("plan site.yml --format json --out saved.plan").succeeds();
    assert_eq!(plan.tasks_with("unknown", "a"), ["2. late", "3. after", "4. done"]);
    assert_eq!(plan.json()["reach"]["alerts"][0]["task"], "2. late");
    assert!(!lab.read("saved.plan").contains("sesame"));

    let apply = || {
        let arguments = "apply --plan saved.plan --yes -F lab/ssh_config";
        Ran::of(lab.controller(ENLIST).args(arguments.split(' ')))
    };
    lab.write("roles/red/templates/t.j2", "unreviewed");
    apply();
    lab.on("a", "! grep -s unreviewed /t");
    lab.write("roles/red/templates/t.j2", "red");
    apply().succeeds();
    assert_eq!(lab.on("a", "cat /t /word /done"), "rednew");

    lab.apply(&play("  - include_tasks: again.yml\n")).says("limit of 200 nested includes");
}

#[test]
fn remote_user_loses_to_a_variable_and_a_plan_follows_a_change_of_login() {
    let lab = Lab::light(&["a"]);
    let playbook = play(
        "  - {name: first, copy: {dest: /f, content: x}, remote_user: root}
  - {name: second, file: {path: /f, mode: '0600'}, remote_user: ops, become: true}
  - {shell: id -un >/tmp/keyword, remote_user: \"{{ ansible_user | default('ops') }}\"}
  - {shell: id -un >/tmp/variable, remote_user: ops, vars: {ansible_user: root}}
",
    );
    assert_eq!(lab.plan(&playbook).succeeds().task("second", "a")["status"], "unknown");
    lab.apply(&playbook).succeeds();
    assert_eq!(lab.on("a", "stat -c %a /f; cat /tmp/keyword /tmp/variable"), "600\nops\nroot");
}

mod offline {
    use crate::support::{Project, Ran};

    fn project() -> Project {
        let project = Project::new();
        project.write("inventory.toml", "[web.hosts]\nw1 = {kind = 'a'}\nw2 = {kind = 'b'}\n");
        project.write("a.yml", "- {name: from a, debug: {msg: '{{ item | default(0) }}'}}");
        project.write("b.yml", "- {name: from b, debug: {}}");
        project
    }

    fn plan(project: &Project, playbook: &str, flags: &str) -> Ran {
        project.write("site.yml", playbook);
        project.offline(&format!("plan site.yml -i inventory.toml --offline --format json {flags}"))
    }

    #[test]
    fn what_may_never_run_or_concerns_only_ansible_is_a_warning() {
        let project = project();
        project.write(
            "site.yml",
            "- hosts: web
  tasks:
  - assert: {that: ansible_version.minor < 10, msg: too new}
  - {debug: {msg: '{{ kinds }}'}, when: ansible_os_family == 'Suse'}
",
        );
        let validate = project.offline("validate site.yml -i inventory.toml").succeeds();
        validate.says("it will fail: too new").says("did you mean `kind`?");
    }

    #[test]
    fn a_play_that_surely_ends_after_an_unknown_end_has_no_later_task() {
        let playbook = "- hosts: web
  tasks:
  - {name: maybe, meta: end_host, when: ansible_os_family == 'Suse'}
  - {name: between, command: id}
  - {name: surely, meta: end_play, when: true}
  - {name: after, command: id}
";
        let plan = plan(&project(), playbook, "").succeeds();
        assert_eq!(
            plan.tasks_with("unknown", "w1"),
            ["1. Gather facts", "2. maybe", "3. between", "4. surely"]
        );
    }

    #[test]
    fn what_cannot_be_listed_before_the_run_is_refused_with_the_reason() {
        let project = project();
        project.write("self.yml", "- {include_tasks: self.yml}");

        project.write("roles/round/meta/main.yml", "dependencies: [round]");
        project.write("roles/plain/tasks/main.yml", "- debug:");
        project.write(
            "templates/leaky/template.yml",
            "{exports: [reslt], tasks: [{debug: {}, register: result}]}",
        );
        project.write("loop.j2", "{{ lookup('template', 'loop.j2') }}");
        for (task, reason) in [
            ("{import_tasks: '{{ ansible_os_family }}.yml'}", "cannot depend on a fact"),
            ("{import_tasks: '{{ kind }}.yml'}", "different on different hosts"),
            ("{import_tasks: a.yml, loop: [1]}", "use `include_tasks`"),
            ("{include_tasks: a.yml, become: true}", "included tasks under `apply`"),
            ("{include_tasks: none.yml, when: false}", "cannot find the file `none.yml`"),
            ("{include_tasks: '{{ kind }}x.yml'}", "cannot find the file `ax.yml`"),
            ("{include_tasks: '{{ knid }}.yml'}", "did you mean `kind`?"),
            ("{include_tasks: self.yml}", "includes itself"),
            ("{import_role: {name: round}}", "round → round"),
            ("{import_role: {name: plian}}", "did you mean `plain`?"),
            ("{import_role: {name: plain, tasks_from: none}}", "has no `tasks/none`"),
            ("{include_role: {name: plain, task_from: x}}", "did you mean `tasks_from`?"),
            (
                "{block: [{debug: {msg: '{{ nope }}'}}], rescue: [{debug: {}}]}",
                "`nope` is undefined",
            ),
            ("{use: leaky}", "did you mean `result`?"),
            ("{debug: {msg: \"{{ lookup('file', 'none') }}\"}}", "cannot find the file `none`"),
            ("{debug: {msg: \"{{ lookup('template', 'loop.j2') }}\"}}", "exceeds the limit"),
            ("{debug: {}, with_sequence: count=1000000000}", "exceeds the limit"),
            ("{debug: {}, with_dict: [1]}", "takes maps"),
        ] {
            let playbook =
                format!("- hosts: web\n  tasks:\n  - {{command: id, register: r}}\n  - {task}\n");
            let ran = plan(&project, &playbook, "").exits(2).says(reason);
            assert!(ran.json()["errors"][0]["line"].is_number(), "{ran}");
        }
    }

    #[test]
    fn each_host_takes_its_own_file_and_an_unknown_name_shows_every_candidate() {
        let project = project();
        project.write("vars/Debian.yml", "package: deb");
        project.write("roles/os/tasks/main.yml", "- include_tasks: '{{ ansible_os_family }}.yml'");
        project.write("roles/os/tasks/Debian.yml", "- {name: apt, debug: {}}");
        project.write("roles/os/tasks/Windows.yml", "- win_ping:");
        let playbook = r#"
- hosts: web
  tasks:
    - set_fact: {turns: "{{ [1, 2] if kind == 'a' else [3] }}"}
    - {include_tasks: "{{ kind }}.yml", loop: "{{ turns }}"}
    - include_vars: "{{ ansible_os_family }}.yml"
    - {name: install, debug: {msg: "{{ package }}"}}
    - include_role: {name: os}
"#;
        let ran = plan(&project, playbook, "").succeeds();
        // Whether Ansible has `win_ping` depends on the collections that are installed.
        assert!(
            ran.stdout.lines().all(|it| !it.contains("it will fail") || it.contains("win_ping"))
        );
        let count = |host, name: &str| {
            ran.tasks_with("ok", host).iter().filter(|it| it.ends_with(name)).count()
        };
        assert_eq!(
            [
                count("w1", "from a"),
                count("w1", "from b"),
                count("w2", "from a"),
                count("w2", "from b")
            ],
            [2, 0, 0, 1]
        );
        for task in ["install", "os : apt"] {
            assert_eq!(ran.task(task, "w1")["status"], "unknown");
        }
    }

    #[test]
    fn needs_goes_by_how_a_block_ends() {
        let playbook = r#"
- hosts: web
  id: whole
  gather_facts: false
  tasks:
    - id: saved
      block: [{id: fails, fail: {}, run_once: true}]
      rescue: [{name: rescue, debug: {}}]
- {hosts: w1, gather_facts: false, needs: [saved, whole], tasks: [{name: after block, debug: {}}]}
- {hosts: w2, gather_facts: false, needs: [], tasks: [{name: after task, needs: [fails], debug: {}}]}
"#;
        let ran = plan(&project(), playbook, "").counts("w1", "rescued=1 failed=0");
        assert_eq!(ran.task("rescue", "w2")["status"], "ok");
        assert_eq!(ran.task("after block", "w1")["status"], "ok");
        assert_eq!(ran.task("after task", "w2")["status"], "blocked");
    }

    #[test]
    fn a_mistake_in_another_file_is_told_once_and_by_its_short_path() {
        let project = project();
        project.write("enlist.toml", "");
        let wrong = "[copy: {dst: /x}]";
        project.write("roles/own/tasks/main.yml", wrong);
        project.write("tasks/more.yml", wrong);
        project.write("templates/own/template.yml", format!("tasks: {wrong}"));
        for (tasks, file) in [
            ("import_role: {name: own}", "roles/own/tasks/main.yml"),
            ("include_tasks: tasks/more.yml", "tasks/more.yml"),
            ("use: own, use: own", "templates/own/template.yml"),
        ] {
            project.write("site.yml", format!("- {{hosts: web, tasks: [{tasks}]}}"));
            let ran = project.offline("validate site.yml -i inventory.toml --diff --format json");
            let errors = ran.exits(2).json()["errors"].take();
            assert_eq!((&errors[0]["file"], errors.get(1)), (&file.into(), None));
        }
    }

    #[test]
    fn roles_are_found_along_the_roles_path() {
        let project = project();
        project.write(".ansible/roles/own/tasks/main.yml", "- {name: t, debug: {}}");
        project.write("shared/common/tasks/main.yml", "- {name: t, debug: {}}");
        let site = |role| format!("- {{hosts: web, roles: [{role}]}}");
        plan(&project, &site("own"), "").succeeds().says("own : t");
        plan(&project, &site("common"), "").exits(2).says("there is no role `common`");
        project.write("ansible.cfg", "[defaults]\nroles_path = none:shared\n");
        plan(&project, &site("common"), "").succeeds().says("common : t");
    }
}
