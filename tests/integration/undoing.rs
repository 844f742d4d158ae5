//! `remove` and `clear` delete only what is provably enlist's or the kubelet's.

use crate::support::{Lab, Ran, play};

/// Runs these tasks as the scale-up.
fn scale_up(lab: &Lab, tasks: &str) -> Ran {
    lab.write("own-scaleup.yml", play(tasks));
    lab.enlist("scaleup --playbook own-scaleup.yml --yes").succeeds()
}

/// Each file of a folder as `NAME=CONTENT`, with commas for line breaks.
fn contents(lab: &Lab, folder: &str) -> String {
    let list = r#"find . -type f | sort | while read -r file; do echo "${file#./}=$(paste -sd, "$file")"; done"#;
    lab.on("n1", &format!("cd {folder}; {list} | xargs"))
}

#[test]
fn a_file_goes_back_only_as_far_as_no_edit_is_lost() {
    let lab = Lab::light(&["n1"]);
    lab.on(
        "n1",
        "mkdir /srv/t; echo source >/srv/source; cd /srv/t
         for name in between chmod deleted owner plain replaced; do echo old >$name; done",
    );
    scale_up(
        &lab,
        r#"  - { lineinfile: { path: "/srv/t/{{ item }}", line: one }, loop: [between, chmod, deleted, owner, plain, replaced] }
  - { copy: { src: /srv/source, dest: "/srv/t/{{ item }}", remote_src: true }, loop: [copied, copied-edited] }
  - { copy: { content: "one\n", dest: "/srv/t/{{ item }}" }, loop: [made, made-between, made-linked] }"#,
    );
    lab.on(
        "n1",
        "cd /srv/t; for name in between replaced made-between copied-edited; do echo mine >>$name; done
         chmod 600 chmod; chown ops owner; rm deleted; ln -sf /srv/source made-linked",
    );
    scale_up(
        &lab,
        r#"  - { lineinfile: { path: "/srv/t/{{ item }}", line: two }, loop: [between, plain, made, made-between] }
  - copy: { content: "two\n", dest: /srv/t/replaced }"#,
    );
    lab.enlist("clear n1 --check")
        .succeeds()
        .says("remove /srv/t/copied")
        .says("put /srv/t/plain back")
        .says("/srv/t/between was edited between two changes")
        .says("/srv/t/copied-edited was edited after enlist wrote it");
    lab.enlist("clear n1 --yes").succeeds();
    assert_eq!(
        contents(&lab, "/srv/t"),
        "between=old,one,mine chmod=old,one copied-edited=source,mine made-between=one,mine \
         owner=old,one plain=old replaced=old,one,mine"
    );
    let rest =
        "cd /srv/t; test ! -e /var/lib/enlist; stat -c %a:%U chmod owner; readlink made-linked";
    assert_eq!(lab.on("n1", rest), "600:root\n644:ops\n/srv/source");
}

#[test]
fn a_file_that_was_changed_through_two_paths_goes_all_the_way_back() {
    let lab = Lab::light(&["n1"]);
    lab.on(
        "n1",
        "mkdir /srv/t /srv/bound; mount --bind /srv/t /srv/bound; cd /srv/t
         echo old | tee edited >linked; ln linked alias; chmod 640 linked",
    );
    let tasks = r#"  - file: { path: /srv/t/linked, mode: "0666" }
  - { name: second, file: { path: /srv/t/alias, mode: "0640" } }
  - file: { path: /srv/t/linked, mode: "0600" }
  - lineinfile: { path: /srv/t/edited, line: one }
  - lineinfile: { path: /srv/bound/edited, line: two }"#;
    assert_eq!(lab.plan(&play(tasks)).succeeds().task("second", "n1")["status"], "changed");
    scale_up(&lab, tasks);
    lab.enlist("clear n1 --yes").succeeds().never_says("was edited");
    assert_eq!(contents(&lab, "/srv/t"), "alias=old edited=old linked=old");
    assert_eq!(lab.on("n1", "stat -c %a:%h /srv/t/alias"), "640:2");
}

#[test]
fn other_playbooks_changes_stay_until_all_is_given() {
    let lab = Lab::light(&["n1"]);
    let net = "/proc/sys/net/ipv4";
    lab.on(
        "n1",
        &format!(
            "mkdir /srv/t; echo old | tee /srv/t/first >/srv/t/last
             for name in fin_timeout keepalive_intvl keepalive_probes; do echo 20 >{net}/tcp_$name; done"
        ),
    );
    let state = || {
        let values = format!(
            "cat {net}/tcp_fin_timeout {net}/tcp_keepalive_intvl {net}/tcp_keepalive_probes"
        );
        let rest = "iptables -S INPUT | grep -o 'dport.*'; ls /usr/bin | grep -x -e tree -e hello";
        contents(&lab, "/srv/t")
            + " "
            + &lab.on("n1", &format!("set +e; {{ {values}; {rest}; }} | xargs"))
    };
    let sysctl = |name: &str, value: u32| {
        format!(
            "  - sysctl: {{ name: net.ipv4.tcp_{name}, value: {value}, sysctl_file: /etc/sysctl.d/{name}.conf }}\n"
        )
    };
    lab.apply(&play("  - lineinfile: { path: /srv/t/first, line: user }")).succeeds();
    let tasks = r#"  - { lineinfile: { path: "/srv/t/{{ item }}", line: node }, loop: [first, last] }
  - iptables: { chain: INPUT, protocol: tcp, destination_port: 81, jump: ACCEPT }
  - package: { name: tree }
"#;
    let sysctls = ["fin_timeout", "keepalive_intvl", "keepalive_probes"].map(|it| sysctl(it, 21));
    scale_up(&lab, &format!("{tasks}{}", sysctls.concat()));
    let hardening = "  - lineinfile: { path: /srv/t/last, line: user }
  - iptables: { chain: INPUT, protocol: tcp, destination_port: 23, jump: DROP }
  - package: { name: hello }
";
    lab.apply(&play(&format!("{hardening}{}", sysctl("keepalive_intvl", 22)))).succeeds();
    lab.on("n1", &format!("echo 23 >{net}/tcp_keepalive_probes"));

    lab.enlist("clear n1 --yes --skip-tags firewal").exits(2).says("did you mean `firewall`");
    lab.enlist("clear n1 --yes --skip-tags firewall,packages")
        .succeeds()
        .says("/srv/t/last is left as it is, since another playbook changed it")
        .says("tcp_keepalive_probes stays at 23")
        .says("only --all undoes it");
    let files = "first=old,user last=old,node,user 20 22 23";
    assert_eq!(state(), format!("{files} dport 81 -j ACCEPT dport 23 -j DROP hello tree"));
    lab.enlist("clear n1 --yes").succeeds();
    assert_eq!(state(), format!("{files} dport 23 -j DROP hello"));
    lab.enlist("clear n1 --check --detailed-exitcode").succeeds();
    lab.enlist("clear n1 --all --yes").succeeds();
    assert_eq!(state(), "first=old last=old 20 20 23");
    lab.on("n1", "test ! -e /var/lib/enlist");
}

#[test]
fn a_journal_of_format_1_is_undone_by_default_only_where_its_run_joined() {
    let lab = Lab::light(&["n1"]);
    let attributes =
        r#"{"mode":420,"owner":{"name":"root","id":0},"group":{"name":"root","id":0}}"#;
    let script = format!(
        r#"mkdir -p /srv/t /var/lib/enlist/before; sum() {{ sha256sum | cut -c -64; }}
for run in joined other; do echo new >/srv/t/$run; echo old >/var/lib/enlist/before/$(printf /srv/t/$run | sum)
printf '\n{{"version":1,"change":{{"file":{{"path":"/srv/t/%s","before":{{"kind":"file","attributes":{attributes},"size":4}},"op":{{"write":{{"sha256":"%s","attributes":{attributes}}}}}}}}},"run":"%s"}}' $run $(echo new | sum) $run
done >/var/lib/enlist/journal
printf '\n{{"version":1,"change":{{"kubeadm_join":{{}}}},"run":"joined"}}' >>/var/lib/enlist/journal"#
    );
    lab.on("n1", &script);
    scale_up(
        &lab,
        "  - { lineinfile: { path: '/srv/t/{{ item }}', line: more }, loop: [joined, other] }",
    );
    lab.enlist("clear n1 --yes").succeeds().says("whose playbook is not recorded");
    assert_eq!(contents(&lab, "/srv/t"), "joined=old other=new");
    lab.enlist("clear n1 --all --yes").succeeds();
    assert_eq!(contents(&lab, "/srv/t"), "joined=old other=old");
}

#[test]
fn a_deleted_file_leaves_no_copy_and_needs_no_room() {
    let lab = Lab::light(&["n1"]);
    lab.on(
        "n1",
        r#"mount -t tmpfs -o size=512k tmpfs /var/lib; mkdir -p /srv/keys/deep; cd /srv
           echo SECRET | tee key edited 'keys/deep/a "b' >/dev/null; echo moved >a.repo"#,
    );
    let tasks = r#"  - { lineinfile: { path: "/srv/{{ item }}", line: x }, loop: [edited, 'keys/deep/a "b'] }"#;
    lab.apply(&play(tasks)).succeeds();
    let copies = || lab.on("n1", "grep -rl SECRET /var/lib/enlist | wc -l");
    assert_eq!(copies(), "2");
    let tasks = r#"  - { file: { path: "/srv/{{ item }}", state: absent }, loop: [key, edited, keys] }
  - move_files: { path: /srv, dest: /srv/aside, patterns: ["*.repo"] }"#;
    lab.apply(&play(tasks)).succeeds();
    assert_eq!(copies(), "0");
    lab.enlist("clear n1 --all --yes").succeeds().says("/srv/key was deleted with no copy kept");
    assert_eq!(contents(&lab, "/srv"), "a.repo=moved");

    lab.on("n1", "! cat /dev/zero >/var/lib/big.log");
    lab.apply(&play("  - file: { path: /var/lib/big.log, state: absent }")).succeeds();
    lab.on("n1", "test ! -e /var/lib/big.log; grep -q big.log /var/lib/enlist/journal");
}

#[test]
fn a_reset_takes_the_nodes_state_by_name_and_nothing_beside_it() {
    let lab = Lab::light(&["n1"]);
    lab.on(
        "n1",
        "mkdir /data /srv/disk; ln -s /data /var/lib/kubelet; ln -s /data /var/lib/docker; echo x >/srv/disk/file
         for file in /data/pods/00000000-0000-4000-8000-000000000001/log /data/pods/podcast/1 /data/plugins/csi/csi.sock /data/plugins/csi/volume \
             /data/config.yaml /data/pki/kubelet.key /data/pki/site.key /data/postgres/base \
             /data/volumes/a/data /var/lib/cni/networks/cbr0/10.0.0.2 /var/lib/cni/networks/podman/10.0.0.2 \
             /etc/origin/node/node-config.yaml /etc/origin/node/pods/site.yaml /etc/origin/node/site.conf \
             /var/lib/origin/openshift.local.volumes/pods/1 /var/lib/dockershim/sandbox/1; do
         mkdir -p ${file%/*}; echo x >$file; done
         for point in /data/mounted /data/pods/00000000-0000-4000-8000-000000000002; do
         mkdir $point; mount --bind /srv/disk $point; done",
    );
    lab.enlist("clear n1 --out clear.plan")
        .succeeds()
        .says("delete /data/pods")
        .says("delete /data/pki/kubelet.key")
        .says("delete /var/lib/origin, which holds only")
        .says("/data/postgres is kept")
        .says("/etc/origin/node/pods/site.yaml is kept");
    // What the plan did not name stops the apply, unless it is in a folder that was named whole.
    let apply = || lab.bare("", "apply --plan clear.plan --yes");
    lab.on("n1", "touch /data/cpu_manager_state");
    apply().exits(2);
    lab.on("n1", "rm /data/cpu_manager_state; touch /var/lib/dockershim/sandbox/2");
    apply().succeeds();
    let foreign =
        "mounted/file=x pki/site.key=x plugins/csi/volume=x pods/podcast/1=x postgres/base=x";
    assert_eq!(contents(&lab, "/data"), format!("{foreign} volumes/a/data=x"));
    assert_eq!(contents(&lab, "/var/lib/cni"), "networks/podman/10.0.0.2=x");
    assert_eq!(contents(&lab, "/etc/origin"), "node/pods/site.yaml=x node/site.conf=x");
    lab.on("n1", "test ! -e /var/lib/origin; test ! -e /var/lib/dockershim");
    lab.enlist("clear n1 --check --detailed-exitcode").succeeds();
    let save = || lab.enlist("clear n1 --remove-runtime --out clear.plan").succeeds();
    save().says("delete /data/volumes/a");
    lab.on("n1", "mkdir /data/volumes/new");
    apply().exits(2);
    save();
    apply().succeeds();
    assert_eq!(contents(&lab, "/data"), foreign);
}

#[test]
fn what_a_kept_file_relies_on_stays_with_it() {
    let lab = Lab::light(&["n1"]);
    lab.on("n1", "mkdir -p /etc/apt/sources.list.d; echo 0 >/proc/sys/net/ipv4/ip_forward");
    let forward = "name: net.ipv4.ip_forward, value: 1";
    scale_up(
        &lab,
        &format!(
            r#"  - sysctl: {{ {forward}, sysctl_file: /etc/sysctl.d/node.conf }}
  - copy: {{ dest: /srv/a.asc, content: key }}
  - copy: {{ dest: /etc/apt/sources.list.d/a.list, content: "deb [signed-by=/srv/a.asc] file:/srv ./\n" }}"#
        ),
    );
    lab.apply(&play(&format!("  - sysctl: {{ {forward} }}"))).succeeds();
    lab.on("n1", "echo '# mine' >>/etc/apt/sources.list.d/a.list");
    lab.enlist("clear n1 --yes").succeeds().says("which /etc/sysctl.conf asks for");
    assert_eq!(lab.on("n1", "cat /proc/sys/net/ipv4/ip_forward /srv/a.asc"), "1\nkey");
}

#[test]
fn an_rpm_that_someone_edited_or_asked_for_stays() {
    let lab = Lab::of("light", &["--dnf", "n1"]);
    lab.on(
        "n1",
        r#"cd /root; for name in plain edited ghost; do
printf '%s\n' "Name: $name" 'Version: 1' 'Release: 1' 'Summary: -' 'License: MIT' 'BuildArch: noarch' \
    'Requires: lab-tool lab-provider' %description - %install 'mkdir -p %{buildroot}/etc' \
    "echo old >%{buildroot}/etc/$name.conf" %files "%config /etc/$name.conf" >$name.spec
[ $name = plain ] || sed -i /^Requires/d $name.spec
[ $name != ghost ] || sed -i 's/^%config/%ghost &/' $name.spec
rpmbuild --quiet -bb --define '_rpmdir /root' $name.spec; done"#,
    );
    scale_up(
        &lab,
        "  - dnf: { name: '/root/noarch/{{ item }}-1-1.noarch.rpm', disable_gpg_check: true }
    loop: [plain, edited, ghost]
  - lineinfile: { path: /etc/plain.conf, line: node }",
    );
    lab.on(
        "n1",
        "echo mine >>/etc/edited.conf; echo own >/etc/ghost.conf
        if command -v dnf5; then dnf -qy mark user lab-tool; else dnf -q mark install lab-tool; fi",
    );
    let written = lab.changes("n1");
    lab.enlist("clear n1 --check")
        .succeeds()
        .says("purge lab-provider, plain")
        .says("delete /etc/plain.conf")
        .says("edited stays, since /etc/edited.conf was edited")
        .says("lab-tool stays, since someone has asked for it");
    assert_eq!(lab.changes("n1"), written);
    lab.enlist("clear n1 --yes").succeeds();
    let left = "rpm -qa --qf '%{NAME}\n' | sort; cat /etc/edited.conf* /etc/ghost.conf; ! ls /etc/plain.conf*";
    assert_eq!(lab.on("n1", left), "edited\nghost\nlab-tool\nold\nmine\nown");
}

#[test]
fn a_removed_node_keeps_what_the_site_added() {
    let lab = Lab::cluster(&["n1"]);
    lab.on("n1", "echo site >/var/lib/kubelet/config.yaml");
    lab.enlist("scaleup --check").exits(1).says("kubeadm would write over");
    lab.on("n1", "rm /var/lib/kubelet/config.yaml; mkdir /srv/cni; ln -s /srv/cni /opt/cni");
    lab.enlist("scaleup --yes").succeeds();
    lab.run_pod_on("n1");
    let site = "/etc/kubernetes/manifests/.site.yaml /etc/kubernetes/pki/site.crt /var/lib/kubelet/seccomp/site.json \
                /etc/cni/net.d/99-site.conf /etc/chrony/conf.d/site.conf /etc/default/kubelet.bak /etc/containerd/config.toml";
    lab.on(
        "n1",
        &format!(
            "for file in {site} /etc/cni/net.d/calico-kubeconfig; do mkdir -p ${{file%/*}}; echo '# site' >>$file; done
             apt-get -qq install runc"
        ),
    );
    let assert_site_is_whole =
        || lab.on("n1", &format!("for file in {site}; do grep -q '# site' $file; done"));
    let hardening = "[{hosts: n1, gather_facts: false, tasks: [iptables: {chain: INPUT, protocol: tcp, destination_port: 23, jump: DROP}]}]";
    lab.apply(hardening).succeeds();

    lab.enlist("remove n1 --force --keep-host --yes").succeeds().says("pki/site.crt is kept");
    assert_eq!(lab.kubectl("get nodes -o name"), "node/cp1");
    assert_site_is_whole();
    lab.on(
        "n1",
        "command -v kubelet; systemctl is-active containerd; test -e /etc/sysctl.d/99-zz-kubernetes.conf
         test -z \"$(ctr -n k8s.io containers list -q)\"; test -z \"$(ip -o link | grep veth.*cni0)\"
         test ! -e /etc/kubernetes/kubelet.conf; test \"$(ls /var/lib/kubelet)\" = seccomp",
    );

    lab.on("n1", "ctr -n k8s.io containers create localhost/busybox:lab own");
    lab.enlist("remove n1 --check")
        .succeeds()
        .says("other containers: k8s.io/own")
        .says("containerd stays")
        .never_says("stop containerd");
    lab.on("n1", "ctr -n k8s.io containers delete own");

    lab.enlist("remove n1 --yes")
        .succeeds()
        .says("runc stays, since someone has asked for it")
        .says("containerd is removed and not purged")
        .says("remove /etc/cni/net.d/calico-kubeconfig")
        .says("99-site.conf is kept");
    assert_site_is_whole();
    lab.on(
        "n1",
        "command -v runc; ! command -v containerd || exit; ! command -v kubelet || exit
         test -L /opt/cni; iptables -C INPUT -p tcp --dport 23 -j DROP",
    );
}

mod slow {
    use super::*;

    #[test]
    fn dockers_volumes_containers_and_listed_settings_outlast_a_clear() {
        let lab = Lab::of("full", &["n1"]);
        let install = || scale_up(&lab, "  - package: { name: docker.io }");
        install();
        lab.on(
            "n1",
            "docker volume create data; echo kept >/var/lib/docker/volumes/data/_data/file
             docker load -i /usr/lib/lab/images.tar; docker create --name own localhost/busybox:lab true",
        );
        lab.enlist("clear n1 --check")
            .succeeds()
            .says("other containers: own")
            .says("docker.io stays");
        lab.enlist("clear n1 --remove-runtime --out clear.plan")
            .succeeds()
            .says("are deleted: own")
            .says("delete /var/lib/docker/volumes/data");
        lab.on("n1", "docker create --name late localhost/busybox:lab true");
        lab.bare("", "apply --plan clear.plan --yes").exits(2);
        lab.on("n1", "systemctl stop docker.socket docker");
        lab.enlist("clear n1 --check").succeeds().says("late").says("docker.io stays");
        lab.on("n1", "systemctl start docker; docker rm own late");
        lab.enlist(r#"clear n1 --yes -e '{"clear_keep_paths": ["/etc/containerd/config.toml"]}'"#)
            .succeeds()
            .says("its purge script may delete data");
        let left = "! command -v dockerd || exit; test -s /etc/containerd/config.toml; cat /var/lib/docker/volumes/data/_data/file";
        assert_eq!(lab.on("n1", left), "kept");
    }
}
