//! Infrastructure pools. OpenShift's operators cannot be had, so their kinds are definitions of the
//! same shape, and a loop here moves real pods as they would.

mod offline {
    use crate::support::Project;

    #[test]
    fn a_wrong_pool_is_refused_at_its_line() {
        let project = Project::new();
        let hosts =
            "[control_plane.hosts.cp]\n[a.hosts.n1]\n[b.hosts.n2]\n[c.hosts.n2]\n[d.hosts.cp]\n";
        for (pools, cause) in [
            ("{}", "no pool is declared"),
            ("{ z = {} }", "needs a group of that name"),
            ("{ a = { run = ['router'] } }", "has no setting `run`"),
            ("{ a = { runs = ['routers'] } }", "cannot run `routers`"),
            ("{ a = { tainted = 'maybe' } }", "must be true or false"),
            ("{ a = { runs = ['router'] }, b = { runs = 'router' } }", "is assigned to two pools"),
            ("{ b = {}, c = {} }", "n2 is in two pools"),
            ("{ d = {} }", "cp is a control-plane host"),
        ] {
            project.write("inventory.toml", format!("{hosts}[all.vars]\ninfra_pools = {pools}\n"));
            project
                .offline("validate infra -i inventory.toml")
                .exits(2)
                .says(cause)
                .says("inventory.toml:");
        }
    }

    #[test]
    fn no_shipped_task_changes_the_controller() {
        let project = Project::new();
        project.write(
            "inventory.toml",
            "[control_plane.hosts.localhost]\nansible_connection = 'local'\n",
        );
        project.write(
            "site.yml",
            crate::support::play("  - {use: dns-client, with: {servers: [192.0.2.53]}}"),
        );
        project
            .offline("validate site.yml -i inventory.toml")
            .exits(2)
            .says("is only used to query the cluster");
    }
}

mod slow {
    use std::sync::atomic::{AtomicBool, Ordering};

    use enlist::source::{Source, yaml};
    use serde_json::{Value, json};

    use crate::support::{Lab, Ran};

    const ROUTER: &str = "-n openshift-ingress-operator ingresscontroller default";
    const REGISTRY: &str = "configs.imageregistry.operator.openshift.io cluster";
    const MONITORING: &str = "-n openshift-monitoring configmap cluster-monitoring-config";
    const LOGGING: &str = "-n openshift-logging clusterlogging instance";
    const LOKI: &str = "-n openshift-logging lokistack logging-loki";
    const WORKLOADS: [&str; 6] = [
        "openshift-ingress/router-default",
        "openshift-image-registry/image-registry",
        "openshift-monitoring/prometheus-k8s",
        "openshift-logging/elasticsearch-cdm-x-1",
        "openshift-logging/kibana",
        "openshift-logging/logging-loki-querier",
    ];

    fn pose_as_openshift(lab: &Lab) {
        for name in ["ingress", "ingress-operator", "image-registry", "monitoring", "logging"] {
            lab.kubectl(&format!("create namespace openshift-{name}"));
        }
        lab.define("machineconfiguration.openshift.io/v1", "MachineConfigPool", "Cluster");
        let worker = json!({ "matchLabels": { "node-role.kubernetes.io/worker": "" } });
        let own = json!([{ "key": "own", "operator": "Exists" }]);
        let store = json!({ "logStore": { "elasticsearch": { "nodeCount": 1, "tolerations": own } }, "visualization": { "kibana": {} } });
        for (api, kind, namespace, name, spec) in [
            (
                "operator.openshift.io/v1",
                "IngressController",
                "openshift-ingress-operator",
                "default",
                json!({ "domain": "apps.test", "nodePlacement": { "nodeSelector": worker } }),
            ),
            (
                "imageregistry.operator.openshift.io/v1",
                "Config",
                "",
                "cluster",
                json!({ "storage": { "emptyDir": {} } }),
            ),
            ("logging.openshift.io/v1", "ClusterLogging", "openshift-logging", "instance", store),
            (
                "loki.grafana.com/v1",
                "LokiStack",
                "openshift-logging",
                "logging-loki",
                json!({ "size": "1x.demo" }),
            ),
        ] {
            lab.define(api, kind, if namespace.is_empty() { "Cluster" } else { "Namespaced" });
            lab.create(&json!({ "apiVersion": api, "kind": kind, "metadata": { "namespace": namespace, "name": name }, "spec": spec }));
        }
        lab.kubectl(&format!(
            "create {MONITORING} --from-literal 'config.yaml=prometheusK8s: {{retention: 24h}}'"
        ));
        for name in WORKLOADS {
            lab.workload(
                "Deployment",
                name,
                "sleep 3600",
                json!({ "nodeSelector": { "kubernetes.io/hostname": "node1" } }),
            );
        }
    }

    fn monitoring(lab: &Lab) -> Value {
        let text = lab.object(MONITORING)["data"]["config.yaml"].as_str().unwrap().to_owned();
        yaml::parse(&Source::new("config.yaml", &text)).unwrap().to_value()
    }

    fn act_as_the_operators(lab: &Lab) {
        let mut router = lab.object(ROUTER)["spec"]["nodePlacement"].take();
        router["nodeSelector"] = router["nodeSelector"]["matchLabels"].take();
        let logging = lab.object(LOGGING)["spec"].take();
        let placements = [
            router,
            lab.object(REGISTRY)["spec"].take(),
            monitoring(lab)["prometheusK8s"].take(),
            logging["logStore"]["elasticsearch"].clone(),
            logging["visualization"]["kibana"].clone(),
            lab.object(LOKI)["spec"]["template"]["querier"].clone(),
        ];
        for (name, placement) in WORKLOADS
            .iter()
            .zip(placements)
            .filter(|(_, it)| it["nodeSelector"].get("infra-role").is_some())
        {
            let set = |key: &str| json!({ "op": "add", "path": format!("/spec/template/spec/{key}"), "value": placement[key] });
            let (namespace, name) = name.split_once('/').unwrap();
            lab.kubectl(&format!(
                "-n {namespace} patch deployment {name} --type json -p '{}'",
                json!([set("nodeSelector"), set("tolerations")])
            ));
        }
    }

    #[test]
    fn pools_are_labelled_and_pods_move_to_them_with_no_login_to_a_node() {
        let nodes = ["node1", "node2", "node3"];
        let lab = Lab::cluster(&nodes);
        lab.enlist(r#"scaleup --yes --skip-proof -e '{"node_labels": {"node-role.kubernetes.io/worker": ""}}'"#).succeeds();
        pose_as_openshift(&lab);
        lab.control("light", &["bastion"]);
        lab.control("tool", &["bastion", "oc"]);
        let login = lab.on("cp1", "cat /etc/kubernetes/admin.conf");
        lab.put("bastion", "/home/guest/.kube/config", &login);
        lab.write("login", &login);
        for host in nodes.into_iter().chain(["cp1"]) {
            lab.on(host, "iptables -A INPUT -p tcp --dport 22 -j REJECT");
        }
        let pools = "[all.vars.infra_pools]\ninfra = { runs = ['router', 'registry'] }
            watch = { runs = ['monitoring', 'logging'], tainted = true, drops_worker_label = true }
            [infra.hosts.node2]\n[watch.hosts.third]\nnode_name = 'node3'\n";
        lab.write("inventory.toml", format!("{pools}[control_plane.hosts.bastion]\nansible_user = 'guest'\nansible_become = false"));
        let apply = |more: &str| lab.enlist(&format!("apply infra --yes --format json {more}"));
        let consent = "-e infra_accept_registry_loss=true";

        apply("").exits(1).says("keeps its images on emptyDir").counts("bastion", "changed=0");
        lab.kubectl("-n openshift-ingress scale deployment router-default --replicas 2");
        apply(consent)
            .exits(1)
            .says("router-default has 2 replicas")
            .counts("bastion", "changed=0");
        lab.kubectl("-n openshift-ingress scale deployment router-default --replicas 1");
        lab.enlist(&format!("plan infra {consent}"))
            .succeeds()
            .says(r#"data["config.yaml"].prometheusK8s.nodeSelector.infra-role"#)
            .says("only through the MachineConfigPool");
        assert_eq!(
            (
                lab.kubectl("get nodes -l infra-role -o name"),
                lab.changes("bastion").contains("cache")
            ),
            (String::new(), false)
        );

        // With no operator at work, the pods stay, and nothing is taken from their nodes.
        apply(&format!("{consent} -e infra_move_timeout=1"))
            .exits(1)
            .says("router-default still runs on node1");
        assert_eq!(lab.kubectl("get nodes -l node-role.kubernetes.io/worker -o name | wc -l"), "3");
        let is_over = AtomicBool::new(false);
        let moved = std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    act_as_the_operators(&lab)
                }
            });
            let ran = apply("-e infra_move_timeout=180");
            is_over.store(true, Ordering::Relaxed);
            ran
        });
        moved
            .succeeds()
            .says("router-default runs on node2")
            .says("prometheus-k8s runs on node3")
            .says("kibana runs on node3");
        let places =
            lab.kubectl("get pods -A -o 'jsonpath={range .items[*]}{.spec.nodeName} {end}'");
        assert_eq!(places, "node2 node2 node3 node3 node3 node3");

        let labels = |node: &str| {
            let labels = lab.object(&format!("node {node}"))["metadata"]["labels"].take();
            json!(
                ["infra-role", "node-role.kubernetes.io/infra", "node-role.kubernetes.io/worker"]
                    .map(|key| &labels[key])
            )
        };
        assert_eq!(
            nodes.map(labels),
            [json!([null, null, ""]), json!(["infra", "", ""]), json!(["watch", "", null])]
        );
        assert_eq!(
            lab.kubectl("get node node2 node3 -o 'jsonpath={.items[*].spec.taints[*].value}'"),
            "reserved"
        );
        assert_eq!(
            lab.object("machineconfigpool infra")["spec"]["nodeSelector"]["matchLabels"],
            json!({ "node-role.kubernetes.io/infra": "" })
        );
        let router = lab.object(ROUTER)["spec"].take();
        assert_eq!(
            (
                &router["domain"],
                router["nodePlacement"]["nodeSelector"]["matchLabels"].as_object().unwrap().len()
            ),
            (&json!("apps.test"), 2)
        );
        assert_eq!(
            (
                &monitoring(&lab)["prometheusK8s"]["retention"],
                monitoring(&lab).as_object().unwrap().len()
            ),
            (&json!("24h"), 1)
        );
        assert_eq!(
            lab.object(LOGGING)["spec"]["logStore"]["elasticsearch"]["tolerations"]
                .as_array()
                .unwrap()
                .len(),
            2
        );

        lab.control("stop", &["bastion"]);
        lab.write(
            "inventory.toml",
            format!("{pools}[control_plane.hosts.localhost]\nansible_connection = 'local'"),
        );
        let mut again = lab.enlist_command("apply infra --yes --format json");
        let path = format!(
            "{}:{}",
            lab.path("lab/parts/binaries").display(),
            std::env::var("PATH").unwrap()
        );
        Ran::of(again.env("PATH", path).env("KUBECONFIG", lab.path("login")))
            .succeeds()
            .counts("localhost", "changed=0");
    }
}
