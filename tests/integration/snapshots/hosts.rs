//! Plans, applies and failures on light hosts.

use crate::support::{Lab, Ran, Transcript, play};

const SITE: &str = r#"
- name: Set up the app
  hosts: lab
  gather_facts: false
  tasks:
    - {name: Make its folder, file: {path: /srv/app, state: directory, mode: "0750"}}
    - name: Write its greeting
      copy: {dest: /etc/greeting, content: "hello {{ inventory_hostname }}\n", mode: "0644"}
      notify: Note the change
    - {name: Raise its limit, lineinfile: {path: /etc/app.conf, regexp: ^limit, line: limit=20}}
    - {name: Delete the old file, file: {path: /etc/old, state: absent}}
    - {name: Leave /etc as it is, file: {path: /etc, state: directory}}
    - {name: Only on b, copy: {dest: /etc/b, content: "b\n"}, when: inventory_hostname == 'b'}
    - {name: Make its key, shell: echo key >/srv/app/key, args: {creates: /srv/app/key}, register: key}
    - {name: Publish the key, copy: {dest: /etc/published, content: "yes\n"}, when: key is changed}
    - {name: Read the key, command: cat /srv/app/key, changed_when: false, register: read}
    - {name: Copy the key, copy: {dest: /etc/copy, content: "{{ read.stdout }}\n"}}
  handlers:
    - {name: Note the change, command: touch /srv/app/changed}
"#;

fn lab() -> Lab {
    let lab = Lab::light(&["a", "b"]);
    for host in ["a", "b"] {
        lab.on(host, r"printf 'port=80\nlimit=10\n' >/etc/app.conf; echo old >/etc/old");
    }
    lab
}

fn run(lab: &Lab, transcript: &mut Transcript, arguments: &str) -> Ran {
    let ran = lab.enlist(arguments);
    transcript.add(arguments, &ran);
    ran
}

#[test]
fn a_plan_and_its_apply() {
    let lab = lab();
    let mut transcript = Transcript::new(&lab);
    lab.write("site.yml", SITE);
    for arguments in [
        "plan site.yml",
        "plan site.yml -v -l a",
        "plan site.yml --format markdown",
        "apply site.yml --yes -l a",
        "apply site.yml --yes --diff",
        "clear a --all --check",
    ] {
        run(&lab, &mut transcript, arguments).succeeds();
    }
    transcript.assert_matches("a_plan_and_its_apply");
}

#[test]
fn a_saved_plan_that_goes_stale() {
    let lab = lab();
    let mut transcript = Transcript::new(&lab);
    let task = "  - {name: Set the limit, lineinfile: {path: /etc/app.conf, regexp: ^limit, line: limit=20}}";
    lab.write("site.yml", play(task));
    run(&lab, &mut transcript, "plan site.yml --out site.plan").succeeds();
    run(&lab, &mut transcript, "apply --plan site.plan --yes -l a").exits(2);
    run(&lab, &mut transcript, "apply --plan site.plan --yes -e limit=30").exits(2);
    transcript.note("Someone sets limit=15 on b.");
    lab.on("b", "sed -i s/10/15/ /etc/app.conf");
    run(&lab, &mut transcript, "apply --plan site.plan --yes").exits(2);
    transcript.assert_matches("a_saved_plan_that_goes_stale");
}

#[test]
fn failures() {
    let lab = lab();
    let mut transcript = Transcript::new(&lab);
    lab.write(
        "site.yml",
        play(
            r#"
  - {name: Try something, command: "false", ignore_errors: true}
  - name: Check the disk
    shell: echo checking; echo 'the disk is full' >&2; exit 3
    when: inventory_hostname == 'a'
  - {name: Edit a missing file, lineinfile: {path: /etc/none, line: x}}
"#,
        ),
    );
    run(&lab, &mut transcript, "apply site.yml --yes").exits(1);
    lab.write("site.yml", play("  - {name: Write, copy: {dest: /none/file, content: x}}"));
    run(&lab, &mut transcript, "plan site.yml").exits(1);
    run(&lab, &mut transcript, "plan site.yml -l a -u guest --become");
    transcript.note("b is switched off.");
    lab.control("stop", &["b"]);
    lab.write("site.yml", play("  - {name: Write, copy: {dest: /file, content: x}}"));
    // Whether ssh is refused or finds no route depends on the kernel's timing.
    let mut transcript = transcript.filter(r"(?m)(ssh: connect to host) .*$", "$1 [REASON]");
    run(&lab, &mut transcript, "apply site.yml --yes").exits(4);
    transcript.assert_matches("failures");
}
