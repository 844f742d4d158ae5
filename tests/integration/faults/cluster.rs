//! A scale-up while the API server goes down, connections are cut, and the operator stops it.

use crate::support::Lab;

/// What must not differ between two nodes, however each came to join.
pub fn node_state(lab: &Lab, host: &str) -> String {
    lab.wait_for_taints();
    let fields =
        r#"{.metadata.labels} {.spec.taints} {.status.conditions[?(@.type=="Ready")].status}"#;
    let state = [
        lab.kubectl(&format!("get node {host} -o jsonpath='{fields}'")),
        lab.kubectl("get pods -A -o name"),
        lab.on(
            host,
            "find /etc/kubernetes -printf '%p %m\\n' | sort; cat /var/lib/kubelet/kubeadm-flags.env
             systemctl is-active kubelet containerd; systemctl is-enabled kubelet containerd",
        ),
    ];
    state.join("\n").replace(host, "NODE")
}

pub fn assert_tokens_expire_soon(lab: &Lab) {
    let expiries = lab.kubectl(
        r#"get secrets -A --field-selector type=bootstrap.kubernetes.io/token \
           -o go-template='{{range .items}}{{.data.expiration | base64decode}}{{"\n"}}{{end}}'"#,
    );
    for expiry in expiries.lines() {
        let left =
            expiry.parse::<jiff::Timestamp>().unwrap().duration_since(jiff::Timestamp::now());
        assert!(left.as_secs() <= 15 * 60, "a token lasts until {expiry}");
    }
}

mod slow {
    use super::*;
    use crate::faults::{APPLY, Running, assert_nothing_is_left, install, install_gate};
    use crate::scaleup::SCALE_UP;
    use crate::support::play;

    const STOP_API: &str =
        "systemctl stop --no-block kube@apiserver; systemctl kill -s KILL kube@apiserver
        while systemctl -q is-active kube@apiserver; do sleep 0.1; done";
    const START_API: &str = "systemctl start kube@apiserver";

    /// Starts a scale-up of one host, and lets it get as far as the start of `kubeadm join`.
    fn up_to_the_join<'a>(lab: &'a Lab, host: &str) -> Running<'a> {
        Running::at_the_gate(lab, host, &format!("{SCALE_UP} -l {host}"))
    }

    #[test]
    fn a_scale_up_rides_out_an_outage_and_a_join_outlives_its_run() {
        let hosts = ["outage", "cut", "stopped"];
        let lab = Lab::cluster(&hosts);
        lab.enlist(&format!("{SCALE_UP} --prepare-only")).succeeds();
        for host in hosts {
            install_gate(&lab, host);
            let join =
                r#"[ "$1" != join ] || { echo >>/joins; gate; }; exec /usr/bin/kubeadm "$@""#;
            install(&lab, host, "kubeadm", join);
        }

        // The API server goes down as the join ends, and the connection to its host is cut too.
        let join = r#"/usr/bin/kubeadm "$@" || exit; [ "$1" != join ] || { echo >>/joins; gate; }"#;
        install(&lab, "outage", "kubeadm", join);
        let mut run = up_to_the_join(&lab, "outage");
        lab.on("cp1", STOP_API);
        run.cut("cp1");
        lab.on("outage", "rm /shut");
        run.says("waiting for the API server, which is down");
        lab.on("cp1", START_API);
        run.ends().succeeds();
        assert_eq!(lab.join_tokens(), "");

        // The token must last until the join that lost its connection has ended.
        let mut run = up_to_the_join(&lab, "cut");
        run.cut("cut");
        run.says("waiting for `Join the cluster`");
        assert_ne!(lab.join_tokens(), "");
        lab.on("cut", "rm /shut");
        run.ends().exits(4).says("the connection was lost, though the host is up");
        assert_eq!(lab.join_tokens(), "");
        lab.enlist(&format!("{SCALE_UP} -l cut")).succeeds();

        // Even a rerun that may reset a half-joined host lets the join finish.
        let mut run = up_to_the_join(&lab, "stopped");
        run.interrupt();
        run.says("Stopping");
        run.interrupt();
        run.ends().exits(130).says("expires within 15 minutes");
        assert_ne!(lab.join_tokens(), "");
        assert_tokens_expire_soon(&lab);
        let mut rerun = Running::start(&lab, &format!("{SCALE_UP} -l stopped --reset-failed"));
        rerun.says("waiting for `Join the cluster`");
        lab.on("stopped", "rm /shut");
        rerun.ends().succeeds();

        assert_eq!(lab.ready_nodes(), "cp1 cut outage stopped");
        for host in hosts {
            assert_nothing_is_left(&lab, host);
            assert_eq!(lab.on(host, "wc -l </joins"), "1", "joins on {host}");
            assert_eq!(node_state(&lab, host), node_state(&lab, "outage"));
        }

        // An outage that lasts is named: at once before any change, and after a wait past one.
        lab.on("cp1", STOP_API);
        lab.enlist(SCALE_UP).exits(1).says("no API server answers").never_says("waiting for");
        lab.write("site.yml", play("  - command: 'true'\n  - kube_member: {list: true}"));
        let ran = lab.enlist(&format!("{APPLY} -l cut --task-timeout 5")).exits(1);
        ran.says("waiting for the API server").says("no API server answers");
    }
}
