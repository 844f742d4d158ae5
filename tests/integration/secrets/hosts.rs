//! What leaves a host in a diff, and who can read the files that enlist writes there.

use crate::support::{Lab, play};

const EDITS: &str = r#"  - lineinfile: {path: /srv/odd.conf, line: added line}
  - lineinfile: {path: /srv/.netrc, regexp: ^sesame-old, line: new login}
  - config_merge: {path: /srv/one-line.json, settings: {debug: true}}
  - copy: {content: "replacement\n", dest: /srv/replaced}
  - lineinfile: {path: /srv/closed/inner/file, line: enclosed line}
  - {slurp: {src: /srv/closed/inner/file}, register: read}
  - debug: {msg: "{{ read.content | b64decode }}"}
  - lineinfile: {path: /etc/iptables/rules.v4, line: -A INPUT -j DROP}
  - lineinfile: {path: /srv/patterns, line: PasswordAuthentication no}
"#;

#[test]
fn only_the_terminal_gets_the_lines_around_an_edit() {
    let lab = Lab::light(&["a"]);
    lab.put("a", "/srv/odd.conf", "sesame-context\nsesame-without-ending");
    lab.put("a", "/srv/.netrc", "sesame-neighbour\nsesame-old\n");
    lab.put("a", "/srv/one-line.json", r#"{"a": "sesame-json"}"#);
    lab.put("a", "/srv/replaced", "sesame-first\nsesame-second\n");
    lab.put("a", "/srv/closed/inner/file", "nowhere-enclosed\n");
    lab.put("a", "/etc/iptables/rules.v4", "-A INPUT -i lo -j ACCEPT\n");
    lab.put(
        "a",
        "/srv/patterns",
        "AWS_SECRET_ACCESS_KEY=nowhere\nsecret: nowhere\npassword   = nowhere --password nowhere\n",
    );
    lab.on("a", "chmod 700 /srv/closed");
    lab.write("site.yml", play(EDITS));

    let plan = lab.enlist("plan site.yml --out site.plan").succeeds();
    plan.says(" sesame-context")
        .says("-sesame-first")
        .says("secret: (secret)")
        .never_says("nowhere");
    let mut shared = vec![lab.read("site.plan")];
    for format in ["json", "markdown", "html"] {
        shared.push(lab.enlist(&format!("plan site.yml -vvv --format {format}")).stdout);
    }
    lab.on("a", "cp /srv/odd.conf /tmp; sed -i 1isesame-drift /srv/odd.conf");
    for format in ["json", "markdown", "html"] {
        let stale = lab.enlist(&format!("apply --plan site.plan --yes --format {format}")).exits(2);
        assert!(
            stale.stdout.contains("+added line") && !stale.stdout.contains("sesame"),
            "{stale}"
        );
    }
    lab.on("a", "cp /tmp/odd.conf /srv");
    let apply = lab.enlist("apply --plan site.plan --yes --log run.log --format markdown");
    shared.extend([
        apply.succeeds().stdout,
        lab.read("run.log"),
        lab.offline("show run.log").stdout,
    ]);
    for text in &shared {
        assert!(!text.contains("sesame-c") && !text.contains("nowhere"), "{text}");
        // The playbook, which the saved plan carries, names the line that it replaces.
        assert!(!text.replace("^sesame-old", "").contains("sesame"), "{text}");
        for kept in ["+added line", "+new login", "+PasswordAuthentication no", "-i lo -j ACCEPT"] {
            assert!(text.contains(kept), "no {kept} in {text}");
        }
    }
}

const WRITES: &str = r#"  - copy: {src: private, dest: /srv/copy}
  - copy: {src: private, dest: /srv/existing}
  - copy: {src: private, dest: /srv/given, mode: "0644"}
  - copy: {src: public, dest: /srv/public}
  - template: {src: private, dest: /srv/template}
  - copy: {src: /etc/private, dest: /srv/remote, remote_src: true}
  - copy: {src: /etc/closed/file, dest: /srv/remote-enclosed, remote_src: true}
  - copy: {src: /etc/closed/, dest: /srv, remote_src: true}
  - copy: {content: "{{ db_password }}", dest: /srv/named}
  - copy: {content: "{{ db_password }}", dest: /srv/grouped, group: ops}
  - copy: {content: "{{ db | to_json }}", dest: /srv/nested}
  - copy: {content: "{{ db.name }}", dest: /srv/beside}
  - {copy: {content: plain, dest: /srv/condition}, when: db_password != ''}
  - {copy: {content: "{{ item }}", dest: /srv/item}, loop: ["{{ db_password }}"]}
  - {copy: {content: quiet, dest: /srv/no-log}, no_log: true}
  - copy: {content: "https://a.test/?token=sesame", dest: /srv/url}
  - copy: {content: "token = next()", dest: /srv/code.js}
  - ini_file: {path: /srv/ini, section: a, option: b, value: "{{ db_password }}"}
  - lineinfile: {path: /srv/unrelated, line: port=1}
  - lineinfile: {path: /etc/hosts, line: "127.0.0.9 {{ db_password }}"}
  - copy: {content: new, dest: /etc/private, backup: true}
  - fetch: {src: /etc/closed/file, dest: fetched, flat: true}
  - mount: {path: /mnt, src: //a.test/share, fstype: cifs, opts: "user=me,password=sesame", state: present}
  - shell: "tr '\\0' ' ' </proc/$$/cmdline >/tmp/argv; : {{ db | to_json | quote }}"
"#;

#[test]
fn a_copy_of_a_private_file_and_a_file_with_a_secret_are_private() {
    let lab = Lab::light(&["a"]);
    lab.write(
        "inventory.toml",
        "[all.hosts.a]\ndb_password = 'sesame-1'\ndb = { name = 'shop', password = 'sesame-2' }",
    );
    lab.write("private", "text");
    lab.write("public", "text");
    assert!(lab.command("chmod").args(["600", "private"]).status().unwrap().success());
    lab.on(
        "a",
        "cd /etc; mkdir -m 700 closed; echo a >closed/file; echo b >private; chmod 600 private
        cd /srv; echo old >existing; echo password=old >unrelated; : >>/etc/hosts",
    );
    lab.apply(&play(WRITES)).succeeds().says("/etc/hosts gets private content");
    let with_mode = |mode| lab.on("a", &format!("cd /srv; echo $(find * -perm {mode} | sort)"));
    assert_eq!(with_mode("644"), "beside code.js condition given public unrelated");
    assert_eq!(with_mode("640"), "grouped");
    assert_eq!(
        with_mode("600"),
        "copy existing file ini item named nested no-log remote remote-enclosed template url"
    );
    assert_eq!(lab.on("a", "stat -c %a /etc/hosts /etc/private.*~ /etc/fstab"), "644\n600\n600");
    let fetched = lab.path("fetched").metadata().unwrap();
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&fetched) & 0o777, 0o600);
    assert_eq!(lab.on("a", "grep -c sesame /tmp/argv || :"), "0");
    // Only the command runs again, and the copy whose source the playbook has changed.
    lab.apply(&play(WRITES)).succeeds().counts("a", "changed=2");

    // The lab has no SMB server, so the real `mount` calls a helper that notes what it was given.
    lab.put("a", "/sbin/mount.cifs", "#!/bin/sh\necho \"$* and $PASSWD\" >/tmp/mounted\n");
    lab.on("a", "chmod 755 /sbin/mount.cifs");
    let share =
        "path: /mnt, src: //a.test/share, fstype: cifs, opts: 'username=me,password=sesame'";
    lab.apply(&play(&format!("  - mount: {{{share}, state: mounted}}\n"))).succeeds();
    assert!(lab.on("a", "cat /tmp/mounted").ends_with("username=me and sesame"));
    assert_eq!(lab.on("a", "grep -c sesame /var/lib/enlist/journal || :"), "0");
}

#[test]
fn apt_and_dnf_work_with_private_repo_files() {
    let lab = Lab::of("light", &["--dnf", "deb", "rpm", "old"]);
    lab.on(
        "old",
        "cd /etc/apt/sources.list.d; mv ../sources.list private.list; chmod 600 private.list
        echo '# nothing' >public.list",
    );
    lab.on("deb", ": >/etc/apt/sources.list");
    lab.on(
        "rpm",
        "rm /etc/yum.repos.d/lab.repo /etc/os-release
        printf 'ID=centos\\nID_LIKE=\"rhel fedora\"\\nVERSION_ID=7\\n' >/etc/os-release",
    );
    lab.write(
        "inventory.toml",
        r#"
        [nodes.hosts.old]
        [new_nodes.hosts.deb]
        repo_files = ["private.list", "public.list"]
        required_packages = ["tree"]
        [new_nodes.hosts.rpm]
        yum_repos = [{ name = "lab", baseurl = "http://me:sesame@198.18.0.1/rpm/", gpgcheck = false }]
        required_packages = ["lab-hello"]
        "#,
    );
    let site = "- {hosts: new_nodes, tasks: [use: base-packages]}";
    lab.apply(site).succeeds().never_says("sesame");
    assert_eq!(
        lab.on("rpm", "stat -c %a /etc/yum.repos.d/lab.repo; rpm -q --qf %{NAME} lab-hello"),
        "600\nlab-hello"
    );

    let with_token = "apt_repos = [{ name = 'token', repo = 'deb [trusted=yes] http://me:sesame@198.18.0.1/kubernetes/v1.34/deb/ /' }]";
    let inventory =
        lab.read("inventory.toml").replace("repo_files =", &format!("{with_token}\nrepo_files ="));
    lab.write("inventory.toml", inventory);
    lab.apply(site).succeeds().never_says("sesame");
    assert_eq!(
        lab.on("deb", "cd /etc/apt/sources.list.d; echo $(stat -c '%n %a' *) $(command -v tree)"),
        "private.list 600 public.list 644 token.list 600 /usr/bin/tree"
    );

    // apt's own downloader would get the token as an argument.
    lab.on("deb", "rm /etc/apt/sources.list.d/token.list; apt-get install -y curl; rm /usr/lib/apt/apt-helper");
    let key = "{url: 'http://198.18.0.1/kubernetes/v1.34/deb/Release.key?token=sesame', path: /srv/k.asc}";
    lab.apply(&format!("- {{hosts: deb, tasks: [apt_keyring: {key}]}}"))
        .succeeds()
        .never_says("sesame");
    lab.on("deb", "grep -q 'PGP PUBLIC KEY' /srv/k.asc");
}
