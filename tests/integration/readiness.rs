//! A scale-up is finished only when the node works now, and its `after-ready` hook has run.

use crate::support::{Lab, Ran};

const HOOK: &str =
    "tasks:\n- name: Register the node\n  shell: test -e /registry && echo run >>/registry";

fn on_node(tasks: &str) -> String {
    format!("[{{hosts: n1, serial: 1, gather_facts: false, tasks: [{tasks}]}}]")
}

fn ready(seconds: u32) -> String {
    format!("kube_node: {{name: n1, state: ready, timeout: {seconds}}}")
}

#[test]
fn a_failed_hook_stays_pending_and_an_old_ready_does_not_count() {
    let lab = Lab::cluster(&["n1"]);
    lab.write("templates/after-ready/template.yml", HOOK);
    lab.enlist("scaleup --yes --skip-proof").exits(1).says("Register the node");
    lab.enlist("scaleup --yes").exits(1).says("Register the node");
    let inventory = lab.read("inventory.toml");
    lab.enlist("promote --yes").succeeds().says("its after-ready hook is pending");
    assert_eq!(lab.read("inventory.toml"), inventory);

    lab.on("n1", "touch /registry");
    lab.enlist("plan --out scaleup.plan")
        .succeeds()
        .says("an earlier run left after-ready pending");
    lab.bare("", "apply --plan scaleup.plan --yes").succeeds();
    lab.enlist("scaleup --check --detailed-exitcode").succeeds();
    assert_eq!(lab.on("n1", "cat /registry"), "run");
    assert_eq!(lab.enlist("promote --check --format json").json()["promoted"][0], "n1");

    // With no time to wait, this passes only if a healthy node needs none.
    lab.apply(&on_node(&ready(0))).succeeds().says("the node is Ready");
    let from_afar = |seconds: u32| {
        on_node(&format!(
            "kube_node: {{name: n1, state: ready, timeout: {seconds}, cluster_only: true}}"
        ))
    };
    lab.apply(&from_afar(0)).succeeds();

    lab.on("n1", "systemctl stop kubelet");
    lab.apply(&on_node(&ready(0))).exits(1).says("the kubelet is not running");
    lab.apply(&from_afar(0)).exits(1).says("its kubelet does not answer");
    lab.enlist("promote --yes").succeeds().says("the kubelet is not running");
    assert_eq!(lab.read("inventory.toml"), inventory);
    lab.on("n1", "systemctl start kubelet");
    lab.apply(&on_node(&ready(120))).succeeds();

    lab.on("n1", "systemctl mask --now containerd");
    lab.apply(&on_node(&ready(0))).exits(1).says("containerd, is not running");
    lab.write("site.yml", on_node(&format!("reboot: {{}}, {}", ready(2))));
    lab.enlist("apply site.yml --yes --allow-reboot").exits(1).says("the node is not Ready");
}

mod slow {
    use super::*;

    #[test]
    fn a_run_that_is_killed_in_the_hook_leaves_it_and_its_handler_to_the_next() {
        let lab = Lab::cluster(&["n1"]);
        let hook = "tasks:\n- {shell: 'touch /begun; until [ -e /go ]; do sleep 0.1; done', notify: tell}\n\
                    handlers:\n- {name: tell, shell: test -e /registry && echo run >>/registry}";
        lab.write("templates/after-ready/template.yml", hook);
        let mut run = lab.start("scaleup --yes");
        lab.wait_for("n1", "test -e /begun");
        run.kill().unwrap();
        Ran::after(run);
        lab.on("n1", "touch /go");
        let promoted =
            || lab.enlist("promote --check --format json").json()["promoted"].to_string();
        assert_eq!(promoted(), "[]");
        lab.enlist("scaleup --yes").exits(1);
        assert_eq!(promoted(), "[]");
        lab.on("n1", "touch /registry");
        lab.enlist("scaleup --yes").succeeds();
        assert_eq!(lab.on("n1", "cat /registry"), "run");
        assert_eq!(promoted(), r#"["n1"]"#);
    }

    #[test]
    fn each_restart_has_to_be_confirmed_by_the_kubelet_that_runs_now() {
        let lab = Lab::cluster(&["n1"]);
        lab.workload("DaemonSet", "agent", "sleep 3600", serde_json::json!({}));
        lab.enlist("scaleup --yes").succeeds();
        let after =
            |command: &str, wait: &str| lab.apply(&on_node(&format!("shell: '{command}', {wait}")));

        // This kubelet runs, and cannot tell the cluster anything.
        let cut = "OUTPUT -p tcp --dport 6443 -j REJECT";
        after(&format!("iptables -I {cut}; systemctl restart kubelet"), &ready(3))
            .exits(1)
            .says("has not reported since it started");
        after(&format!("iptables -D {cut}; systemctl restart kubelet"), &ready(120)).succeeds();

        let config = "/etc/containerd/config.toml";
        let disable = format!(r#"echo "disabled_plugins = [\"cri\"]" >{config}"#);
        after(&format!("cp {config} /root; {disable}; systemctl restart containerd"), &ready(3))
            .exits(1)
            .says("has not confirmed containerd since its restart");
        lab.apply(&on_node("kube_node: {name: n1, state: ready, timeout: 0, cluster_only: true}"))
            .exits(1)
            .says("the node is not Ready");
        after(&format!("cp /root/config.toml {config}; systemctl restart containerd"), &ready(120))
            .succeeds();

        lab.kubectl(r#"patch node n1 --subresource status --type merge -p '{"status": {"capacity": {"nvidia.com/gpu": "1"}}}'"#);
        for wait in ["gpu_capacity: {name: n1, timeout: 1}", "kube_daemons: {name: n1, timeout: 1}"]
        {
            after("systemctl stop kubelet", wait).exits(1).says("the kubelet is not running");
        }

        lab.control("reboot", &["n1"]);
        lab.apply(&on_node(&format!("{}, kube_daemons: {{name: n1}}", ready(120)))).succeeds();
        let boot_id = lab.on("n1", "cat /proc/sys/kernel/random/boot_id");
        assert_eq!(lab.object("node n1")["status"]["nodeInfo"]["bootID"], boot_id);
    }
}
