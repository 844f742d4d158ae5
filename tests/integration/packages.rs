//! Packages, repositories and keys, with the real apt, dnf and rpm.

use crate::support::{Lab, play};

/// Plans without a trace, applies, and finds nothing left to do.
#[track_caller]
fn converges(lab: &Lab, playbook: &str, changed: usize) {
    let (before, counts) = (lab.changes("h"), format!("changed={changed} failed=0"));
    lab.plan(playbook).succeeds().counts("h", &counts).counts("h", "unknown=0");
    assert_eq!(lab.changes("h"), before);
    lab.apply(playbook).succeeds().counts("h", &counts);
    let after = lab.changes("h");
    lab.plan(playbook).succeeds().counts("h", "changed=0 unknown=0");
    assert_eq!(lab.changes("h"), after);
}

/// Builds `/tmp/NAME-VERSION.deb`, whose `postinst` runs `script`.
fn build_deb(lab: &Lab, name: &str, version: &str, script: &str) {
    lab.on(
        "h",
        &format!(
            "cd $(mktemp -d); chmod 755 .; mkdir DEBIAN etc; echo {version} >etc/{name}.conf
        echo /etc/{name}.conf >DEBIAN/conffiles
        printf '#!/bin/sh\\n%s\\n' '{script}' >DEBIAN/postinst; chmod 755 DEBIAN/postinst
        printf '%s\\n' 'Package: {name}' 'Version: {version}' 'Architecture: all' \
            'Maintainer: Lab <lab@example.test>' 'Description: A test' >DEBIAN/control
        dpkg-deb --build . /tmp/{name}-{version}.deb"
        ),
    );
}

#[test]
fn apt_installs_holds_and_removes_with_a_plan_that_writes_nothing() {
    let lab = Lab::light(&["h"]);
    build_deb(&lab, "local", "1", "");
    build_deb(&lab, "local", "2", "");
    let site = play(
        "  - package: {name: [tree, awk], update_cache: true}
  - apt_keyring: {url: 'http://198.18.0.1/kubernetes/v1.34/deb/Release.key', path: /etc/apt/keyrings/k.asc}
  - apt_repository: {repo: 'deb [signed-by=/etc/apt/keyrings/k.asc] http://198.18.0.1/kubernetes/v1.34/deb/ /'}
  - apt: {name: 'kubectl=1.34.*', hold: true}
  - apt: {deb: /tmp/local-1.deb}",
    );
    converges(&lab, &site, 5);
    assert_eq!(lab.on("h", "apt-mark showhold"), "kubectl");

    lab.on("h", "echo mine >/etc/local.conf");
    let site = play(
        "  - apt: {deb: /tmp/local-2.deb}
  - apt: {name: kubectl, state: absent, purge: true, hold: false}
  - apt_repository: {repo: 'deb [signed-by=/etc/apt/keyrings/k.asc] http://198.18.0.1/kubernetes/v1.34/deb/ /', state: absent}",
    );
    converges(&lab, &site, 3);
    assert_eq!(lab.on("h", "cat /etc/local.conf; ls /etc/apt/sources.list.d"), "mine");

    build_deb(&lab, "hello", "0.1", "");
    lab.on("h", "dpkg -i /tmp/hello-0.1.deb; apt-get update");
    converges(&lab, &play("  - apt: {name: [hello, tree], state: latest}"), 1);
    lab.on("h", "dpkg -i /tmp/hello-0.1.deb; rm /var/lib/apt/lists/*Packages*");
    let latest = play("  - apt: {name: hello, state: latest, update_cache: true}");
    lab.plan(&latest).succeeds().says("if fresh lists have a newer version");
    lab.apply(&latest).succeeds().counts("h", "changed=1");
    lab.apply(&latest).succeeds().counts("h", "changed=0");

    lab.apply(&play("  - apt: {name: [socat, made-up]}"))
        .exits(1)
        .says("Unable to locate package made-up");
    let page =
        "  - apt_keyring: {url: 'http://198.18.0.1/debian/Release', path: /etc/apt/keyrings/x.asc}";
    lab.apply(&play(page)).exits(1).says("no OpenPGP key");
    assert_eq!(lab.on("h", "ls -A /etc/apt/keyrings"), "k.asc");

    let moved = play(
        "  - apt_keyring: {url: 'http://198.18.0.1/kubernetes/v1.34/deb/Release.key?2', path: /etc/apt/keyrings/k.asc}",
    );
    converges(&lab, &moved, 1);
    // A key that the site has put there since is not replaced.
    lab.on("h", "echo >>/etc/apt/keyrings/k.asc");
    lab.apply(&moved.replace("?2", "?3")).succeeds().counts("h", "changed=0");
}

#[test]
fn a_held_lock_is_waited_for_and_a_killed_dpkg_is_finished() {
    let lab = Lab::light(&["h"]);
    build_deb(&lab, "slow", "1", "[ -e /tmp/pid ] || { echo $PPID $$ >/tmp/pid; exec sleep 600; }");
    lab.on("h", "setsid dpkg -i /tmp/slow-1.deb >/dev/null 2>&1 &");
    lab.wait_for("h", "[ -s /tmp/pid ]");
    let holder = format!("dpkg (process {})", lab.on("h", "cut -d' ' -f1 /tmp/pid"));
    lab.apply(&play("  - apt: {name: tree, lock_timeout: 1}")).exits(1).says(&holder);

    lab.write("site.yml", play("  - apt: {name: tree}"));
    let mut command = lab.enlist_command("apply site.yml --yes");
    command.stdout(std::process::Stdio::null());
    let mut run =
        command.stderr(std::fs::File::create(lab.path("progress")).unwrap()).spawn().unwrap();
    while !std::fs::read_to_string(lab.path("progress")).unwrap().contains(&holder) {
        assert!(run.try_wait().unwrap().is_none(), "it did not wait for the lock");
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    lab.on("h", "kill -9 $(cat /tmp/pid)");
    assert!(run.wait().unwrap().success());
    assert_eq!(
        lab.on("h", "dpkg --audit; dpkg-query -W -f '${db:Status-Abbrev}' slow tree"),
        "ii ii"
    );

    // The state that dpkg leaves when it is killed while it unpacks.
    lab.on("h", "sed -i '/^Package: tree$/{n;s/ok installed/reinstreq half-installed/}' /var/lib/dpkg/status
        rm /usr/bin/tree");
    lab.apply(&play("  - apt: {name: hello}")).succeeds().says("finish an interrupted dpkg run");
    assert_eq!(lab.on("h", "dpkg --audit; command -v tree"), "/usr/bin/tree");
}

#[test]
fn dnf_installs_holds_and_goes_back_with_a_plan_that_writes_nothing() {
    let lab = Lab::of("light", &["--dnf", "h"]);
    lab.on(
        "h",
        "cd /tmp; busybox wget -q http://198.18.0.1/rpm/noarch/lab-tool-1.0-1.noarch.rpm \
        http://198.18.0.1/kubernetes/v1.34/deb/Release.key",
    );
    let site = play(
        "  - yum_repository: {name: second, description: Second, baseurl: 'http://198.18.0.1/rpm/', gpgcheck: no, enabled: no}
  - dnf: {name: [lab-hello, lab-virtual], disablerepo: '*', enablerepo: second}
  - yum: {name: /tmp/lab-tool-1.0-1.noarch.rpm}
  - rpm_key: {key: /tmp/Release.key}",
    );
    converges(&lab, &site, 4);

    lab.apply(&play("  - dnf: {name: lab-hello-1.0}")).exits(1).says("allow_downgrade");
    let site = play(
        "  - dnf: {name: lab-hello-1.0, allow_downgrade: true, hold: true}
  - dnf: {name: lab-tool, state: absent}
  - rpm_key: {key: /tmp/Release.key, state: absent}",
    );
    converges(&lab, &site, 3);
    assert_eq!(lab.on("h", "dnf -y upgrade >/dev/null; lab-hello"), "lab-hello 1.0");
    let latest = play("  - dnf: {name: lab-hello, state: latest, hold: false}");
    lab.apply(&latest).succeeds().counts("h", "changed=1");
    lab.apply(&latest).succeeds().counts("h", "changed=0");
    assert_eq!(lab.on("h", "lab-hello"), "lab-hello 2.0");

    let two = play("  - yum: {name: [lab-tool, made-up]}");
    lab.apply(&two).exits(1).says("No match for argument: made-up");
    // As yum 3 does, this skips the names that it does not know, and succeeds.
    lab.on(
        "h",
        "printf '#!/bin/sh\\nexec /usr/bin/dnf --setopt=strict=0 \"$@\"\\n' >/usr/local/bin/dnf
        chmod +x /usr/local/bin/dnf",
    );
    lab.apply(&two).exits(1).says("reported success, but did not install made-up");
}

#[test]
fn a_red_hat_node_gets_its_repos_from_a_node_that_is_only_read() {
    let lab = Lab::of("light", &["--dnf", "h", "old"]);
    lab.on("old", "mv /etc/yum.repos.d/lab.repo /etc/yum.repos.d/all.repo");
    lab.on("h", "cd /etc/yum.repos.d; mv lab.repo CentOS-Base.repo
        rm /etc/os-release; printf 'ID=centos\\nID_LIKE=\"rhel fedora\"\\nVERSION_ID=7\\n' >/etc/os-release");
    let rpm =
        "busybox wget -qO- http://198.18.0.1/rpm/noarch/lab-tool-1.0-1.noarch.rpm | base64 -w0";
    let rpm = base64::Engine::decode(&base64::prelude::BASE64_STANDARD, lab.on("old", rpm));
    lab.write("tool.rpm", rpm.unwrap());
    lab.write(
        "inventory.toml",
        r#"
        [nodes.hosts.old]
        [new_nodes.hosts.h]
        stock_repo_patterns = ["*.repo"]
        repo_files = ["all.repo"]
        yum_repos = [{ name = "extra", baseurl = "http://198.18.0.1/rpm/", enabled = false }]
        required_packages = ["lab-virtual"]
        base_packages = ["lab-hello"]
        local_packages = ["tool.rpm", "other.deb"]
    "#,
    );
    let untouched = lab.changes("old");
    converges(&lab, "- {hosts: new_nodes, tasks: [use: base-packages]}", 7);
    assert_eq!(lab.changes("old"), untouched);
    assert_eq!(
        lab.on("h", "cd /etc/yum.repos.d; echo *.repo bak/* $(lab-tool)"),
        "all.repo extra.repo bak/CentOS-Base.repo lab-tool 1.0"
    );
}
