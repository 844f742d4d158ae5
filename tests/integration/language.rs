//! The parts of Ansible's language whose plans and errors the differential suite cannot show.

mod offline {
    use serde_json::Value;

    use crate::support::{Project, Ran, play};

    fn project(playbook: &str) -> Project {
        let project = Project::new();
        project.write(
            "inventory.toml",
            "[all.vars]\nansible_user = 'ops'\n[web]\nhosts = ['w1', 'w2']\n",
        );
        project.write("site.yml", playbook);
        project
    }

    fn plan(project: &Project) -> Ran {
        project.offline("plan site.yml --offline -i inventory.toml --format json")
    }

    fn validate(project: &Project) -> Ran {
        project.offline("validate site.yml -i inventory.toml")
    }

    fn said(ran: &Ran, task: &str, host: &str) -> Vec<Value> {
        let items = ran.task(task, host)["items"].as_array().unwrap().clone();
        items.iter().map(|item| item["summary"].clone()).collect()
    }

    #[test]
    fn a_fact_that_only_ansible_has_is_an_error_behind_any_guard() {
        for read in ["ansible_devices | default({})", "ansible_facts.lvm is defined"] {
            let playbook = format!("- hosts: all\n  tasks:\n  - debug: msg='{{{{ {read} }}}}'\n");
            validate(&project(&playbook))
                .exits(2)
                .says("enlist cannot gather it")
                .says("site.yml:3");
        }
    }

    #[test]
    fn a_message_names_the_real_cause() {
        validate(&project(&play("  - debug: msg={{ansible_kernel}}")))
            .exits(2)
            .says("gather_facts: true")
            .never_says("in the inventory");
        validate(&project(&play("  - file: {path: 'a{{ ansible_user }}/x', state: directory}")))
            .exits(2)
            .says("site.yml:4")
            .never_says("inventory.toml");
        let handlers =
            "  - {command: id, notify: Restart}\n  handlers:\n  - import_tasks: absent.yml\n";
        validate(&project(&play(handlers))).exits(2).says("absent.yml").never_says("no handler");
        validate(&project(&play("  - meta: refresh_inventory"))).exits(2).says("second playbook");
        validate(&project(&play("  - meta: end_hots"))).exits(2).says("`end_host`");
        validate(&project(&play("  - meta: end_role"))).exits(2).says("only in a role");
        validate(&project(&play("  - {file: path=/a, async: 5, poll: 0}")))
            .exits(2)
            .says("in the background");
    }

    #[test]
    fn what_is_missing_is_an_error_only_where_a_host_comes_to_it() {
        for (task, error) in [
            ("include_role: {name: some.collection.role}", "no role `some.collection.role`"),
            ("debug: {msg: '{{ 1 | some.collection.filter }}'}", "filter is not supported"),
            ("debug: {msg: \"{{ lookup('some.collection.lookup') }}\"}", "is not supported"),
        ] {
            validate(&project(&play(&format!("  - {{{task}, when: false}}")))).succeeds();
            validate(&project(&play(&format!("  - {{{task}, when: true}}")))).exits(2).says(error);
            let undecided =
                format!("  - {{command: id, register: r}}\n  - {{{task}, when: r.rc == 1}}");
            validate(&project(&play(&undecided))).succeeds().says("it will fail").says(error);
        }
        let handlers = "  handlers: [{name: h, meta: flush_handlers}]";
        validate(&project(&play(&format!("  - debug:\n{handlers}")))).succeeds();
        let notified = format!("  - {{debug: {{}}, changed_when: true, notify: h}}\n{handlers}");
        validate(&project(&play(&notified))).exits(2).says("cannot flush the handlers");
    }

    #[test]
    fn a_play_on_a_group_that_only_the_run_decides_is_unknown_and_takes_no_percentage() {
        let first = "- hosts: web\n  tasks: [{group_by: {key: 'os_{{ ansible_os_family }}'}}]\n";
        let second = "- {hosts: os_Debian, gather_facts: false, tasks: [{name: later, debug: {}}]";
        let ran = plan(&project(&format!("{first}{second}}}"))).succeeds();
        assert_eq!(ran.task("later", "w2")["status"], "unknown");
        validate(&project(&format!("{first}{second}, serial: 50%}}")))
            .exits(2)
            .says("a percentage needs");
        validate(&project(&format!("{first}- hosts: wob"))).exits(2).says("did you mean `web`?");
    }

    #[test]
    fn a_play_on_a_group_that_the_inventory_lacks_is_left_out_with_a_warning() {
        let with = |hosts: &str| validate(&project(&format!("- hosts: web\n- hosts: '{hosts}'\n")));
        with("hypervisors").succeeds().says("no group or host `hypervisors`");
        with("wob").exits(2).says("did you mean `web`?");
        with("web:!hypervisors").exits(2);
        validate(&project("- hosts: hypervisors")).exits(2);
    }

    #[test]
    fn an_error_in_a_template_with_options_keeps_its_line() {
        let project = project(&play(
            "  - template: {src: a.j2, dest: /a, variable_start_string: '[[', variable_end_string: ']]'}",
        ));
        project.write("templates/a.j2", "{{ text }}\n[[ absent ]]");
        validate(&project).exits(2).says("a.j2:2").says("`absent` is undefined");
    }

    #[test]
    fn the_empty_groups_exist_only_beside_a_task_template() {
        let task = "  - {name: look, debug: {msg: \"{{ 'nodes' in groups }}\"}}\n";
        let project = project(&play(task));
        assert_eq!(said(&plan(&project), "look", "w1"), ["False"]);
        project.write("templates/own/template.yml", "tasks: [{debug: {}}]");
        project.write("site.yml", play(&format!("{task}  - use: own\n")));
        assert_eq!(said(&plan(&project), "look", "w1"), ["True"]);
    }

    #[test]
    fn each_host_item_and_draw_has_its_own_random_number() {
        let task = "  - {name: draw, debug: {msg: '{{ 9999999999 | random }} {{ 9999999999 | random }}'}, loop: [1, 1]}";
        let ran = plan(&project(&play(task))).succeeds();
        let texts = ["w1", "w2"].map(|host| said(&ran, "draw", host)).concat();
        let numbers = texts.iter().flat_map(|it| it.as_str().unwrap().split(' '));
        assert_eq!(numbers.collect::<std::collections::BTreeSet<_>>().len(), 8, "{ran}");
    }

    #[test]
    fn no_lookup_has_an_effect_before_an_apply() {
        let project = project(&play(
            "  - {name: piped, debug: {msg: \"{{ lookup('pipe', 'touch ran') }} {{ lookup('password', 'made') }}\"}}",
        ));
        assert_eq!(plan(&project).succeeds().task("piped", "w1")["status"], "unknown");
        assert!(!project.path("ran").exists() && !project.path("made").exists());
    }

    #[test]
    fn an_error_in_an_included_template_has_its_own_place() {
        let project = project(&play("  - template: {src: outer.j2, dest: /a}"));
        project.write("templates/outer.j2", "{% include 'inner.j2' %}");
        project.write("templates/inner.j2", "a\n{{ absent }}");
        validate(&project).exits(2).says("inner.j2:2").says("`absent` is undefined");
        project.write("templates/inner.j2", "{% include 'outer.j2' %}");
        validate(&project).exits(2).says("includes itself");
    }

    #[test]
    fn a_role_with_a_wrong_argument_names_it_and_quotes_no_value() {
        let project = project(
            "- hosts: all\n  roles: [{role: db, db_password: [hunter2222], mode: odd, other: 1}]\n",
        );
        project.write("roles/db/tasks/main.yml", "- debug:");
        project.write("roles/db/meta/main.yml", "argument_specs: {main: {options: {db_password: {type: int}, mode: {choices: [a, b]}, port: {required: true}}}}");
        let ran = validate(&project)
            .exits(1)
            .says("`mode` must be one of a, b")
            .says("`port` is required");
        ran.says("`other` is not one of the options")
            .says("`db_password` must be of the type int")
            .never_says("hunter");
    }

    #[test]
    fn what_follows_an_undecided_end_or_loop_is_unknown() {
        let project = project(&play(
            "  - {command: ls, register: found}
  - {include_tasks: each.yml, loop: '{{ found.stdout_lines }}'}
  - {name: before, debug: {}}
  - {meta: end_host, when: found.stdout == ''}
  - {name: after, debug: {}}",
        ));
        project.write("each.yml", "- {name: each, debug: {}}");
        let ran = plan(&project).succeeds();
        assert_eq!(
            ["each", "before", "after"].map(|task| ran.task(task, "w1")["status"].clone()),
            ["unknown", "ok", "unknown"]
        );
        project.write("each.yml", "- {debug: {}, id: one}\n- {debug: {}, needs: one}");
        validate(&project).exits(2).says("each.yml:2").says("`needs`");
    }

    #[test]
    fn a_failed_host_takes_part_in_the_next_play_once_its_error_is_cleared() {
        let first = play(
            "  - {fail: {}, when: inventory_hostname == 'w1'}\n  - meta: clear_host_errors\n  - {name: same, debug: {}}\n",
        );
        let ran = plan(&project(&(first + &play("  - {name: next, debug: {}}"))));
        assert_eq!(ran.tasks_with("ok", "w1"), ["4. next"]);
    }
}

mod slow {
    use crate::support::{Lab, play};

    #[test]
    fn a_saved_plan_keeps_its_random_numbers_and_its_time() {
        let lab = Lab::light(&["n1"]);
        let content = "{{ 9999999999 | random }} {{ now().isoformat() }} {{ 'a' | password_hash('sha256', rounds=1000) | length }}";
        lab.write(
            "site.yml",
            play(&format!(
                "  - {{name: write, copy: {{dest: /tmp/drawn, content: \"{content}\"}}}}"
            )),
        );
        let plan = lab.enlist("plan site.yml -v --out saved.plan").succeeds();
        lab.enlist("apply --plan saved.plan --yes").succeeds();
        plan.says(&lab.on("n1", "cat /tmp/drawn"));
    }

    #[test]
    fn a_plan_gets_past_a_field_that_an_earlier_task_may_bring_about() {
        let lab = Lab::light(&["n1"]);
        let tasks = "  - {stat: path=/tmp/made, register: made}\n  - {name: use, debug: {msg: '{{ made.stat.checksum }}'}}";
        let playbook = play(&format!("  - command: touch /tmp/made\n{tasks}"));
        assert_eq!(lab.plan(&playbook).succeeds().task("use", "n1")["status"], "unknown");
        lab.plan(&play(tasks)).exits(2).says("has no such attribute");
        lab.apply(&playbook).succeeds();
    }

    #[test]
    fn a_costly_fact_is_gathered_only_if_something_reads_it() {
        let lab = Lab::light(&["n1", "n2"]);
        for host in ["n1", "n2"] {
            lab.put(
                host,
                "/etc/ansible/facts.d/site.fact",
                format!("#!/bin/sh\necho >>/tmp/runs; echo '\"{host}\"'\n"),
            );
            lab.on(host, "chmod +x /etc/ansible/facts.d/site.fact; touch /tmp/runs");
        }
        let playbook = |message: &str| {
            format!("- hosts: all\n  tasks:\n  - {{name: look, debug: {{msg: \"{message}\"}}}}\n")
        };
        lab.apply(&playbook("{{ ansible_kernel }}")).succeeds();
        assert_eq!(lab.on("n1", "wc -l </tmp/runs"), "0");

        lab.write("group_vars/all.yml", "sites: \"{{ groups.lab | map('extract', hostvars, ['ansible_local', 'site']) | join(' ') }}\"");
        let ran = lab.apply(&playbook("{{ sites }}")).succeeds();
        assert_eq!(ran.task("look", "n2")["items"][0]["summary"], "n1 n2");
        assert_eq!(lab.on("n1", "wc -l </tmp/runs"), "1");

        lab.apply(&playbook("{{ ansible_eth0.speed | default(0) }}"))
            .exits(2)
            .says("does not gather it");
    }

    #[test]
    fn a_value_stays_text_in_a_command_and_a_new_login_has_new_groups() {
        let lab = Lab::light(&["n1"]);
        let ran = lab.apply(
            "- hosts: all
  gather_facts: false
  remote_user: ops
  vars: {text: '$HOME ~'}
  tasks:
  - {name: words, command: 'echo $HOME {{ text }}'}
  - {user: {name: ops, groups: adm, append: true}, become: true}
  - meta: reset_connection
  - {command: id -Gn, register: ids, failed_when: \"'adm' not in ids.stdout\"}
  - {user: {name: ops, comment: again}, become: true}
  - {command: sleep 30, async: 1, poll: 0, register: slow}
  - {async_status: {jid: '{{ slow.ansible_job_id }}'}, register: job, until: job is finished, delay: 1, retries: 20, failed_when: job.rc | default(137) != 137}
",
        );
        ran.succeeds().says("/home/ops $HOME ~");
    }
}
