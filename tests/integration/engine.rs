//! Plans, the order of tasks across hosts, failures and exit statuses, on light hosts.

use crate::support::{Lab, Ran};

#[test]
fn a_plan_writes_nothing_and_apply_does_what_it_showed() {
    let lab = Lab::light(&["a", "b"]);
    let playbook = r#"
- hosts: lab
  tasks:
    - file: {path: /etc/app, state: directory, mode: "0750"}
    - copy: {dest: /etc/app/conf, content: "name={{ ansible_hostname }}\n", force: false}
    - file: {src: conf, dest: /etc/app/link, state: link}
    - {name: edit, lineinfile: {path: /etc/app/link, line: "port=1"}}
    - command: touch /etc/app/done creates=/etc/app/done
"#;
    let blank = lab.changes("a");
    let plan = lab.plan(playbook).succeeds().counts("a", "ok=6 changed=5 unknown=0");
    assert_eq!(lab.changes("a"), blank);
    assert_eq!(plan.task("edit", "a")["certainty"], "definite");

    let applied = lab.apply(playbook).succeeds();
    assert_eq!(applied.tasks_with("changed", "a"), plan.tasks_with("changed", "a"));
    assert_eq!(
        applied.task("edit", "b")["items"][0]["diffs"],
        plan.task("edit", "b")["items"][0]["diffs"]
    );
    assert_eq!(lab.on("b", "cat /etc/app/conf"), "name=b\nport=1");

    let converged = lab.changes("a");
    lab.apply(playbook).succeeds().counts("a", "ok=6 changed=0");
    assert_eq!(lab.changes("a"), converged);
}

#[test]
fn a_plan_says_how_sure_it_is() {
    let lab = Lab::light(&["a"]);
    let plan = lab.plan(
        r#"
- hosts: lab
  gather_facts: false
  tasks:
    - {name: sure, copy: {dest: /a, content: a}}
    - {name: run, command: hostname, register: said}
    - {name: likely, copy: {dest: /b, content: b}}
    - {name: argument, copy: {dest: /c, content: "{{ said.stdout | default('x') | upper }}"}, notify: h}
    - {name: condition, copy: {dest: /d, content: d}, when: said is failed}
    - {name: ruled out, copy: {dest: /e, content: e}, when: [said is failed, false]}
  handlers:
    - {name: h, command: "true"}
"#,
    );
    let plan = plan.succeeds().counts("a", "changed=3 unknown=3 skipped=1");
    for (task, sureness) in [
        ("sure", r#""definite" null"#),
        ("likely", r#""expected" 2"#),
        ("argument", r#""unknown" 2"#),
        ("condition", r#""unknown" 2"#),
        ("h", r#""unknown" 2"#),
    ] {
        let result = plan.task(task, "a");
        assert_eq!(format!("{} {}", result["certainty"], result["after"]), sureness, "{task}");
    }
}

#[test]
fn hosts_wait_for_each_other_only_at_edges() {
    let lab = Lab::light(&["fast", "slow", "tower"]);
    lab.write(
        "site.yml",
        r#"
- hosts: tower
  tasks:
    - {command: touch /unneeded, tags: other}
    - {id: open, shell: "until [ -e /go ]; do sleep 0.1; done; touch /open"}
- hosts: fast,slow
  needs: []
  tasks:
    - {shell: "until [ -e /go ] || [ $(hostname) = fast ]; do sleep 0.1; done"}
    - {shell: touch /ahead; hostname, register: said}
    - copy: {dest: /names, content: "{{ ['fast', 'slow'] | map('extract', hostvars, ['said', 'stdout']) | join(' ') }}"}
    - {command: touch /read, register: said}
    - {command: touch /after-edge, needs: [open]}
"#,
    );
    let run = lab.start("apply site.yml -y");
    lab.wait_for("fast", "test -e /ahead");
    lab.on("fast", "test ! -e /names; test ! -e /after-edge");
    lab.on("slow", "test ! -e /ahead; touch /go");
    lab.wait_for("slow", "test -e /read");
    lab.on("slow", "test ! -e /after-edge");
    lab.on("tower", "touch /go");
    Ran::after(run).succeeds();
    for host in ["fast", "slow"] {
        assert_eq!(lab.on(host, "test -e /after-edge; cat /names"), "fast slow");
    }

    // The hosts that wait hold no slot.
    lab.enlist("apply site.yml -y -f 1").succeeds();

    lab.on("tower", "rm /unneeded /open");
    let limited = lab.enlist("apply site.yml -y -l fast,slow --format json").succeeds();
    limited.counts("tower", "changed=1");
    lab.on("tower", "test -e /open; test ! -e /unneeded");
    let tagged = lab.enlist("apply site.yml -y -t other --format json").succeeds();
    tagged.counts("tower", "changed=1").counts("fast", "ok=1 changed=0");
}

#[test]
fn a_host_that_is_behind_reads_what_the_others_had_at_that_task() {
    let lab = Lab::light(&["fast", "slow"]);
    lab.write(
        "site.yml",
        r#"
- hosts: lab
  tasks:
    - {command: echo early, register: said}
    - {shell: "until [ -e /go ] || [ $(hostname) = fast ]; do sleep 0.1; done"}
    - {copy: {dest: /read, content: "{{ hostvars.fast.said.stdout }}"}}
    - {command: echo late, register: said}
    - {command: touch /done}
"#,
    );
    let run = lab.start("apply site.yml -y");
    lab.wait_for("fast", "test -e /done");
    lab.on("slow", "touch /go");
    Ran::after(run).succeeds();
    assert_eq!(lab.on("slow", "cat /read"), "early");
}

#[test]
fn reading_a_host_of_another_play_waits_for_it_and_not_for_a_slow_host_of_this_one() {
    let lab = Lab::light(&["fast", "slow", "tower"]);
    lab.write(
        "site.yml",
        r#"
- hosts: tower
  tasks:
    - {shell: "until [ -e /go ]; do sleep 0.1; done; echo said", register: said}
- hosts: fast,slow
  tasks:
    - {shell: "until [ -e /go ] || [ $(hostname) = fast ]; do sleep 0.1; done"}
    - {copy: {dest: /read, content: "{{ hostvars.tower.said.stdout }}"}}
"#,
    );
    let run = lab.start("apply site.yml -y");
    lab.on("tower", "touch /go");
    lab.wait_for("fast", "test -e /read");
    assert_eq!(lab.on("fast", "cat /read"), "said");
    lab.on("slow", "test ! -e /read; touch /go");
    Ran::after(run).succeeds();
}

#[test]
fn a_failure_stops_only_what_depends_on_it_and_sets_the_status() {
    let lab = Lab::light(&["bad", "good", "stuck", "off"]);
    lab.control("stop", &["off"]);
    let ran = lab.apply(
        r#"
- hosts: lab
  tasks:
    - name: risky
      id: risky
      shell: case $(hostname) in bad) echo no luck >&2; exit 9;; stuck) trap '' TERM; sleep 654;; esac
      timeout: "{{ 1 if inventory_hostname == 'stuck' else 60 }}"
      register: risky
      changed_when: risky.rc == 0
    - command: touch /next
- hosts: lab
  tasks:
    - command: touch /next-play
    - {name: dependent, command: touch /dependent, needs: [risky]}
"#,
    );
    let ran = ran.exits(1).counts("bad", "failed=1").counts("off", "unreachable=1 failed=0");
    let failure = &ran.task("risky", "bad")["items"][0];
    assert_eq!((&failure["rc"], &failure["stderr"]), (&9.into(), &"no luck\n".into()));
    assert_eq!(ran.task("dependent", "good")["status"], "blocked");
    ran.says("the command did not end within 1 s");
    let made = |host| lab.on(host, "ls / | grep -e next -e dependent | xargs");
    assert_eq!([made("bad"), made("stuck"), made("good")], ["", "", "next next-play"]);
    lab.wait_for("stuck", "! grep -qs '65[4]' /proc/[0-9]*/cmdline");

    lab.write("site.yml", "- hosts: lab\n  tasks: [{command: touch /x creates=/x}]");
    lab.enlist("plan site.yml --detailed-exitcode").exits(4);
    lab.enlist("apply site.yml --check --detailed-exitcode -l good").exits(3);
    lab.enlist("apply site.yml -y -l good").succeeds();
    lab.enlist("plan site.yml --detailed-exitcode -l good").succeeds();

    // Status 2 is for a mistake that shows only now, and only while nothing was changed.
    let mistake = "{debug: {msg: '{{ ansible_distribution.nothing }}'}}";
    lab.apply(&format!("- hosts: lab\n  tasks: [{mistake}]")).exits(2);
    lab.apply(&format!("- hosts: lab\n  tasks: [{{command: id}}, {mistake}]")).exits(1);
}
