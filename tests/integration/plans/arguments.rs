//! Each argument and keyword that alters what is sent changes the default text plan.

use std::collections::HashMap;

use super::play;
use crate::support::Lab;

const SUM: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

/// A task in which `%` stands for a part, and the values of that part, with `|` between them.
const TASKS: &[(&str, &str)] = &[
    (
        "command: { cmd: ls /tmp, % }",
        "|chdir: /tmp|stdin: a|stdin: b|stdin: b, stdin_add_newline: false|max_output: 9",
    ),
    ("shell: { cmd: id, % }", "|executable: /bin/bash"),
    (
        "{ command: id, % }",
        "|environment: { A: a }|environment: { A: b }|become: true, become_user: ops|timeout: 5\
         |retries: 2|retries: 2, delay: 1|failed_when: false|ignore_errors: true",
    ),
    ("{ copy: { dest: /srv/quiet, content: % }, changed_when: false }", "a|b"),
    (
        "copy: { dest: /srv/a, content: a, % }",
        "|validate: 'true %s'|validate: 'false %s'|backup: true",
    ),
    ("copy: { dest: /srv/b, src: % }", "one/binary|two/binary"),
    ("unarchive: { dest: /srv, src: a.tar, % }", "|extra_opts: [--no-same-owner]"),
    (
        "get_url: { dest: /srv/c, url: 'http://a.test/c%' }",
        "|?v=1|?v=2|', checksum: 'sha256:SUM|', validate_certs: 'no|', timeout: '5|', url_username: 'me",
    ),
    ("get_url: { dest: /srv/d, url: 'http://a.test/', headers: { Accept: % } }", "a/b|a/c"),
    (
        "apt_keyring: { path: /srv/k.asc, % }",
        "url: 'http://a.test/'|url: 'http://b.test/'|url: 'http://b.test/', sha256: SUM",
    ),
    ("apt_repository: { filename: a, mode: '0600', repo: 'deb http://% ./' }", "a.test/|b.test/"),
    (
        "yum_repository: { name: a, description: a, mode: '0600', baseurl: 'http://%' }",
        "a.test/|b.test/",
    ),
    (
        "apt: { name: tree, % }",
        "|install_recommends: false|default_release: sid|allow_downgrade: true|update_cache: true|lock_timeout: 5",
    ),
    ("user: { name: new, % }", "|shell: /bin/dash|groups: [adm]|system: true|create_home: false"),
    ("user: { name: guest, state: absent, % }", "|remove: true|force: true"),
    ("group: { name: crew, % }", "|gid: 4001|gid: 4001, non_unique: true|system: true"),
    ("modprobe: { name: other, % }", "|params: a=1"),
    (
        "mount: { path: /mnt, src: none, fstype: tmpfs, state: %}",
        "present|mounted|mounted, opts: ro",
    ),
    ("iptables: { chain: INPUT, jump: ACCEPT, % }", "|wait: 5"),
    ("wait_for: { path: /never, % }", "|timeout: 5|delay: 1|sleep: 2"),
    ("command: 'echo {{ r.% }}'", "rc|stdout"),
    ("{ command: 'echo {{ r.rc }} {{ flavour }}', vars: { flavour: % } }", "a|b"),
    ("{ command: id, when: r.rc == % }", "0|1"),
    ("{ command: 'echo {{ item }}', loop: '{{ r.% }}' }", "stdout_lines|stderr_lines"),
    ("{ copy: { dest: /srv/e, content: % }, when: r.rc == 0 }", "a|b"),
    ("copy: { dest: '/srv/{{ r.stdout }}', content: % }", "a|b"),
    ("lineinfile: { path: /etc/to-come.conf, line: % }", "a|b"),
];

/// Each is planned beside a task whose result is unknown.
const WITH_SECRETS: &[&str] = &[
    "command: { cmd: cat, chdir: /tmp, stdin: '{{ db_password | b64encode }}' }",
    "{ command: id, environment: { PLAIN: shown, A: '{{ db_password | reverse }}', API_TOKEN: 'hunter2-%' } }",
    "copy: { dest: /srv/a, content: \"\\x01{{ db_password }}\" }",
    "copy: { dest: /srv/b, src: private, mode: '0600' }",
    "get_url: { dest: /srv/c, url: 'http://a.test/?odd=hunter2-%', headers: { X-Odd: 'hunter2-%' }, url_username: me, url_password: 'hunter2-%' }",
    "{ lineinfile: { path: /root/logins, line: 'hunter2-%' }, when: r.rc == 0 }",
    "copy: { dest: '/srv/{{ r.stdout }}', content: 'hunter2-%', mode: '0600' }",
    "{ command: 'echo {{ r.rc }} {{ db_password | reverse }}' }",
    "{ command: { cmd: cat, stdin: 'hunter2-%' }, no_log: true }",
];

#[test]
fn each_argument_that_alters_an_action_shows_and_no_secret_does() {
    // A host for each value, so that none sees what the plan predicts of another.
    let most = TASKS.iter().map(|(_, values)| values.split('|').count()).max().unwrap();
    let hosts: Vec<String> = (0..most).map(|number| format!("n{number}")).collect();
    let lab = Lab::light(&Vec::from_iter(hosts.iter().map(String::as_str)));
    lab.write("one/binary", b"\0a");
    lab.write("two/binary", b"\0b");
    crate::support::Ran::of(lab.command("tar").args(["-cf", "a.tar", "one"])).succeeds();
    let mut playbook = String::new();
    for (at, host) in hosts.iter().enumerate() {
        playbook += &format!(
            "- hosts: {host}\n  gather_facts: false\n  tasks:\n  - {{ command: id, register: r }}\n"
        );
        for (number, (task, values)) in TASKS.iter().enumerate() {
            let Some(value) = values.split('|').nth(at) else { continue };
            let task = task.replacen('%', &value.replace("SUM", SUM), 1);
            let task = task.strip_prefix("{ ").map_or(format!("{task} }}"), str::to_owned);
            playbook += &format!("  - {{ name: case {number}, {task}\n");
        }
    }
    lab.write("site.yml", playbook);
    let plan = lab.enlist("plan site.yml").succeeds();
    let mut shown: HashMap<(usize, Vec<&str>), usize> = HashMap::new();
    for block in plan.stdout.split("\n  case ").skip(1) {
        let (number, rest) = block.split_once('\n').unwrap();
        let rows = rest.lines().take_while(|line| line.starts_with("    "));
        // A line in brackets only names an earlier task.
        let rows = rows.filter(|line| !line.trim_start().starts_with('('));
        *shown.entry((number.parse().unwrap(), rows.collect())).or_default() += 1;
    }
    for (number, (task, values)) in TASKS.iter().enumerate() {
        let different: Vec<_> = shown.keys().filter(|(it, _)| *it == number).collect();
        assert_eq!(different.len(), values.split('|').count(), "{task}: {different:#?}");
    }

    lab.on("n0", "umask 077; echo old >/root/logins");
    let with_secret = |secret: &str| {
        lab.write("private", format!("\0{secret}"));
        let tasks = WITH_SECRETS.iter().map(|task| format!("- {}\n", task.replace('%', secret)));
        lab.write(
            "site.yml",
            play(&format!("- {{ command: id, register: r }}\n{}", String::from_iter(tasks))),
        );
        let plan = lab.enlist(&format!("plan site.yml -l n0 -e db_password=hunter2-{secret}"));
        plan.succeeds().never_says("hunter2").says("chdir=/tmp").says("shown").stdout
    };
    assert_eq!(with_secret("one"), with_secret("another"));
}
