//! Facts on real hosts, also on those whose mounts are countless or hang, and `wait_for`.

use serde_json::{Value, json};

use crate::support::{Lab, Ran};

fn facts_of(ran: &Ran, host: &str) -> Value {
    ran.json()["facts"][host].clone()
}

#[test]
fn facts_agree_with_the_hosts_own_tools() {
    let lab = Lab::light(&["n1"]);
    lab.on("n1", "echo '127.0.1.1 n1 n1.lab.test # n2.lab.test' >/etc/hosts");
    let before = lab.changes("n1");
    let facts = facts_of(&lab.enlist("facts -u ops --format json").succeeds(), "n1");
    for (pointer, script) in [
        ("/ansible_hostname", "hostname -s"),
        ("/ansible_kernel", "uname -r"),
        ("/ansible_architecture", "uname -m"),
        ("/ansible_distribution_release", ". /etc/os-release; echo $VERSION_CODENAME"),
        ("/ansible_user_dir", "echo ~ops"),
        ("/ansible_env/HOME", "echo ~ops"),
        ("/ansible_eth0/macaddress", "cat /sys/class/net/eth0/address"),
    ] {
        assert_eq!(facts.pointer(pointer), Some(&json!(lab.on("n1", script))), "{pointer}");
    }
    assert_eq!(facts["ansible_default_ipv4"]["address"], lab.address("n1"));
    assert_eq!(facts["ansible_fqdn"], "n1.lab.test");
    assert_eq!(
        (&facts["ansible_os_family"], &facts["ansible_pkg_mgr"]),
        (&json!("Debian"), &json!("apt"))
    );
    assert_eq!(lab.changes("n1"), before);
}

/// The mounts are real, and end with the host's mount namespace.
#[test]
fn many_thousands_of_mounts_fold_into_a_few() {
    let lab = Lab::light(&["n1"]);
    let count = lab.on(
        "n1",
        "mkdir '/srv/a b'; cd /srv; mount -t tmpfs -o size=1m /dev/many 'a b'; mount --make-private 'a b'
         mkdir 'a b/sub'; for _ in $(seq 16); do mount -n --rbind 'a b' 'a b/sub'; done
         wc -l </proc/self/mounts",
    );
    assert!(count.parse::<u32>().unwrap() > 65_000);
    let ran = lab.enlist("facts --gather-timeout 60 --format json").succeeds();
    let mounts = facts_of(&ran, "n1")["ansible_mounts"].as_array().unwrap().clone();
    assert!(mounts.len() < 30, "{} mounts", mounts.len());
    assert_eq!(
        (&mounts[0]["mount"], &mounts[0]["size_total"]),
        (&json!("/srv/a b"), &json!(1 << 20))
    );
}

/// The FUSE mount is real and has no daemon, so whatever touches it blocks. The `stat` that hangs
/// on a local disk is a stand-in.
#[test]
fn a_dead_mount_is_never_probed_and_a_hung_probe_costs_only_its_own_facts() {
    let lab = Lab::light(&["n1", "n2"]);
    lab.on(
        "n1",
        "mkdir -p /srv/dead /srv/live; mount -t tmpfs -o size=1m /dev/live /srv/live
         mknod /dev/fuse c 10 229; exec 3<>/dev/fuse
         mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 /dev/dead /srv/dead
         setsid sleep 600 </dev/null >/dev/null 2>&1 &",
    );
    lab.on(
        "n2",
        r#"mount -t tmpfs /dev/live /srv
           printf '#!/bin/sh\ntrap "" TERM\nsleep 600\n' >/usr/local/bin/stat; chmod +x /usr/local/bin/stat"#,
    );
    let ran = lab.enlist("facts --gather-timeout 5 --format json").succeeds();
    let (dead, hung) = (facts_of(&ran, "n1"), facts_of(&ran, "n2"));
    let sizes = dead["ansible_mounts"].as_array().unwrap().iter();
    let sizes: Value = sizes.map(|mount| json!([mount["mount"], mount["size_total"]])).collect();
    assert_eq!(sizes, json!([["/srv/live", 1 << 20], ["/srv/dead", null]]));
    assert_eq!(hung.get("ansible_mounts"), None);
    assert!(hung["ansible_memtotal_mb"].is_u64() && hung["ansible_hostname"] == "n2");
    ran.says("the `mounts` facts took longer than 5 s");
}

#[test]
fn a_port_is_tried_with_whichever_program_the_host_has() {
    let lab = Lab::light(&["n1"]);
    let playbook = "
- hosts: lab
  gather_facts: false
  tasks:
    - wait_for: { port: 22, timeout: 20 }
    - wait_for: { port: 23, state: stopped, timeout: 20 }
    - { wait_for: { port: 23, timeout: 1, msg: never opened }, ignore_errors: true }
";
    lab.on("n1", "usermod -s /bin/sh root");
    for program in ["bash", "busybox", "perl"] {
        lab.apply(playbook).succeeds().counts("n1", "ok=3 ignored=1").says("never opened");
        lab.on("n1", &format!("rm $(command -v {program})"));
    }
    lab.apply(playbook).exits(1).says("needs bash, nc or perl");
}
