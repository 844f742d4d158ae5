//! A marker secret must reach its destination, and no output, file or process list.

mod controller;
mod hosts;
mod inventories;
mod names;

use std::sync::atomic::{AtomicBool, Ordering};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::{Digest, Sha256};

use crate::support::{Lab, Project, Ran, play};

const FORMATS: [&str; 4] = ["text", "json", "markdown", "html"];

const PLAYBOOK: &str = r#"
- hosts: all
  gather_facts: false
  become: true
  tasks:
  - {name: "from -e {{ licence }}", copy: {content: "key={{ licence }}\nport=1\n", dest: /srv/app.conf}, no_log: true}
  - {name: a neighbour, lineinfile: {path: /srv/app.conf, line: port=2, regexp: ^port}}
  - {name: literal, copy: {content: MARKER-literal, dest: /srv/literal}, no_log: true}
  - {name: by name, template: {src: token.j2, dest: /srv/token}}
  - {name: a file, copy: {src: private.txt, dest: /srv/private, mode: "0600"}}
  - {name: a key, copy: {src: key.pem, dest: /srv/key.pem}}
  - {name: a URL, lineinfile: {path: /srv/proxy, line: "proxy={{ proxy }}", create: true}}
  - {name: in a shell, shell: "sleep 0.5; echo {{ licence }} >/srv/shell; cat /srv/shell", no_log: true, register: shell}
  - {name: on stdin, command: {cmd: sleep 0.5, stdin: "{{ licence }}"}, no_log: true}
  - {name: derived, debug: {msg: "{{ shell.stdout | b64encode }} {{ shell.stdout | hash('sha256') }}"}}
  - {name: hashed, debug: {msg: "{{ api_token | hash('sha256') }} {{ api_token | upper }}"}}
  - {name: read back, command: cat /srv/app.conf /srv/literal /srv/token /srv/proxy /srv/key.pem}
  - {name: slurped, slurp: {src: /srv/app.conf}, register: slurped}
  - {debug: {var: slurped}}
  - {name: a loop, shell: "echo {{ item }} >&2; exit 1", loop: ["{{ licence }}"], no_log: true, ignore_errors: true}
"#;

/// This test's own command lines have no marker, but for the one that gives `-e`.
fn command_lines_with(marker: &str) -> impl Iterator<Item = String> {
    let lines = std::fs::read_dir("/proc").unwrap().flatten();
    let lines = lines.filter_map(|process| std::fs::read(process.path().join("cmdline")).ok());
    let lines = lines.map(|line| String::from_utf8_lossy(&line).into_owned());
    lines.filter(move |line| line.contains(marker) && !line.contains("licence="))
}

#[test]
fn a_marker_is_found_nowhere_but_at_its_destination() {
    let marker = format!("m{:016x}", fastrand::u64(..));
    let lab = Lab::light(&["a"]);
    let write = |name, text: &str| lab.write(name, text.replace("MARKER", &marker));
    write("site.yml", PLAYBOOK);
    write("token.j2", "{{ api_token }}\n");
    write("private.txt", "MARKER-private\n");
    write("key.pem", "-----BEGIN PRIVATE KEY-----\nMARKER\n-----END PRIVATE KEY-----\n");
    write(
        "inventory.toml",
        r#"[all.hosts.a]
ansible_user = "asker"
ansible_become_password = "lab-password"
api_token = "MARKER-token"
proxy = "http://me:MARKER-url@proxy.test:3128"
unused_password = "MARKER-unused"
"#,
    );
    let licence = format!("{marker}-licence");
    let given = format!("-e licence={licence}");

    let has_ended = AtomicBool::new(false);
    let mut seen = String::new();
    let listed = std::thread::scope(|threads| {
        let watcher = threads.spawn(|| {
            let mut found = Vec::new();
            while !has_ended.load(Ordering::Relaxed) {
                found.extend(command_lines_with(&marker));
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
            found
        });
        // The watcher must end even if a run does not do as it should.
        let runs = [
            format!("plan site.yml --offline -vvv --format html {given}"),
            format!("plan site.yml --out site.plan -vvv {given}"),
            "apply --plan site.plan --yes".to_owned(),
            format!("apply --plan site.plan --yes --format html {given}x"),
            format!("apply --plan site.plan --yes --log run.log -vvv --format markdown {given}"),
            format!("plan site.yml --show-private-diffs -vvv {given}-rotated"),
        ];
        let runs = runs.map(|arguments| lab.enlist(&arguments));
        has_ended.store(true, Ordering::Relaxed);
        let [offline, plan, without, other, apply, rotated] = runs;
        let runs = [
            offline.succeeds(),
            plan.succeeds()
                .says("+proxy=http://(secret)@proxy.test:3128")
                .says("-e licence")
                .says("write /srv/token"),
            without.exits(2).says("give it again"),
            other.exits(2).says("another value"),
            apply.succeeds().says("port=2"),
            rotated.succeeds(),
        ];
        seen.extend(runs.iter().map(Ran::to_string));
        watcher.join().unwrap()
    });
    assert_eq!(listed, Vec::<String>::new());

    for file in ["site.plan", "run.log"] {
        seen += &lab.read(file);
        for format in FORMATS {
            seen +=
                &lab.offline(&format!("show {file} -vvv --format {format}")).succeeds().to_string();
        }
    }
    let digests = [&licence, &format!("{marker}-token")].map(|it| hex::encode(Sha256::digest(it)));
    let in_base64 = [format!("key={marker}"), marker.clone()]
        .map(|it| BASE64_STANDARD.encode(it)[4..20].to_owned());
    let plain = [marker.clone(), marker.to_uppercase(), "lab-password".into()];
    for trace in plain.iter().chain(&digests).chain(&in_base64) {
        assert_eq!(seen.lines().find(|line| line.contains(trace)), None, "{trace}");
    }

    let holders = |found: &str| {
        let mut files: Vec<&str> = found.lines().collect();
        files.sort_unstable();
        files.join(" ")
    };
    let on_host = lab.on(
        "a",
        &format!("grep -rls {marker} /etc /home /root /run /srv /tmp /var /dev/shm || true"),
    );
    assert_eq!(
        holders(&on_host),
        "/srv/app.conf /srv/key.pem /srv/literal /srv/private /srv/proxy /srv/shell /srv/token"
    );
    let here = Ran::of(lab.command("grep").args(["-rls", "--exclude-dir=lab", &marker, "."]));
    assert_eq!(holders(&here.stdout), "./inventory.toml ./key.pem ./private.txt ./site.yml");
}

#[test]
fn the_diff_of_a_private_file_is_shown_only_on_request() {
    let lab = Lab::light(&["a"]);
    lab.on("a", "umask 077; echo before >/etc/private");
    lab.write("site.yml", play("  - copy: {content: after, dest: /etc/private}\n"));
    lab.enlist("plan site.yml -v --out site.plan")
        .says("others may not read")
        .never_says("-before");
    assert!(!lab.read("site.plan").contains("content: after"));
    lab.enlist("plan site.yml --show-private-diffs").says("-before").says("+after");
}

/// Each line is a way around the name of a variable, or around `no_log`.
const DETOURS: &str = r#"
- hosts: all
  gather_facts: false
  vars:
    read_password: "{{ lookup('file', 'word.txt') }}"
  tasks:
  - {name: "as {{ db.password | reverse }}", debug: {msg: "{{ db['password'] | hash('sha256') }}"}}
  - {debug: {msg: "{{ item.password | reverse }}"}, loop: ["{{ db }}"]}
  - {debug: {msg: "{{ feed | hash('sha256') }}"}}
  - {name: whole, debug: {msg: "{{ feed }} {{ feed | b64encode }} {{ feed | upper }} {{ db }}"}}
  - {copy: {content: "{{ read_password }}", dest: /srv/word}}
  - {copy: {src: /srv/word, dest: /srv/copied, remote_src: true}}
  - {slurp: {src: /srv/copied}, register: copied}
  - {debug: {msg: "{{ copied.content | b64decode | reverse }}"}}
  - {stat: {path: /srv/word, checksum_algorithm: sha256}, register: word}
  - {debug: {var: word.stat.checksum}}
  - {slurp: {src: /etc/private}, register: private}
  - {debug: {var: private}}
  - {slurp: {src: /etc/key.pem}, register: pem}
  - {debug: {var: pem}}
  - {command: base64 -w0 /etc/key.pem}
  - {command: cat /etc/made, register: join_token}
  - {debug: {msg: "{{ join_token.stdout | reverse }}"}}
  - {command: cat /srv/word}
"#;

#[test]
fn what_is_picked_out_of_a_value_or_read_back_from_a_host_is_a_secret_too() {
    let marker = format!("m{:016x}", fastrand::u64(..));
    let feed = format!("https://feed.test/list?access_token={marker}-feed");
    let lab = Lab::light(&["a"]);
    lab.write("site.yml", DETOURS);
    lab.write("word.txt", format!("{marker}-word"));
    lab.write(
        "inventory.toml",
        format!(
            "[all.hosts.a]\nfeed = '{feed}'\ndb = {{ user = 'robot', password = '{marker}-db' }}"
        ),
    );
    lab.on(
        "a",
        &format!(
            "cd /etc; echo {marker}-made >made; echo {marker}-private >private; chmod 600 private
            printf '%s\n' '-----BEGIN PRIVATE KEY-----' {marker} '-----END PRIVATE KEY-----' >key.pem"
        ),
    );
    let plan = lab.enlist("plan site.yml --out site.plan -vvv").succeeds().says("word.txt");
    let apply = lab.enlist("apply --plan site.plan --yes --log run.log -vvv").succeeds();
    let apply = apply.says("https://feed.test/list?access_token=(secret)").says("robot");
    assert_eq!(lab.on("a", "cat /srv/copied"), format!("{marker}-word"));

    let seen = format!("{plan}{apply}{}{}", lab.read("site.plan"), lab.read("run.log"));
    let digests = [feed, format!("{marker}-db"), format!("{marker}-word")];
    let digests = digests.map(|it| hex::encode(Sha256::digest(it)));
    let in_base64 = ["", "a", "ab"]
        .map(|before| BASE64_STANDARD.encode(format!("{before}{marker}"))[4..20].to_owned());
    let plain = [marker.clone(), marker.to_uppercase(), marker.chars().rev().collect()];
    for trace in plain.iter().chain(&digests).chain(&in_base64) {
        assert_eq!(seen.lines().find(|line| line.contains(trace)), None, "{trace}");
    }
}

#[test]
fn a_saved_plan_carries_no_secret_of_a_task_that_it_never_reached() {
    let lab = Lab::light(&["a"]);
    lab.write("inventory.toml", "[all.hosts.a]\nlicence = 'sesame-1'\n");
    lab.write("private.txt", "sesame-2");
    lab.write("fetched", "sesame-3");
    lab.write("other.yml", "- {copy: {content: sesame-4, dest: /x}, no_log: true, tags: never}");
    lab.write(
        "site.yml",
        play(
            r#"  - fetch: {src: /etc/passwd, dest: fetched, flat: true}
  - lineinfile: {path: /etc/missing, line: stops the host}
  - {copy: {content: "{{ licence }}", dest: /srv/licence}, no_log: true}
  - copy: {src: private.txt, dest: /srv/private, mode: "0600"}
  - import_tasks: other.yml
"#,
        ),
    );
    lab.enlist("plan site.yml --out site.plan").exits(1).says("/etc/missing");
    assert!(!lab.read("site.plan").contains("sesame"), "{}", lab.read("site.plan"));
}

mod offline {
    use super::*;

    #[test]
    fn a_mistake_quotes_no_secret() {
        let project = Project::new();
        let tasks = r#"  - wait_for: {port: "{{ db_password }}"}
  - {wait_for: {port: "{{ licence }}"}, no_log: true}
  - package: {name: "{{ db | string }}"}
"#;
        project.write("site.yml", play(tasks));
        let variables =
            "db_password = 'sesame 1'\nlicence = 'sesame 2'\ndb = { password = 'sesame 3' }";
        project.write("inventory.toml", format!("[all.hosts.a]\n{variables}"));
        for format in FORMATS {
            let ran =
                project.offline(&format!("plan site.yml -i inventory.toml --format {format}"));
            let ran = ran.exits(2).never_says("sesame").says("inventory.toml:3");
            assert_eq!(ran.stdout.contains("not a valid package name"), format != "text", "{ran}");
        }
        project.write("bad.toml", "[all.hosts.a]\nansible_become_password = ['sesame 4']");
        project.write("site.yml", play("  - {command: id, become: true}\n"));
        project.offline("validate site.yml -i bad.toml").exits(2).never_says("sesame");
    }
}
