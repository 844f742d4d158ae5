//! The scale-up from inventories in the layouts of kubespray and openshift-ansible.

use super::project;
use crate::support::{ENLIST, Lab, Ran};

const OPENSHIFT: &str = "[OSEv3:children]
masters
nodes
new_nodes

[OSEv3:vars]
ansible_ssh_user=root
openshift_deployment_type=origin
openshift_release=3.11
debug_level=4
openshift_master_named_certificates=[{'certfile': '{{ openshift_config_base }}/a.crt'}]

[masters]
master

[nodes]
master openshift_node_group_name=node-config-master

[new_nodes]
node6 openshift_node_group_name='node-config-compute' openshift_node_labels=\"{'zone': 1.30}\"
";

const KUBESPRAY: &str = "[kube_control_plane]
cp1

[etcd:children]
kube_control_plane

[kube_node]
cp1

[new_nodes]
";

const KUBESPRAY_VARIABLES: &str = r#"
container_manager: containerd
ntp_enabled: false
kube_cert_dir: "{{ kube_config_dir }}/ssl"
dns_servers: ["{{ skydns_server }}"]
node_labels: tier=back,example.test/disk=ssd
node_taints: ["dedicated=batch:PreferNoSchedule"]
kubelet_custom_flags: ["--max-pods=57", "--v 2", "--serialize-image-pulls"]
additional_sysctl: [{ name: net.ipv4.tcp_keepalive_time, value: 601 }]
loadbalancer_apiserver_localhost: false
"#;

#[test]
fn a_new_node_that_is_not_wired_in_is_told_before_any_connection() {
    for (from, to, place, says) in [
        ("nodes\nnew_nodes\n", "nodes\n\n", "hosts:19", "not a child of `OSEv3`"),
        ("masters", "others", "hosts:19", "`masters`"),
        ("\nnode6", "\n#node6", "hosts:19", "`new_nodes` is empty"),
    ] {
        let project = project(&[("hosts", &OPENSHIFT.replace(from, to))]);
        project.offline("validate -i hosts").exits(2).says(place).says(says);
    }
    project(&[("hosts", OPENSHIFT)]).offline("validate -i hosts").succeeds().never_says("warning");
}

#[test]
fn their_variables_stand_for_ours() {
    let project = project(&[
        ("hosts.ini", &format!("{KUBESPRAY}node6 ip=192.0.2.6")),
        ("group_vars/k8s_cluster/k8s-cluster.yml", KUBESPRAY_VARIABLES),
        (
            "templates/show/template.yml",
            "description: Show\ntasks:\n- debug: { msg: '{{ [node_ip, node_name, kubelet_extra_args, kernel_settings, dns_servers is defined] | to_json }}' }",
        ),
        ("site.yml", "- hosts: new_nodes\n  gather_facts: false\n  tasks: [use: show]"),
    ]);
    project.offline("validate -i hosts.ini").succeeds().never_says("warning");
    project.offline("plan site.yml -i hosts.ini --offline").succeeds().says(
        r#"["192.0.2.6", "node6", {"max-pods": "57", "v": "2", "serialize-image-pulls": "true"}, {"net.ipv4.tcp_keepalive_time": 601}, false]"#,
    );
    project
        .offline("inventory -i hosts.ini --host node6 --explain node_ip")
        .says("hosts.ini:11  from `ip`");
    project.offline("inventory -i hosts.ini --list").succeeds().never_says("k8s_cluster");

    project.write("host_vars/node6.yml", "kubelet_custom_flags: ['--root-dir={{ kube_root }}']");
    project
        .offline("validate -i hosts.ini")
        .exits(2)
        .says("node6.yml:1")
        .says("`kube_root` is undefined");
}

mod slow {
    use super::*;
    use crate::okd::slow::{TOWER, lab_with};

    fn enlist(lab: &Lab, arguments: &str) -> Ran {
        let arguments = arguments.split(' ').chain(["-F", "lab/ssh_config"]);
        Ran::of(lab.controller(ENLIST).args(arguments))
    }

    #[test]
    fn a_kubespray_inventory_is_enough() {
        let lab = Lab::cluster(&["node6"]);
        let address = lab.address("node6");
        lab.write("site/hosts.ini", format!("{KUBESPRAY}worker-6 ansible_host=node6 ip={address}"));
        lab.write("site/lab.toml", include_str!("../../lab/inventory-vars.toml"));
        lab.write("site/group_vars/k8s_cluster/k8s-cluster.yml", KUBESPRAY_VARIABLES);
        enlist(&lab, "scaleup -i site --yes").succeeds();
        assert_eq!(lab.ready_nodes(), "cp1 worker-6");
        lab.wait_for_taints();
        let fields = "{.metadata.labels.tier} {.spec.taints[*].key} {.status.capacity.pods} {.status.addresses[0].address}";
        let node = lab.kubectl(&format!("get node worker-6 -o jsonpath='{fields}'"));
        assert_eq!(node, format!("back dedicated 57 {address}"));

        let before = std::fs::read(lab.path("site/hosts.ini")).unwrap();
        let advice = "move worker-6 from `new_nodes` to `kube_node` by hand";
        enlist(&lab, "promote -i site --yes").exits(2).says("hosts.ini:11").says(advice);
        assert_eq!(std::fs::read(lab.path("site/hosts.ini")).unwrap(), before);
    }

    #[test]
    fn an_openshift_ansible_inventory_is_enough() {
        let lab = lab_with(TOWER);
        lab.on("tower", "iptables -F");
        lab.write("hosts", OPENSHIFT);
        lab.write(
            "group_vars/new_nodes.yml",
            "cni_bin_dir: /usr/lib/cni\ncentos_vault_url: http://198.18.0.1/centos\n\
             centos_vault_key_url: ''\nokd_repo_key_url: ''",
        );
        lab.write("lab.toml", include_str!("../../lab/inventory-vars.toml"));
        lab.write("ansible.cfg", "[defaults]\ninventory = hosts, lab.toml");
        enlist(&lab, "scaleup --yes").succeeds();
        let state = "kubectl get node node6 --no-headers -L zone | awk '{ print $2, $NF }'";
        assert_eq!(lab.on("master", state), "Ready 1.30");
        lab.on("node6", "grep -x DEBUG_LOGLEVEL=4 /etc/sysconfig/origin-node");
    }
}
