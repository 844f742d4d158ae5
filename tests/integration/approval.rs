//! An apply does what was shown, and reads only what its plan recorded.

use crate::support::{Lab, Ran, Terminal, play};

const SAVE: &str = "plan site.yml --out site.plan";
const APPLY: &str = "apply --plan site.plan --yes";
const ASK: &str = "apply site.yml -F lab/ssh_config";
const REGISTER: &str = "  - {command: echo a, register: r}\n";

#[test]
fn a_file_that_only_the_apply_gets_to_read_must_be_as_the_plan_found_it() {
    let lab = Lab::light(&["a"]);
    let large = "x".repeat(2 << 20);
    lab.write("templates/branch.j2", "{% if r.rc == 0 %}{{ deep }}{% endif %}");
    lab.write("group_vars/all.yml", "deep: \"{{ lookup('file', 'a.txt') }}\"");
    for (task, file, filler) in [
        (r#"template: {src: a.j2, dest: "/srv/{{ r.stdout }}"}"#, "a.j2", ""),
        (r#"template: {src: "{{ r.stdout }}.j2", dest: /srv/a}"#, "a.j2", ""),
        (r#"copy: {src: "{{ r.stdout }}", dest: /srv/a}"#, "files/a", ""),
        (r#"copy: {src: tree/, dest: "/srv{{ r.stdout[1:] }}"}"#, "files/tree/a", ""),
        (r#"copy: {src: large, dest: "/srv/{{ r.stdout }}"}"#, "files/large", &large),
        (
            r#"copy: {content: "{{ lookup('file', r.stdout ~ '.txt') }}", dest: /srv/a}"#,
            "a.txt",
            "",
        ),
        (
            r#"{copy: {src: "{{ item }}.txt", dest: /srv/a}, loop: "{{ r.stdout_lines }}"}"#,
            "a.txt",
            "",
        ),
        (
            r#"{copy: {src: "{{ item }}", dest: "/srv/{{ r.stdout }}"}, loop: [a.txt], when: r.rc == 0}"#,
            "a.txt",
            "",
        ),
        ("template: {src: branch.j2, dest: /srv/a}", "a.txt", ""),
    ] {
        lab.on("a", "rm -f /srv/a");
        lab.write("site.yml", play(&format!("{REGISTER}  - {task}\n")));
        lab.write(file, format!("reviewed{filler}"));
        let plan = lab.enlist(SAVE).succeeds().stdout;
        let before = lab.changes("a");
        lab.write(file, format!("sneaked!{filler}"));
        lab.enlist(APPLY).exits(2).says(&format!("{file}: it has changed since the plan was made"));
        assert_eq!(lab.changes("a"), before, "{task}");
        if ["src: a.j2", "src: large"].iter().any(|known| task.contains(known)) {
            assert_ne!(lab.enlist("plan site.yml").succeeds().stdout, plan, "{task}");
        }
        lab.write(file, format!("reviewed{filler}"));
        lab.enlist(APPLY).succeeds();
        assert_eq!(lab.on("a", "head -c 8 /srv/a"), "reviewed", "{task}");
    }

    // Nothing tells whether such a file holds a secret, so the plan has only its digest.
    assert!(!lab.read("site.plan").contains("reviewed"));
    std::fs::remove_file(lab.path("a.txt")).unwrap();
    lab.enlist(APPLY).exits(2).says("a.txt: the plan does not include it");

    lab.on("a", "rm /srv/a");
    for task in [
        r#"copy: {src: "{{ r.stdout }}.new", dest: /srv/a}"#,
        r#"copy: {content: "{{ lookup('file', r.stdout ~ '.new', errors='ignore') }}", dest: /srv/a}"#,
    ] {
        lab.write("site.yml", play(&format!("{REGISTER}  - {task}\n")));
        lab.enlist(SAVE).succeeds();
        lab.write("files/a.new", "never reviewed");
        lab.enlist(APPLY).exits(1).says("the plan did not record files/a.new");
        lab.on("a", "[ ! -e /srv/a ]");
        std::fs::remove_file(lab.path("files/a.new")).unwrap();
    }
}

#[test]
fn a_plan_is_stale_if_what_it_deletes_replaces_or_copies_on_the_host_has_changed() {
    let lab = Lab::light(&["a"]);
    let start =
        "cd /srv; rm -rf *; mkdir data empty out src; echo old | tee file data/f >out/member
        echo new >src/member; tar -cf a.tar -C src member; head -c 400000 /dev/urandom >large";
    let unpack = "unarchive: {src: /srv/a.tar, remote_src: true, dest: /srv/out}";
    for (task, edit) in [
        ("file: {path: /srv/empty, state: absent}", "touch empty/precious"),
        ("file: {path: /srv/data, state: absent}", "echo more >>data/f"),
        ("file: {path: /srv/file, state: absent}", "echo more >>file"),
        ("file: {path: /srv/file, src: /srv/large, state: link, force: true}", "echo more >>file"),
        ("copy: {src: /srv/large, dest: /srv/again, remote_src: true}", "echo more >>large"),
        (unpack, "echo more >>out/member"),
        (unpack, "echo other >src/member; tar -cf a.tar -C src member"),
    ] {
        lab.on("a", start);
        lab.write("site.yml", play(&format!("  - {task}\n")));
        lab.enlist(SAVE).succeeds();
        lab.on("a", &format!("cd /srv; {edit}"));
        lab.enlist(APPLY).exits(2).says("is out of date");
        let plan = lab.enlist(SAVE).succeeds();
        if task.contains("/srv/data") {
            plan.says("/srv/data holds 1 file or directory");
        }
        lab.enlist(APPLY).succeeds().says(": 1 changed");
    }
}

#[test]
fn a_plan_names_the_local_file_that_it_replaces_and_a_links_owner() {
    let lab = Lab::light(&["a"]);
    lab.on("a", "echo remote >/srv/f");
    lab.write("local", "mine");
    let tasks = "  - fetch: {src: /srv/f, dest: local, flat: true}
  - file: {path: /srv/l, src: /srv/f, state: link, owner: ops, follow: false}";
    lab.write("site.yml", play(tasks));
    lab.enlist(SAVE).succeeds().says("local on the controller").says("of ops:root");
    lab.write("local", "edited");
    lab.enlist(APPLY).exits(2);
    assert_eq!(lab.read("local"), "edited");
}

#[test]
fn a_validator_does_not_quote_a_private_file() {
    let lab = Lab::light(&["a"]);
    lab.on("a", "umask 077; echo sesame-line >/srv/f");
    let validate = r#"validate: "sh -c 'echo bad: $(cat $0) >&2; exit 1' %s""#;
    for (task, said) in [
        ("lineinfile: {path: /srv/f, line: a", "bad: (a private line) a"),
        ("copy: {src: /srv/f, dest: /srv/g, remote_src: true", "the file is private"),
    ] {
        lab.apply(&play(&format!("  - {task}, {validate}}}")))
            .exits(1)
            .says(said)
            .never_says("sesame");
    }
}

#[test]
fn a_plan_shows_no_private_file_that_only_its_own_tasks_would_open() {
    let lab = Lab::light(&["a"]);
    lab.on("a", "cd /srv; mkdir -m 700 d e; echo sesame | tee f g d/f >e/f; chmod 600 f g");
    let read = |path| {
        format!(
            "  - {{slurp: {{src: {path}}}, register: read}}
  - debug: {{msg: \"{{{{ read.content | b64decode }}}}\"}}
  - lineinfile: {{path: {path}, line: more}}\n"
        )
    };
    let tasks = [
        ("file: {path: /srv/f, mode: '0644'}", "/srv/f"),
        ("file: {path: /srv/d, mode: '0755'}", "/srv/d/f"),
        ("copy: {src: /srv/g, dest: /srv/open, remote_src: true, mode: '0644'}", "/srv/open"),
        ("file: {src: /srv/e/f, path: /srv/linked, state: hard}", "/srv/linked"),
    ];
    for (opens, path) in tasks {
        lab.write("site.yml", play(&format!("  - {opens}\n{}", read(path))));
        lab.enlist(SAVE).succeeds().says(path).never_says("sesame");
        assert!(!lab.read("site.plan").contains("sesame"), "{opens}");
    }
}

#[test]
fn the_environment_and_an_inventory_program_are_inputs_too() {
    let lab = Lab::light(&["a"]);
    let task = r#"  - copy: {content: "{{ r.stdout }} {{ lookup('env', 'COLOUR') }} {{ size.name }}", dest: /srv/a}"#;
    lab.write("site.yml", play(&format!("{REGISTER}{task}\n")));
    lab.write_program("cloud", "cat cloud.json");
    let run = |arguments: &str, [colour, size, unread, login]: [&str; 4]| {
        let user = "{{ lookup('env', 'LOGIN') }}";
        let variables =
            serde_json::json!({ "size": { "name": size }, "unread": unread, "ansible_user": user });
        lab.write("cloud.json", serde_json::json!({ "all": { "vars": variables } }).to_string());
        let mut command = lab.controller(crate::support::ENLIST);
        command.args(arguments.split(' ')).envs([("COLOUR", colour), ("LOGIN", login)]);
        Ran::of(&mut command)
    };
    let flags = "-i inventory.toml -i cloud -F lab/ssh_config -b --allow-inventory-commands";
    run(&format!("{SAVE} {flags}"), ["crimson", "small", "1", "root"]).succeeds();
    assert!(!lab.read("site.plan").contains("crimson"));
    run(APPLY, ["blue", "small", "1", "root"])
        .exits(2)
        .says("the environment variable COLOUR: it has changed");
    run(APPLY, ["crimson", "huge", "1", "root"]).exits(2).says("what an inventory program prints");
    assert_eq!(lab.changes("a"), "");
    run(APPLY, ["crimson", "small", "2", "ops"]).succeeds();
    assert_eq!(lab.on("a", "cat /srv/a"), "a crimson small");
}

#[test]
fn a_yes_is_held_to_the_plan_above_it() {
    let lab = Lab::light(&["a"]);
    let first = "  - copy: {src: first, dest: /srv/first}\n";
    lab.write("files/first", "shown");
    lab.write("site.yml", play(&format!("{first}  - file: {{path: /srv/data, state: absent}}\n")));
    let asked_again = || {
        let terminal = Terminal::run(&lab, ASK).shows("[y/N]");
        lab.on("a", "mkdir /srv/data; touch /srv/data/precious");
        let terminal = terminal.answer("[y/N]", "y\n").shows("is out of date");
        lab.on("a", "[ ! -e /srv/first ] && [ -e /srv/data/precious ]");
        terminal.shows("remove /srv/data")
    };
    asked_again().answer("[y/N]", "n\n").ends().exits(2).says("Nothing was changed.");
    lab.on("a", "[ ! -e /srv/first ]; rm -r /srv/data");
    let terminal = asked_again().shows("[y/N]");
    lab.write("files/first", "never shown");
    terminal.answer("[y/N]", "y\n").ends().succeeds();
    assert_eq!(lab.on("a", "ls /srv; cat /srv/first"), "first\nshown");

    // What only the run itself brings to light is asked about when it comes up.
    let tasks = "  - shell: mkdir -p /srv/data\n  - file: {path: /srv/data, state: absent}\n";
    lab.write("site.yml", play(tasks));
    let answered = |keys| {
        lab.on("a", "rm -rf /srv/data");
        let terminal = Terminal::run(&lab, ASK).answer("[y/N]", "y\n");
        terminal.shows("remove /srv/data").answer("Apply this too? [y/N]", keys).ends()
    };
    answered("n\n").exits(1).says("you declined it");
    lab.on("a", "[ -d /srv/data ]");
    answered("\x03").exits(130);
    lab.on("a", "[ -d /srv/data ]");
    answered("y\n").succeeds();
    lab.on("a", "[ ! -e /srv/data ]");

    let task = r#"  - copy: {src: "{{ r.stdout }}", dest: /srv/a}"#;
    lab.write("site.yml", play(&format!("{REGISTER}{task}\n")));
    lab.write("a", "beside the playbook");
    let terminal = Terminal::run(&lab, ASK).answer("[y/N]", "y\n").shows("read a, which the plan");
    terminal.answer("[y/N]", "y\n").ends().succeeds();
    assert_eq!(lab.on("a", "cat /srv/a"), "beside the playbook");
}

#[test]
fn a_file_that_holds_the_time_is_written_as_it_was_shown() {
    let lab = Lab::light(&["a"]);
    let copy = r#"copy: {content: "at {{ now }}\n", dest: "/srv/{{ now }}"}"#;
    let fact = r#"set_fact: {now: "{{ ansible_date_time.epoch }}"}"#;
    lab.write("site.yml", format!("- hosts: all\n  tasks:\n  - {fact}\n  - {copy}\n"));
    let terminal = Terminal::run(&lab, ASK).shows("[y/N]");
    // The clock has to move for the test to mean something.
    lab.on("a", "sleep 1");
    let ran = terminal.answer("[y/N]", "y\n").ends().succeeds();
    assert_eq!(ran.stdout.matches("[y/N]").count(), 1);
    ran.says(&format!("+{}", lab.on("a", "cat /srv/*")));
}

#[test]
fn the_plan_of_a_clear_is_saved_reviewed_and_applied() {
    let lab = Lab::light(&["a"]);
    lab.on("a", "echo old >/srv/edited");
    let tasks = "  - copy: {content: new, dest: /srv/made}
  - lineinfile: {path: /srv/edited, line: new}\n";
    lab.apply(&play(tasks)).succeeds();
    let before = lab.changes("a");
    lab.enlist("clear a --all --out clear.plan --yes").exits(2);
    lab.enlist("clear a --all --out clear.plan --detailed-exitcode").exits(3);
    lab.offline("show clear.plan").succeeds().says("/srv/made");
    assert_eq!(lab.changes("a"), before);

    lab.on("a", "mkdir -p /var/lib/kubelet/pods/new");
    lab.enlist("apply --plan clear.plan --yes").exits(2).says("is out of date");
    lab.on("a", "test -e /srv/made; rm -r /var/lib/kubelet");
    lab.enlist("apply --plan clear.plan --yes").succeeds();
    assert_eq!(lab.on("a", "ls /srv; cat /srv/edited"), "edited\nold");

    // A new file has taken the place of one that was moved aside.
    lab.apply(&play("  - move_files: {path: /srv, patterns: [edited], dest: /srv/aside}\n"))
        .succeeds();
    lab.on("a", "echo other >/srv/edited");
    lab.enlist("clear a --all --yes").succeeds().says("/srv/aside/edited is kept");
    assert_eq!(lab.on("a", "cat /srv/edited /srv/aside/edited"), "other\nold");
}

mod slow {
    use super::*;

    #[test]
    fn an_ordinary_scale_up_and_removal_each_ask_once() {
        let lab = Lab::cluster(&["node1", "node2"]);
        lab.control("tower", &["tower"]);
        lab.cluster_inventory("[dns.hosts.tower]\n[new_nodes]\nhosts = ['node1', 'node2']\n");
        let asks_once = |command: &str| {
            let terminal = Terminal::run(&lab, &format!("{command} -F lab/ssh_config"));
            // A second question gets a no, which fails the run.
            let ran = terminal.answer("[y/N]", "y\nn\nn\nn\n").ends().succeeds();
            assert_eq!(ran.stdout.matches("[y/N]").count(), 1, "{ran}");
        };
        asks_once("scaleup");
        assert_eq!(lab.ready_nodes(), "cp1 node1 node2");
        lab.run_pod_on("node1");
        asks_once("remove node1 --force");
        assert_eq!(lab.ready_nodes(), "cp1 node2");
    }
}

#[test]
fn a_task_reads_what_an_earlier_fetch_has_written() {
    let lab = Lab::light(&["a", "b"]);
    lab.write(
        "site.yml",
        r#"
- hosts: lab
  gather_facts: false
  tasks:
    - {command: sleep 0.5, changed_when: false, when: inventory_hostname == 'a'}
    - {fetch: {src: /srv/f, dest: got/f, flat: true}, when: inventory_hostname == 'a'}
    - {name: file, copy: {src: got/f, dest: /srv/file}}
    - {name: folder, copy: {src: got/, dest: /srv/folder}}
    - {name: lookup, copy: {content: "{{ lookup('file', 'got/f') }}", dest: /srv/lookup}}
"#,
    );
    for (word, is_saved) in [("one", true), ("two", true), ("three", false)] {
        lab.on("a", &format!("printf {word} >/srv/f"));
        let plan = lab.enlist("plan site.yml --format json").succeeds();
        for task in ["file", "folder", "lookup"] {
            assert_eq!(plan.task(task, "b")["status"], "unknown", "{task}: {plan}");
        }
        if is_saved {
            lab.enlist(SAVE).succeeds();
        }
        lab.enlist(if is_saved { APPLY } else { "apply site.yml --yes" }).succeeds();
        assert_eq!(lab.on("b", "cat /srv/file /srv/folder/f /srv/lookup"), word.repeat(3));
    }
}

#[test]
fn a_moved_file_keeps_its_time_and_a_task_that_fails_halfway_is_not_called_no_change() {
    let lab = Lab::light(&["a"]);
    lab.on("a", "echo x >/srv/old; touch -d @1000000000 /srv/old");
    lab.apply(&play("  - move_files: {path: /srv, patterns: [old], dest: /srv/aside}\n"))
        .succeeds();
    assert_eq!(lab.on("a", "stat -c %Y /srv/aside/old"), "1000000000");

    let task = "  - copy: {dest: '/srv/{{ item }}', content: '{{ item }}', validate: grep -q a %s}
    loop: [a, b]";
    lab.write("site.yml", play(task));
    let apply = || lab.enlist("apply site.yml --yes").exits(1);
    apply().says("Applied: 1 change in a loop that did not finish, 1 failed.");
    assert_eq!(lab.on("a", "ls /srv | xargs"), "a aside");
    apply().says("changes were begun but not finished");
    let task = "  - {lineinfile: {path: '/srv/{{ item }}', line: x}, loop: [a, missing]}";
    lab.plan(&play(task)).exits(1);
    lab.enlist("plan site.yml").says("Plan: 1 change in a loop that did not finish, 1 failed.");
}
