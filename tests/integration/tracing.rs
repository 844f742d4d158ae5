//! The log of `-vvv`: what was sent to which host, how long it took, and no secret.

use fancy_regex::Regex;

use crate::support::{Lab, Ran, play};

/// Returns the lines of the log, without their times.
fn log(ran: &Ran) -> String {
    let lines = ran.stderr.lines().filter(|line| line.starts_with('['));
    lines.filter_map(|line| Some(format!("{}\n", line.split_once("] ")?.1))).collect()
}

#[test]
fn three_flags_show_what_each_host_was_sent_and_how_long_it_took() {
    let lab = Lab::light(&["a", "b"]);
    let tasks = r#"
  - {name: Write, copy: {dest: /etc/greeting, content: hello}}
  - {name: Greet, command: "echo {{ inventory_hostname }} \e[2J"}
"#;
    lab.write("site.yml", play(tasks));
    assert_eq!(log(&lab.enlist("plan site.yml -vv").succeeds()), "");

    let ran = lab.enlist("apply site.yml --yes -vvv --format json").succeeds();
    let log = log(&ran);
    for host in ["a", "b"] {
        for expected in [
            r"HOST logged in after [\d.]+.?s\n",
            r"HOST > \[Write\] read\n(HOST \|.*\n)*HOST \|   the attributes of /etc/greeting\n",
            r"HOST > take the lock\n",
            r"HOST > \[Write\] run write /etc/greeting\n",
            r"HOST > \[Greet\] run echo HOST '\\u\{1b\}\[2J'\n",
            r"HOST < status 0 after [\d.]+.?s \(\d+ bytes of script, \d+ bytes of output\)\n",
        ] {
            let expected = Regex::new(&format!("(?m)^{}", expected.replace("HOST", host))).unwrap();
            assert!(expected.is_match(&*log).unwrap(), "{expected} is not in:\n{log}");
        }
    }
    assert!(!ran.stderr.contains('\x1b'));
    assert_eq!(ran.task("Greet", "a")["status"], "changed");
}

#[test]
fn the_log_has_no_secret_no_content_and_no_output() {
    let lab = Lab::light(&["a"]);
    lab.on("a", "echo asker:SECRET-sudo | chpasswd");
    lab.on("a", "echo SECRET-on-the-host >/etc/private && chmod 600 /etc/private");
    lab.write(
        "inventory.toml",
        "[lab.hosts.a]
         ansible_user = 'asker'
         ansible_become = true
         ansible_become_password = 'SECRET-sudo'
         db_password = \"it's SECRET-variable\"",
    );
    lab.write("large", "SECRET-streamed\n".repeat(100_000));
    let tasks = r#"
  - {name: First, stat: {path: /etc/hosts}}
  - {name: Quiet read, stat: {path: /etc/SECRET-path}, no_log: true}
  - {name: Quiet, command: echo SECRET-argument, no_log: true, register: quiet}
  - {name: Derived, shell: "echo {{ quiet.stdout | reverse }} {{ db_password | reverse | quote }}"}
  - {name: Variable, file: {path: "/tmp/{{ db_password }}", state: touch}}
  - {name: Content, copy: {dest: /etc/small, content: SECRET-content}}
  - {name: Stream, copy: {dest: /etc/large, src: large}}
  - {name: Edit, lineinfile: {path: /etc/private, line: SECRET-line}}
  - {name: Input, command: {cmd: cat - /etc/private, stdin: SECRET-stdin}, environment: {A: SECRET-env}}
  - {name: Hash, user: {name: svc, password: $6$SECRET-hash}}
  - {name: Address, command: "echo https://me:SECRET-url@mirror.test"}
"#;
    lab.write("site.yml", play(tasks));
    for command in ["plan site.yml -vvv", "apply site.yml --yes -vvv"] {
        let log = log(&lab.enlist(command).succeeds());
        assert!(log.contains("a > [First] read ahead (hidden"), "{log}");
        assert!(!log.contains("SECRET") && !log.contains("TERCES"), "{log}");
        if command.starts_with("apply") {
            for shown in [
                "[Quiet] run (hidden",
                "[Derived] run (hidden",
                "[Stream] run write /etc/large",
                "[Input] run cat - /etc/private",
                "[Address] run echo https://(secret)@mirror.test",
            ] {
                assert!(log.contains(shown), "{shown} is not in:\n{log}");
            }
        }
    }
}
