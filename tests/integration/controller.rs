//! Tasks on the controller. enlist itself runs inside a lab host here, so that host is the controller.

use crate::support::{ENLIST, Lab, Ran};

/// No task connects to the hosts of this inventory.
const PLAYBOOK: &str = r#"
- hosts: localhost
  tasks:
  - {name: environment, debug: {msg: "{{ ansible_env.CI_VALUE }}"}}
  - {name: private, copy: {src: /home/ops/.private, remote_src: true, dest: ~/site/copied}}
  - {name: write, copy: {dest: ~/site/name, content: "{{ ansible_hostname }}"}}
- hosts: web
  gather_facts: false
  tasks:
  - {name: command, shell: "echo {{ inventory_hostname }} >>made", delegate_to: localhost, check_mode: false}
  - {name: as root, command: "touch /root/{{ inventory_hostname }}", connection: local, become: true}
  - {name: read, local_action: "copy src=made dest=~/site/{{ inventory_hostname }}.seen"}
  - name: lookups
    copy: {dest: ~/site/looked-up, content: "{{ lookup('pipe', 'echo >>piped; echo a') }} {{ lookup('password', 'keys/db length=9') | length }}"}
    delegate_to: 127.0.0.1
    run_once: true
"#;

fn enlist(lab: &Lab, arguments: &str) -> Ran {
    let command =
        format!("cd; CI_VALUE=s3cr3t-value enlist {arguments} -i site/hosts --format json");
    lab.try_on("c", &format!("su ops -c '{command}'"))
}

#[test]
fn a_plan_marks_them_and_runs_nothing_and_an_apply_runs_them() {
    let lab = Lab::light(&["c"]);
    lab.put("c", "/usr/local/bin/enlist", std::fs::read(ENLIST).unwrap());
    lab.put("c", "/home/ops/site/site.yml", PLAYBOOK);
    lab.put("c", "/home/ops/site/hosts", "[web]\nw1\nw2\n");
    lab.on("c", "chmod 755 /usr/local/bin/enlist; cd /home/ops; echo private-line >.private; chmod 600 .private; chown -R ops .");

    let plan = enlist(&lab, "plan site/site.yml --allow-commands --show-private-diffs").succeeds();
    let plan =
        plan.never_says("s3cr3t-value").never_says("private-line").never_says(r#""run_as": """#);
    let reach = &plan.json()["reach"];
    let marked =
        reach["controller"].as_array().unwrap().iter().map(|it| it["task"].as_str().unwrap());
    assert_eq!(
        Vec::from_iter(marked),
        ["3. private", "4. write", "5. command", "6. as root", "7. read", "8. lookups"]
    );
    assert_eq!(reach["existing_hosts"], serde_json::json!([]));
    assert_eq!(
        lab.on("c", "ls /home/ops/site /root | xargs"),
        "/home/ops/site: hosts site.yml /root:"
    );

    enlist(&lab, "apply site/site.yml --yes").succeeds();
    let left = "cd /home/ops/site; cat name; echo; sort w2.seen; ls /root; wc -l <piped; stat -c %a keys/db; cat looked-up";
    assert_eq!(lab.on("c", left), "c\nw1\nw2\nw1\nw2\n1\n600\na 9");

    let polling = r#"- hosts: localhost
  gather_facts: false
  tasks:
  - {debug: {}, until: "lookup('pipe', 'echo >>tries; wc -l <tries') | int == 3", delay: 0}
  - debug: {msg: "{{ lookup('pipe', 'echo out of $((1 + 1)) >&2; exit 3') }}"}
"#;
    lab.put("c", "/home/ops/site/site.yml", polling);
    enlist(&lab, "apply site/site.yml --yes").says("exit status: 3: out of 2");
    assert_eq!(lab.on("c", "wc -l </home/ops/site/tries"), "3");

    let narrow = "- {hosts: web, gather_facts: false, reach: {hosts: {web: all}}, tasks: [{local_action: command touch /tmp/no}]}";
    lab.put("c", "/home/ops/site/site.yml", narrow);
    enlist(&lab, "apply site/site.yml --yes")
        .exits(1)
        .says("does not let `command` change the controller");
    lab.on("c", "test ! -e /tmp/no");
}
