//! `kube_drain`, `kube_leave` and `remove`: what a drain evicts, in which order, and how it ends
//! when it cannot finish.

use serde_json::{Value, json};

use crate::support::Lab;

fn play(tasks: &str) -> String {
    format!("[{{hosts: control_plane, gather_facts: false, tasks: [{tasks}]}}]")
}

fn drain(arguments: &str) -> String {
    play(&format!("kube_drain: {{{arguments}}}"))
}

fn leave(arguments: &str) -> String {
    play(&format!("kube_leave: {{{arguments}}}"))
}

/// A pod with no controller, labelled `app=APP`.
fn bare_pod(name: &str, app: &str, node: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": { "name": name, "labels": { "app": app } },
        "spec": {
            "nodeName": node,
            "terminationGracePeriodSeconds": 0,
            "containers": [{ "name": "a", "image": "localhost/busybox:lab", "command": ["sleep", "3600"] }],
        },
    })
}

fn on(node: &str) -> Value {
    json!({ "nodeSelector": { "kubernetes.io/hostname": node } })
}

fn await_pods(lab: &Lab, app: &str, count: usize) {
    let ready = format!("kubectl get pods -l app={app} --no-headers | grep -c ' 1/1 *Running'");
    lab.wait_for("cp1", &format!("[ $({ready}) = {count} ]"));
}

fn add_budget(lab: &Lab, name: &str, app: &str, min_available: u32, allowed: u32) {
    lab.kubectl(&format!("create pdb {name} --selector app={app} --min-available {min_available}"));
    let status = "'jsonpath={.status.observedGeneration} {.status.disruptionsAllowed}'";
    lab.wait_for("cp1", &format!("kubectl get pdb {name} -o {status} | grep -x '1 {allowed}'"));
}

/// The names of the pods that run, and are not being deleted.
fn running(lab: &Lab, selector: &str) -> String {
    lab.kubectl(&format!(
        "get pods -l '{selector}' | awk '$3 == \"Running\" {{ print $1 }}' | xargs"
    ))
}

const RELEASE: &str = r#"--type merge -p '{"metadata": {"finalizers": null}}'"#;
const HOLD: &str = r#"--type merge -p '{"metadata": {"finalizers": ["example.test/hold"]}}'"#;

#[test]
fn a_drain_that_cannot_finish_names_the_cause_and_loses_nothing_on_any_node() {
    let lab = Lab::cluster(&["n1", "n2"]);
    lab.enlist("scaleup --yes --skip-proof").succeeds();

    let drained = leave("name: n1, state: drained");
    lab.apply(&drained).succeeds().counts("cp1", "changed=1");
    assert_eq!(lab.object("node n1")["spec"]["unschedulable"], true);
    lab.apply(&drained).succeeds().counts("cp1", "changed=0");
    lab.apply(&drain("name: n1, state: drained")).succeeds().counts("cp1", "changed=0");

    // The second task lifts only the cordon that the first has set, and leaves that of n1.
    let maintenance = play(
        "{kube_drain: {name: n1, together_with: [n2], state: drained}, register: drained},
        {kube_drain: {name: '{{ item }}', state: schedulable}, loop: '{{ drained.to_uncordon }}'}",
    );
    lab.apply(&maintenance).succeeds().counts("cp1", "changed=2");
    let cordoned = "get nodes --field-selector spec.unschedulable=true -o name";
    assert_eq!(lab.kubectl(cordoned), "node/n1");
    lab.apply(&drain("name: n1, state: schedulable")).succeeds().counts("cp1", "changed=1");
    assert_eq!(lab.kubectl(cordoned), "");

    // A rerun lifts the cordon of a run that failed midway, unless a person has set it anew.
    lab.apply(&drain("name: n1, together_with: [n2], state: cordoned")).succeeds();
    lab.kubectl("uncordon n1; kubectl cordon n1");
    lab.apply(&maintenance).succeeds();
    assert_eq!(lab.kubectl(cordoned), "node/n1");
    lab.kubectl("uncordon n1");

    lab.create(&bare_pod("lone", "lone", "n1"));
    lab.workload("Deployment", "web", "sleep 3600", on("n2"));
    await_pods(&lab, "lone", 1);
    await_pods(&lab, "web", 1);
    add_budget(&lab, "web", "web", 1, 0);
    lab.apply(&leave("name: n1, state: absent"))
        .exits(1)
        .says("these pods: default/lone. Pass --force");
    lab.enlist("remove n2 n1 --yes").exits(1).says("these pods: default/lone. Pass --force");
    assert_eq!(lab.ready_nodes(), "cp1 n1 n2");

    let remove = "remove n1 n2 --force --keep-host --drain-timeout 3";
    let blocked = "PodDisruptionBudget default/web allows no disruption";
    lab.enlist(&format!("{remove} --check")).succeeds().says(blocked);
    lab.enlist(&format!("{remove} --yes"))
        .exits(1)
        .says(blocked)
        .says("cannot come back, and were not evicted: default/lone");
    assert_eq!(running(&lab, "app=lone"), "lone");

    lab.kubectl("delete pdb web");
    let web = running(&lab, "app=web");
    lab.kubectl(&format!("patch pod {web} {HOLD}"));
    lab.enlist(&format!("{remove} --yes")).exits(1).says(&format!(
        "default/{web} is still terminating, and waits for the finalizer example.test/hold"
    ));
    assert_eq!(running(&lab, "app=lone"), "lone");
    lab.kubectl(&format!("patch pod {web} {RELEASE}"));

    lab.create(&bare_pod("one", "pair", "n1"));
    lab.create(&bare_pod("two", "pair", "n2"));
    await_pods(&lab, "pair", 2);
    add_budget(&lab, "pair", "pair", 1, 1);
    lab.enlist(&format!("{remove} --yes")).exits(1).says("default/pair allows only 1 of");
    assert_eq!(running(&lab, "app in (lone,pair)"), "lone one two");
    lab.kubectl("delete pdb pair");

    lab.enlist("remove n2 --dead --force --yes").exits(1).says("the Node n2 is not dead");
    assert_eq!(running(&lab, "app=pair"), "one two");

    lab.kubectl(&format!("patch node n2 {HOLD}"));
    lab.enlist("remove n1 n2 --force --keep-host --drain-timeout 10 --yes")
        .exits(1)
        .says("the Node n2, which waits for the finalizer example.test/hold");
    assert_eq!(lab.kubectl("get nodes -o name"), "node/cp1\nnode/n2");
    lab.enlist("remove n2 --dead --drain-timeout 2 --yes")
        .exits(1)
        .says("gave up after 2 s")
        .says("example.test/hold");
    lab.kubectl(&format!("patch node n2 {RELEASE}"));
    lab.enlist("remove n2 --keep-host --yes").succeeds();
    assert_eq!(lab.kubectl("get nodes -o name"), "node/cp1");
}

mod slow {
    use super::*;

    #[test]
    fn a_saved_drain_is_held_to_its_losses_and_passes_a_budget_one_pod_at_a_time() {
        let lab = Lab::cluster(&["n1"]);
        lab.enlist("scaleup --yes --skip-proof").succeeds();
        let with_data = json!({ "volumes": [{ "name": "data", "emptyDir": {} }] });
        lab.workload("Deployment", "cache", "sleep 3600", with_data);
        lab.kubectl("scale deployment cache --replicas 2");
        lab.workload("Deployment", "web", "sleep 3600", json!({}));
        lab.workload("Deployment", "pinned", "sleep 3600", json!({ "nodeName": "n1" }));
        lab.create(&bare_pod("lone", "lone", "n1"));
        for (app, count) in [("cache", 2), ("web", 1), ("pinned", 1), ("lone", 1)] {
            await_pods(&lab, app, count);
        }
        let kept = running(&lab, "app in (cache,lone)");
        let drain = |seconds: u32| {
            drain(&format!(
                "name: n1, state: drained, force: true, delete_local_data: true, timeout: {seconds}"
            ))
        };

        add_budget(&lab, "cache", "cache", 1, 1);
        lab.apply(&drain(4)).exits(1).says("too few can be replaced on another node");
        lab.kubectl("taint node cp1 node-role.kubernetes.io/control-plane-");
        add_budget(&lab, "second", "cache", 0, 2);
        lab.apply(&drain(4)).exits(1).says("PodDisruptionBudgets default/cache, default/second");
        lab.kubectl("delete pdb second");

        lab.create(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingAdmissionPolicy",
            "metadata": { "name": "keep" },
            "spec": {
                "matchConstraints": { "resourceRules": [{
                    "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"],
                    "resources": ["pods/eviction"], "resourceNames": ["lone"],
                }] },
                "validations": [{ "expression": "false", "message": "it is busy" }],
            },
        }));
        lab.create(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingAdmissionPolicyBinding",
            "metadata": { "name": "keep" },
            "spec": { "policyName": "keep", "validationActions": ["Deny"] },
        }));
        let dry_run = r#"echo '{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "lone"}}' |
            kubectl create --raw '/api/v1/namespaces/default/pods/lone/eviction?dryRun=All' -f -"#;
        lab.wait_for("cp1", &format!("! {dry_run}"));
        lab.apply(&drain(60)).exits(1).says("cannot evict default/lone").says("it is busy");
        assert_eq!(running(&lab, "app in (cache,lone)"), kept);
        lab.kubectl("delete validatingadmissionpolicybinding keep");
        lab.wait_for("cp1", dry_run);

        let flags = "--force --delete-local-data --keep-host";
        lab.enlist(&format!("remove n1 {flags} --out remove.plan")).succeeds();
        lab.create(&bare_pod("late", "late", "n1"));
        await_pods(&lab, "late", 1);
        let refused = lab.bare("", "apply --plan remove.plan --yes").says("default/late");
        assert_ne!(refused.status, 0);
        assert_eq!(running(&lab, "app=late"), "late");
        lab.kubectl("delete pod late");

        lab.kubectl("delete pods -l app=pinned");
        await_pods(&lab, "pinned", 1);
        lab.bare("", "apply --plan remove.plan --yes").succeeds();
        assert_eq!(lab.kubectl("get nodes -o name"), "node/cp1");
        await_pods(&lab, "cache", 2);
    }

    #[test]
    fn a_node_is_drained_for_maintenance_and_takes_pods_again() {
        let lab = Lab::cluster(&["n1"]);
        lab.enlist("scaleup --yes --skip-proof").succeeds();
        lab.workload("Deployment", "web", "sleep 3600", json!({}));
        lab.workload("DaemonSet", "agent", "sleep 3600", on("n1"));
        await_pods(&lab, "web", 1);
        await_pods(&lab, "agent", 1);
        let (web, agent) = (running(&lab, "app=web"), running(&lab, "app=agent"));

        lab.apply(&drain("name: n1, state: cordoned")).succeeds().counts("cp1", "changed=1");
        assert_eq!(lab.object("node n1")["spec"]["unschedulable"], true);
        assert_eq!(running(&lab, "app=web"), web);
        lab.apply(&drain("name: n1, state: drained")).succeeds().says(&format!("default/{web}"));
        assert_eq!(running(&lab, "app in (web,agent)"), agent);
        lab.apply(&drain("name: n1, state: schedulable")).succeeds();
        await_pods(&lab, "web", 1);

        lab.apply(&drain("name: n2, state: drained")).exits(1).says("has no Node n2");
        lab.apply(&drain("name: cp1, state: drained")).exits(1).says("is a control-plane node");
        lab.apply(&drain("name: cp1, state: drained, control_plane: true")).succeeds();
        assert_eq!(lab.object("node cp1")["spec"]["unschedulable"], true);

        // The task needs no login to its own host, so a node that hangs can be cordoned.
        lab.control("stop", &["n1"]);
        let on_the_node =
            "[{hosts: n1, gather_facts: false, tasks: [kube_drain: {name: n1, state: cordoned}]}]";
        lab.apply(on_the_node).succeeds().counts("n1", "changed=1");
    }

    #[test]
    fn nothing_advises_or_allows_the_removal_of_a_successor() {
        let lab = Lab::cluster(&["new"]);
        lab.cluster_inventory("[new_nodes.hosts.new]\nnode_name = 'node2'\n");
        lab.enlist("scaleup --yes --skip-proof").succeeds();
        lab.control("full", &["node2"]);
        lab.cluster_inventory("[nodes.hosts.node2]\n");

        let refuses = || lab.enlist("remove node2 --yes").exits(2).says("is another machine");
        refuses().never_says("--dead");
        lab.on("node2", "hostname retired");
        refuses();
        lab.on("node2", "hostname node2");
        lab.put("node2", "/etc/machine-id", lab.on("new", "cat /etc/machine-id"));
        refuses();
        lab.control("stop", &["node2"]);
        lab.enlist("remove node2 --yes").exits(4).never_says("--dead");
        lab.enlist("remove node2 --dead --check").exits(1).says("is not dead");

        // With the way to its kubelet barred, only its reports show that it is alive.
        lab.on("new", "iptables -I INPUT -p tcp --dport 10250 -j REJECT");
        lab.enlist("remove node2 --dead --yes").exits(1).says("is not dead");
        lab.cluster_inventory(&format!(
            "[nodes.hosts.node2]\n[nodes.hosts.new]\nansible_host = '{}'\n",
            lab.address("new")
        ));
        lab.enlist("remove node2 --dead --yes").exits(2).says("may be the host new");
        assert_eq!(lab.ready_nodes(), "cp1 node2");
    }
}
