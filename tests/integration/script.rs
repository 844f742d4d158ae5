//! `enlist script`, for a machine that the controller cannot reach.

use std::os::unix::fs::PermissionsExt;

use crate::support::{Lab, Ran};

const HOOK: &str = r#"description: A site's own steps.
tasks:
  - copy: { dest: "/etc/site/it's here.conf", content: "$(reboot) `x` {{ inventory_hostname }}\n" }
    notify: count
  - shell: echo once >>/srv/once
    args: { creates: /srv/once }
handlers:
  - { name: count, shell: echo handled >>/srv/handled }
"#;

fn clears_by_a_stored_journal(lab: &Lab, journal: &str, old_timeout: &str) {
    let state = r#"mkdir -p /var/lib/enlist/script/before /etc/sample; touch /etc/sample/made
echo old >/var/lib/enlist/script/before/$(printf /etc/sample.conf | sha256sum | cut -c -64)
echo new >/etc/sample.conf"#;
    lab.on("node1", state);
    lab.put("node1", "/var/lib/enlist/script/journal", journal);
    lab.try_on("node1", "sh /run/join.sh clear").succeeds().never_says("warning");
    let left = "test ! -e /etc/sample; cat /etc/sample.conf /proc/sys/net/ipv4/tcp_fin_timeout";
    assert_eq!(lab.on("node1", left), format!("old\n{old_timeout}"));
}

#[test]
fn a_host_with_no_sshd_joins_by_script_is_cleared_and_joins_again() {
    let lab = Lab::cluster(&["node1"]);
    lab.on("node1", "systemctl disable --now ssh");
    lab.cluster_inventory(
        "[new_nodes.hosts.node1]\nnode_taints = ['own=yes:PreferNoSchedule']
        node_labels = { tier = 'outside', 'node-role.kubernetes.io/far' = '' }",
    );
    let make = |more: &str| lab.enlist(&format!("script node1 --out join.sh {more}"));
    for (task, cause) in [
        ("stat: { path: /etc }", "has to read the machine"),
        ("lineinfile: { path: /etc/hosts, line: a }", "/etc/hosts"),
        ("file: { path: /srv/old, state: absent }", "only create a directory or a link"),
        ("{ command: id, ignore_errors: true }", "has no `ignore_errors`"),
        (
            "{ command: id, register: said }\n  - { command: 'echo {{ said.stdout }}' }",
            "how an earlier one ends",
        ),
    ] {
        lab.write(
            "templates/before-join/template.yml",
            format!("description: x\ntasks:\n  - {task}\n"),
        );
        make("--yes")
            .exits(2)
            .says("cannot be written as a script")
            .says(cause)
            .says("before-join/template.yml:");
    }
    lab.write("templates/before-join/template.yml", HOOK);
    make("--check").succeeds().says("create Secret kube-system/bootstrap-token-");
    lab.enlist("script node1 --out inventory.toml --yes")
        .exits(2)
        .says("is not a script that enlist wrote");
    assert_eq!((lab.join_tokens(), lab.path("join.sh").exists()), (String::new(), false));

    let made = make("--yes -v --token-ttl 1800")
        .succeeds()
        .says("kubectl label node node1 node-role.kubernetes.io/far=");
    let secret = lab.kubectl(&format!(
        "-n kube-system get {} -o jsonpath={{.data.token-secret}} | base64 -d",
        lab.join_tokens()
    ));
    made.never_says(&secret);
    Ran::of(lab.command("grep").args(["-rl", &secret, ".local"])).exits(1);
    let expiry = lab.kubectl(&format!(
        "-n kube-system get {} -o jsonpath={{.data.expiration}} | base64 -d",
        lab.join_tokens()
    ));
    let minutes = (expiry.parse::<jiff::Timestamp>().unwrap().as_second()
        - jiff::Timestamp::now().as_second())
        / 60;
    assert!((25..=30).contains(&minutes), "{expiry}");
    assert_eq!(lab.path("join.sh").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    Ran::of(lab.command("shellcheck").arg("join.sh")).succeeds();

    let script = lab.read("join.sh");
    lab.put("node1", "/run/join.sh", &script);
    lab.put(
        "node1",
        "/run/old.sh",
        script.replace(" EXPIRES=1", " EXPIRES=").replace(" EXPIRES=2", " EXPIRES="),
    );
    let run = |action: &str| lab.try_on("node1", &format!("sh /run/join.sh {action}"));
    let (blank, packages) =
        (lab.changes("node1"), || lab.on("node1", "dpkg -l | awk '/^.i/ { print $2 }'"));
    let blank_packages = packages();
    for shell in ["dash", "bash --posix", "busybox sh"] {
        lab.try_on("node1", &format!("{shell} /run/join.sh check"))
            .succeeds()
            .says("can join as node1");
    }
    run("clear").succeeds().says("installed nothing here");
    lab.try_on("node1", "sh /run/old.sh install").exits(1).says("token expired");
    assert_eq!(lab.changes("node1"), blank);
    lab.on(
        "node1",
        "cp /bin/true /usr/local/bin/dockerd; iptables -A OUTPUT -p tcp --dport 6443 -j REJECT",
    );
    run("install").exits(1).says("left over").says("cannot reach the API server");
    lab.on("node1", "rm /usr/local/bin/dockerd; iptables -F OUTPUT");

    let joins = || {
        run("install").succeeds().says("has joined as node1");
        lab.kubectl("wait node/node1 --for condition=Ready --timeout 120s");
    };
    joins();
    lab.wait_for_taints();
    let node = lab.object("node node1");
    assert_eq!(
        (&node["metadata"]["labels"]["tier"], &node["spec"]["taints"][0]["key"]),
        (&"outside".into(), &"own".into())
    );
    lab.run_pod_on("node1");
    let started = || lab.on("node1", "systemctl show -p MainPID containerd kubelet");
    let first = started();
    run("install").succeeds().says("Nothing was left to do");
    assert_eq!(started(), first);
    assert_eq!(
        lab.on("node1", "cat /etc/site/* /srv/once /srv/handled"),
        "$(reboot) `x` node1\nonce\nhandled"
    );

    let site = "/etc/kubernetes/pki/site.crt /etc/chrony/conf.d/site.conf /var/lib/containerd/site \
                /etc/sysctl.d/99-zz-kubernetes.conf /etc/default/kubelet";
    lab.on(
        "node1",
        &format!(
            "for file in {site}; do echo '# site' >>$file; done; apt-get -qq install runc libcurl4"
        ),
    );
    run("clear")
        .succeeds()
        .says("This machine is clear")
        .says("runc stays")
        .says("stays, since another package needs it")
        .says("99-zz-kubernetes.conf stays, since it was edited")
        .never_says("warning");
    lab.on(
        "node1",
        &format!("for file in {site}; do grep -q '# site' $file; rm $file; done; apt-get -qq purge runc libcurl4 libbrotli1 libldap-2.5-0 libnghttp2-14 libpsl5 librtmp1 libsasl2-modules-db libssh2-1"),
    );
    assert_eq!(packages(), blank_packages);
    let left = "ls -d /etc/site /etc/kubernetes/*.conf /etc/containerd/* /etc/apt/sources.list.d/* /var/lib/enlist /var/lib/kubelet/* 2>/dev/null; pgrep -l 'kubelet|containerd'";
    assert_eq!(lab.try_on("node1", &format!("set +e; {left}")).stdout, "");
    clears_by_a_stored_journal(&lab, include_str!("../formats/script-journal-1.tsv"), "45");
    clears_by_a_stored_journal(&lab, include_str!("../formats/script-journal-2.tsv"), "40");
    lab.kubectl("delete node node1; kubectl delete pod probe-node1 --force --ignore-not-found");
    joins();
}
