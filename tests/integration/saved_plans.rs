//! Saving a plan, showing it, holding an apply to it, and the log of that run.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::{ENLIST, Lab, Project, Ran, play};
use crate::views::assert_fits_the_schema;

const SAVE: &str = "plan site.yml --out site.plan --format json";
const APPLY: &str = "apply --plan site.plan --yes --format json";

fn mode(lab: &Lab, file: &str) -> u32 {
    lab.path(file).metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn a_saved_plan_needs_no_other_input_and_its_run_is_logged() {
    let lab = Lab::light(&["a", "b"]);
    lab.write("files/logo", [0xff, 0, 1]);
    lab.write("motd.j2", "{{ greeting }} {{ inventory_hostname }}\n");
    lab.write(
        "site.yml",
        r#"
- hosts: all
  tasks:
  - {name: motd, template: {src: motd.j2, dest: /etc/motd}, notify: told}
  - copy: {src: logo, dest: /etc/logo}
  - debug: {msg: "{{ ansible_date_time.epoch }} {{ ansible_facts.memfree_mb }}"}
  - {command: echo made, register: made}
  - {name: unknown, copy: {content: "{{ made.stdout }}", dest: /etc/made}}
  - {copy: {content: x, dest: /etc/left-out}, tags: skipped}
  handlers:
  - {name: told, shell: echo told >>/etc/told}
"#,
    );
    let plan = lab
        .enlist(&format!("{SAVE} -e greeting=hello --skip-tags skipped --detailed-exitcode"))
        .exits(3);
    assert_eq!((lab.changes("a"), mode(&lab, "site.plan")), (String::new(), 0o600));
    assert_eq!(lab.offline("show site.plan --format json").succeeds().json(), plan.json());
    lab.offline("show site.plan").says("+hello a").says("existing hosts: a, b");

    for file in ["site.yml", "motd.j2", "files/logo", "inventory.toml"] {
        std::fs::remove_file(lab.path(file)).unwrap();
    }
    // The clock has to move for the test to mean something.
    lab.on("a", "sleep 1");
    let apply = |flags: &str| lab.bare("elsewhere", &format!("apply --plan ../site.plan {flags}"));
    apply("").exits(2).says("no terminal");
    apply("--yes --limit a").exits(2).says("--limit cannot change what a saved plan does");
    apply("--yes -e greeting=bye")
        .exits(2)
        .says("-e greeting: the plan was made with another value");
    apply("--check").succeeds().says("is still up to date");
    assert_eq!(lab.changes("a"), "");
    let applied = apply("--yes --format json --log ../run.log").succeeds().counts("b", "changed=5");
    let left = "cd /etc; cat motd made told; wc -c <logo; [ ! -e left-out ]";
    assert_eq!(lab.on("b", left), "hello b\nmadetold\n3");

    let log = lab.offline("show run.log --format json").succeeds();
    assert_eq!((log.json(), mode(&lab, "run.log")), (applied.json(), 0o600));
    let run = &log.json()["run"];
    assert_eq!((&run["user"], &run["plan"]), (&json!("tester"), &plan.json()["run"]["id"]));
    assert!(lab.on("a", "cat /var/lib/enlist/journal").contains(run["id"].as_str().unwrap()));
    assert!(log.task("motd", "a")["seconds"].is_f64());
    assert_eq!(log.task("motd", "a")["items"][0]["actions"][0]["what"], "write /etc/motd");
    apply("--yes").exits(2).says("in the plan: will change").says("now: ok");
}

#[test]
fn drift_on_one_of_two_hosts_stops_a_saved_plan_on_both() {
    let lab = Lab::light(&["a", "b"]);
    let tasks = "  - copy: {content: new, dest: /etc/first}
  - {name: edit, lineinfile: {path: /etc/app.conf, line: added}}
  - {name: quiet, copy: {content: same, dest: /etc/same}}\n";
    lab.write("site.yml", play(tasks));
    let restore = "cd /etc; seq 20 >app.conf; printf same >same";
    lab.on("a", restore);
    lab.on("b", restore);
    lab.enlist(SAVE).succeeds();
    let is_refused = |says: &str| {
        let before = ["a", "b"].map(|host| lab.changes(host));
        let refusal = lab.enlist(APPLY).exits(2).says(says).says("nothing was changed");
        assert_eq!(["a", "b"].map(|host| lab.changes(host)), before);
        refusal.json()["stale"].clone()
    };
    for (drift, says) in [
        ("echo 21 >>/etc/app.conf", " 21"),
        ("sed -i 1d /etc/app.conf; sed -i 1i0 /etc/app.conf", "that a plan does not show"),
        ("printf other >/etc/same", "-other"),
        ("rm /etc/app.conf", "now: failed"),
    ] {
        lab.on("b", drift);
        let stale = is_refused(says);
        assert_eq!(stale["tasks"].as_array().unwrap().len(), 1, "{stale}");
        assert_eq!(stale["tasks"][0]["hosts"], json!(["b"]));
        lab.on("b", restore);
    }
    lab.write("site.yml", play(&tasks.replace("added", "sneaked")));
    is_refused("+  - {name: edit, lineinfile: {path: /etc/app.conf, line: sneaked}}");
    lab.write("site.yml", play(tasks));

    lab.write(
        "hold.yml",
        play("  - shell: touch /run/held; until [ -e /run/go ]; do sleep 0.1; done\n"),
    );
    let holder = lab.start("apply hold.yml --yes -l b");
    lab.wait_for("b", "test -e /run/held");
    is_refused("another run of enlist has locked this host");
    lab.on("b", "touch /run/go");
    Ran::after(holder).succeeds();

    lab.control("stop", &["b"]);
    lab.enlist(APPLY).exits(2).says("now: unreachable");
    lab.control("reboot", &["b"]);
    lab.enlist(APPLY).succeeds().counts("a", "changed=2").counts("b", "changed=2");
}

/// The `enlist` commands of the manual's workflow, with a playbook in place of the scale-up.
fn workflow(lab: &Lab) -> Vec<impl Fn() -> Ran> {
    let lines = include_str!("../../docs/guides/review-plans.md").lines();
    let commands = lines.filter_map(|line| Some(line.split_once("run: enlist ")?.1));
    let step = |command: &str| {
        let connects = command.starts_with("plan") || command.starts_with("apply");
        let command = command.replacen("plan -i", "plan site.yml -i", 1);
        let script =
            format!("'{ENLIST}' {command} {}", if connects { "-F lab/ssh_config" } else { "" });
        move || {
            Ran::of(
                lab.controller("sh").args(["-c", &script]).env("GITHUB_STEP_SUMMARY", "summary"),
            )
        }
    };
    commands.map(step).collect()
}

#[test]
fn the_manuals_workflow_comments_a_plan_and_applies_it_or_says_why_not() {
    let lab = Lab::light(&["a"]);
    lab.write("enlist.toml", "");
    let task = "  - copy: {content: new, dest: /etc/app.conf}\n";
    let [fetch, plan, page, apply] = &workflow(&lab)[..] else {
        panic!("the workflow has changed")
    };
    fetch().succeeds();
    lab.write("site.yml", play(&task.replace("dest", "dset")));
    plan().exits(2);
    assert!(lab.read("plan.md").contains("did you mean `dest`?"));

    lab.write("site.yml", play(task));
    plan().succeeds();
    page().succeeds();
    assert!(lab.read("plan.md").contains("+new") && lab.read("plan.html").contains("+new"));

    lab.on("a", r"printf '<b>```\033[2J\302\233' >/etc/app.conf");
    apply().exits(2).never_says("\x1b").never_says("\u{9b}");
    let summary = lab.read("summary");
    assert!(summary.starts_with("## The saved plan is out of date"), "{summary}");
    assert!(summary.contains("````diff\n") && summary.contains(r"-<b>```\u{1b}[2J"), "{summary}");
    let refusal = |format| lab.enlist(&format!("apply --plan scaleup.plan -C --format {format}"));
    assert!(refusal("html").exits(2).stdout.contains(r"-&lt;b&gt;```\u{1b}[2J"));
    assert_fits_the_schema(&refusal("json").exits(2).says(r"\u009b").never_says("\u{9b}"));

    lab.on("a", "rm /etc/app.conf");
    apply().succeeds();
    assert!(lab.read("summary").contains("Critical path"));
    assert_eq!(lab.on("a", "cat /etc/app.conf"), "new");
}

#[test]
fn a_plan_is_stale_if_another_user_would_act_but_not_for_another_folder() {
    let lab = Lab::light(&["a"]);
    let tasks = r#"  - {command: id, become: true, become_user: "{{ lookup('env', 'WHO') or 'root' }}"}
  - fetch: {src: /etc/passwd, dest: fetched, flat: true}
"#;
    lab.write("site.yml", play(tasks));
    lab.enlist(SAVE).succeeds();
    Ran::of(lab.enlist_command(APPLY).env("WHO", "nobody")).exits(2).says("the user to become");
    lab.bare("elsewhere", "apply --plan ../site.plan --yes").succeeds();
    assert!(lab.read("fetched").starts_with("root:"));
}

#[test]
fn an_action_that_the_plan_lacked_is_refused_and_a_package_keeps_its_version() {
    let lab = Lab::light(&["a"]);
    lab.on("a", "apt-get -q update");
    lab.write(
        "site.yml",
        play(
            "  - {name: tree, package: {name: tree}}
  - shell: echo surprise >/etc/surprise
  - {name: tidy, file: {path: /etc/surprise, state: absent}}\n",
        ),
    );
    let version = lab.on("a", "apt-cache policy tree | sed -n 's/.*Candidate: //p'");
    let before = lab.changes("a");
    let plan = lab.enlist(SAVE).succeeds();
    assert_eq!(lab.changes("a"), before);
    assert_eq!(plan.task("tree", "a")["items"][0]["summary"], format!("install tree={version}"));

    let offer = |from: &str, to: &str| {
        lab.on("a", &format!("sed -i '/^Package: tree$/,/^$/s/^Version: {from}/Version: {to}/' /var/lib/apt/lists/*Packages"))
    };
    offer("", "9:");
    lab.enlist(APPLY).exits(2).says(&format!("install tree=9:{version}"));
    offer("9:", "");
    let applied = lab
        .enlist(APPLY)
        .exits(1)
        .says("the saved plan does not have this, so it was not done: remove /etc/surprise");
    assert_eq!(applied.task("tidy", "a")["status"], "failed");
    assert_eq!(
        lab.on("a", "cat /etc/surprise; dpkg-query -W -f '${Version}' tree"),
        format!("surprise\n{version}")
    );
}

#[test]
fn a_killed_run_leaves_a_log_of_what_had_ended() {
    let lab = Lab::light(&["a"]);
    lab.write("site.yml", play("  - {name: first, copy: {content: x, dest: /etc/x}}\n  - shell: touch /run/began; sleep 60\n"));
    let mut run = lab.start("apply site.yml --yes");
    lab.wait_for("a", "test -e /run/began");
    run.kill().unwrap();
    run.wait().unwrap();
    let log = lab.offline("show --format json").succeeds().says("this log is incomplete");
    assert_eq!(log.tasks_with("changed", "a"), ["1. first"]);
    lab.write("taken.log", "earlier");
    lab.enlist("apply site.yml --yes --log taken.log").exits(2).says("cannot create the log");
    assert_eq!(lab.read("taken.log"), "earlier");
}

#[test]
fn a_plan_of_version_1_still_applies_and_still_goes_stale() {
    let lab = Lab::light(&["a"]);
    lab.write("site.plan", include_str!("../formats/plan-1-applicable.json"));
    lab.write("inventory.toml", "[nodes.hosts.a]\n");
    let apply = || lab.bare("", &format!("{APPLY} -F lab/ssh_config"));
    lab.on("a", "seq 10 >/etc/app.conf; touch /etc/old");
    apply().exits(2).says("is out of date");
    lab.on("a", "seq 9 >/etc/app.conf");
    apply().succeeds();
    let left = "cd /etc; [ ! -e old ]; tail -n 2 app.conf; cat greeting made";
    assert_eq!(lab.on("a", left), "9\nadded\nhello a\nmade");
}

mod offline {
    use super::*;

    const PLAN: &str = include_str!("../formats/plan-1.json");
    const PLAN_2: &str = include_str!("../formats/plan-2.json");
    const LOG: &str = include_str!("../formats/log-1.jsonl");

    /// Every field of the stored report comes out again.
    fn assert_holds(shown: &Value, stored: &Value) {
        match stored {
            Value::Object(fields) => {
                fields.iter().for_each(|(name, it)| assert_holds(&shown[name], it))
            }
            Value::Array(items) => {
                items.iter().enumerate().for_each(|(at, it)| assert_holds(&shown[at], it))
            }
            _ => assert_eq!(shown, stored),
        }
    }

    #[test]
    fn every_format_opens_whole() {
        let project = Project::new();
        for sample in [PLAN, PLAN_2, LOG] {
            project.write("sample", sample);
            let stored: Value = serde_json::from_str(sample.lines().last().unwrap()).unwrap();
            assert_holds(
                &project.offline("show sample --format json").succeeds().json(),
                &stored["report"],
            );
            project.offline("show sample").succeeds().says("+hello a");
            project.offline("show sample --format html").succeeds().says("<svg");
        }
    }

    #[test]
    fn a_damaged_or_newer_file_is_a_clear_error() {
        let project = Project::new();
        for (content, says) in [
            (&PLAN[..PLAN.len() / 2], "is truncated"),
            (&PLAN[..PLAN.len() - 2], "is truncated"),
            (&PLAN[..9], "is truncated"),
            (
                &PLAN.replacen(r#""version":1"#, r#""version":99,"report":[]"#, 1),
                "has format version 99",
            ),
            (&PLAN.replace(r#""tasks":["#, r#""tasks":[7,"#), "is damaged"),
            ("", "not a saved plan or the log of a run"),
            ("- hosts: all", "not a saved plan or the log of a run"),
        ] {
            project.write("plan", content);
            project.offline("show plan").exits(2).says(says);
            project.offline("apply --plan plan --yes").exits(2).says(says);
        }
        project.write("log", LOG);
        project.offline("apply --plan log --yes").exits(2).says("is the log of a run");
        project
            .offline("plan -i a, --out log")
            .exits(2)
            .says("already exists and is not a saved plan");
        assert_eq!(project.read("log"), LOG);
    }
}
