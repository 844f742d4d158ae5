//! The OKD 3.11 join. docs/reference/tested.md says which parts of these hosts are stand-ins.

use crate::support::Lab;

const SCALE_UP: &str = "scaleup --yes --format json";

#[test]
fn openshift_4_is_refused_with_the_reason_and_nothing_is_written() {
    let lab = Lab::light(&["master", "node6"]);
    lab.write("inventory.toml", "[masters.hosts.master]\n[new_nodes.hosts.node6]\n");
    lab.on("master", "mkdir -p /etc/kubernetes/static-pod-resources");
    let written = || ["master", "node6"].map(|host| lab.changes(host));
    let before = written();
    lab.enlist(SCALE_UP).exits(1).says("this is OpenShift 4").says("MachineSet");
    assert_eq!(written(), before);
}

pub mod slow {
    use std::process::Stdio;

    use base64::Engine;
    use base64::prelude::BASE64_STANDARD;
    use serde_json::json;

    use super::*;
    use crate::support::Ran;

    pub const TOWER: &str = "198.18.1.1";
    const MASTER: &str = "198.18.1.2";
    const NODE: &str = "198.18.1.3";
    const SERVERS: &str = "sed -n 's/^nameserver //p' /etc/resolv.conf | xargs";
    const UPSTREAMS: &str =
        "cat /etc/dnsmasq.d/origin-upstream-dns.conf /etc/origin/node/resolv.conf";
    const AS_BOOTSTRAPPER: &str = "--kubeconfig /etc/origin/master/bootstrap.kubeconfig";

    /// A tower, a master, and a blank node6 whose NetworkManager gives it this name server.
    pub fn lab_with(name_server: &str) -> Lab {
        lab_of(&[], name_server)
    }

    fn lab_of(options: &[&str], name_server: &str) -> Lab {
        let lab = Lab::of("tower", &["tower"]);
        lab.control("okd", &[options, &["master"]].concat());
        lab.control("centos", &[options, &["node6"]].concat());
        lab.on("node6", &format!(
            "nm-online -s -t 120
            nmcli connection add type ethernet con-name lab ifname eth0 connection.autoconnect-priority 9 \
                ipv4.method manual ipv4.addresses {NODE}/16 ipv4.gateway 198.18.0.1 ipv4.dns {name_server} ipv6.method ignore
            nmcli connection up lab"
        ));
        lab
    }

    /// `rest` starts with node6's variables.
    fn inventory(lab: &Lab, rest: &str) {
        let lab_variables = include_str!("../lab/inventory-vars.toml");
        let hosts = "[masters.hosts.master]\n[new_nodes.hosts.node6]";
        lab.write(
            "inventory.toml",
            format!("{lab_variables}cni_bin_dir = '/usr/lib/cni'\n{hosts}\n{rest}"),
        );
    }

    fn node_state(lab: &Lab) -> String {
        lab.on("master", "kubectl get node node6 --no-headers | awk '{ print $2 }'")
    }

    /// Sends a request in node6's name, for a key that node6 does not have.
    fn forge(lab: &Lab, name: &str, login: &str, served_address: Option<&str>) {
        let mut openssl = lab.command("openssl");
        let fixed = "req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout /dev/null";
        openssl.args(fixed.split(' ')).args(["-subj", "/O=system:nodes/CN=system:node:node6"]);
        let (signer, usage) = match served_address {
            Some(address) => {
                openssl.args(["-addext", &format!("subjectAltName=DNS:node6,IP:{address}")]);
                ("kubernetes.io/kubelet-serving", "server auth")
            }
            None => ("kubernetes.io/kube-apiserver-client-kubelet", "client auth"),
        };
        let object = json!({
            "apiVersion": "certificates.k8s.io/v1",
            "kind": "CertificateSigningRequest",
            "metadata": { "name": name },
            "spec": {
                "request": BASE64_STANDARD.encode(Ran::of(&mut openssl).succeeds().stdout),
                "signerName": signer,
                "usages": ["digital signature", "key encipherment", usage],
            },
        });
        lab.on(
            "master",
            &format!("echo '{object}' | kubectl {login} create --validate=false -f -"),
        );
    }

    fn pending_requests(lab: &Lab) -> String {
        lab.on("master", "kubectl get csr | awk '$NF == \"Pending\" { print $1 }' | sort | xargs")
    }

    /// What the runbook starts from, and all that goes wrong in it.
    fn the_runbooks_situation() -> Lab {
        let lab = lab_with("198.18.0.1");
        lab.control("light", &["node1"]);
        // Only the tower knows the mirror's name.
        lab.on("tower", "echo host-record=mirror.test,198.18.0.1 >>/etc/dnsmasq.d/lab.conf; systemctl restart dnsmasq");
        lab.on(
            "node1",
            r"mkdir /etc/yum.repos.d; for part in os/x86_64 extras/x86_64 paas/x86_64/openshift-origin311; do
                printf '[%s]\nname=all\nbaseurl=http://mirror.test/centos/%s\ngpgcheck=0\n' ${part%%/*} $part
            done >/etc/yum.repos.d/all.repo",
        );
        lab.write(
            "jdk.rpm",
            std::fs::read(lab.path("lab/www/rpm/noarch/lab-tool-1.0-1.noarch.rpm")).unwrap(),
        );
        // The bus reads an empty policy for dnsmasq, and does not notice the real one coming back.
        lab.on(
            "node6",
            "echo server=198.18.0.1 >/etc/dnsmasq.d/origin-upstream-dns.conf
            policy=$(find /etc/dbus-1 /usr/share/dbus-1 -name dnsmasq.conf); echo '<busconfig/>' >/run/no-policy
            mount --bind /run/no-policy $policy; systemctl reload dbus; umount $policy",
        );
        // The FUSE mount has no daemon, so whatever touches it blocks.
        lab.on(
            "node6",
            "mkdir -p /srv/many /srv/dead; mount -t tmpfs -o size=1m /dev/many /srv/many; mount --make-private /srv/many
            mkdir /srv/many/sub; for _ in $(seq 10); do mount -n --rbind /srv/many /srv/many/sub; done
            mknod /dev/fuse c 10 229; exec 3<>/dev/fuse
            mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 /dev/dead /srv/dead
            setsid sleep 3600 </dev/null >/dev/null 2>&1 &",
        );
        inventory(
            &lab,
            "stock_repo_patterns = ['C*']\nrepo_files = ['all.repo']\nokd_repo_url = ''
            local_packages = ['jdk.rpm']\ndns_test_name = 'outside.example.test'
            [dns.hosts.tower]\n[nodes.hosts.node1]",
        );
        lab
    }

    #[test]
    fn one_scaleup_does_the_whole_runbook_and_forged_requests_stay_pending() {
        let lab = the_runbooks_situation();
        lab.on("node6", "iptables -A INPUT -p tcp --syn ! --dport 22 ! -i lo -j REJECT");
        forge(&lab, "forged-client", AS_BOOTSTRAPPER, None);
        forge(&lab, "forged-requester", AS_BOOTSTRAPPER, Some(NODE));
        forge(
            &lab,
            "forged-address",
            "--as system:node:node6 --as-group system:nodes",
            Some(MASTER),
        );
        let token =
            lab.on("master", "sed -n 's/.*token: //p' /etc/origin/master/bootstrap.kubeconfig");
        let written = || ["tower", "node1", "node6"].map(|host| lab.changes(host));
        let bus = || lab.on("node6", "systemctl show -p MainPID dbus");
        let (before, bus_before) = (written(), bus());

        let plan = lab.enlist("plan --format json -v").succeeds().never_says(&token);
        let plan = plan.counts("node6", "failed=0 unknown=0").counts("tower", "changed=1");
        assert_eq!(plan.task("Join the OKD cluster", "node6")["status"], "changed");
        assert_eq!(written(), before);

        lab.enlist(&format!("{SCALE_UP} -v"))
            .succeeds()
            .never_says(&token)
            .never_says("PRIVATE KEY")
            .never_says("left this handler pending")
            .says("node-bootstrapper sent it")
            .says(&format!("{MASTER} is not a name or an address of this host"));
        assert_eq!(node_state(&lab), "Ready");
        assert_eq!(lab.changes("node1"), before[1]);
        assert_eq!(bus(), bus_before);
        lab.on("node6", "journalctl -u dnsmasq | grep 'not allowed to own the service'");
        let asked = "journalctl -u dnsmasq | grep -o 'using nameserver.*' | sort -u";
        assert_eq!(lab.on("node6", asked), format!("using nameserver {TOWER}#53"));
        assert_eq!(
            lab.on(
                "node6",
                "cd /etc/yum.repos.d; echo bak/* a*; lab-tool; rpm -q --qf %{version} origin-node"
            ),
            "bak/CentOS-Base.repo all.repo\nlab-tool 1.0\n3.11.0"
        );
        assert_eq!(
            lab.on("node6", &format!("grep -rlsF {token} /etc /var/lib/enlist /var/log /tmp")),
            "/etc/origin/node/bootstrap.kubeconfig"
        );
        // The master gets through the node's firewall, and trusts the kubelet's certificate.
        let ca = "--certificate-authority /etc/kubernetes/pki/ca.crt";
        let kubelet = format!("kubectl --server https://{NODE}:10250 get --raw /healthz");
        assert_eq!(lab.on("master", &format!("{kubelet} {ca}")), "ok");

        let is_settled = || {
            let kubelet = || lab.on("node6", "systemctl show -p MainPID origin-node");
            let process = kubelet();
            lab.enlist(SCALE_UP)
                .succeeds()
                .counts("node6", "changed=0")
                .counts("tower", "changed=0");
            assert_eq!((kubelet(), node_state(&lab)), (process, "Ready".into()));
            assert_eq!(pending_requests(&lab), "forged-address forged-client forged-requester");
            assert_eq!(lab.on("node6", SERVERS), NODE);
            assert_eq!(lab.on("node6", UPSTREAMS), format!("server={TOWER}\nnameserver {TOWER}"));
            assert!(
                lab.on("node6", "getent hosts outside.example.test").starts_with("198.18.255.1")
            );
            lab.on("node6", "docker info");
        };
        is_settled();

        let boot_id = "kubectl get node node6 -o jsonpath={.status.nodeInfo.bootID}";
        let first_boot = lab.on("master", boot_id);
        for host in ["tower", "node6"] {
            lab.control("reboot", &[host]);
        }
        lab.wait_for(
            "master",
            &format!(
                "[ $({boot_id}) != {first_boot} ]; kubectl wait node/node6 --for condition=Ready"
            ),
        );
        is_settled();

        let listed = std::fs::read_to_string(lab.path("inventory.toml")).unwrap();
        lab.write("inventory.toml", listed.replace("[new_nodes.", "[nodes."));
        lab.enlist("plan --existing -l node6 --detailed-exitcode").succeeds();
        lab.on("node6", "rm /etc/sysctl.d/99-zz-kubernetes.conf");
        lab.enlist("plan --existing -l node6 --detailed-exitcode")
            .exits(3)
            .says("99-zz-kubernetes.conf");
    }

    const FROM_THE_VAULT: &str = "centos_vault_url = 'http://198.18.0.1/centos'
        centos_vault_key_url = ''\nokd_repo_key_url = ''";

    /// Every program of Kubernetes is the real one of this version, and the pods run in Docker.
    fn a_node_joins_and_leaves_a_cluster_of(version: &str) {
        let lab = lab_of(&["--version", version], TOWER);
        lab.on("tower", "iptables -F");
        let marks = "node_taints = ['bare:PreferNoSchedule', 'a=b:PreferNoSchedule']
            node_labels = { rack = 'r1' }";
        // This cluster has no SDN pod, which is what routes OKD's Services.
        inventory(&lab, &format!("{FROM_THE_VAULT}\n{marks}\nprobe_skip = ['service']"));
        let node =
            |fields| lab.on("master", &format!("kubectl get node node6 -o 'jsonpath={fields}'"));

        lab.enlist("plan --format json").succeeds().counts("node6", "failed=0 unknown=0");
        lab.enlist(SCALE_UP).succeeds().says("passed: pod start");
        assert_eq!((node_state(&lab), pending_requests(&lab)), ("Ready".into(), String::new()));
        assert!(node("{.status.nodeInfo.kubeletVersion}").contains(version));
        assert_eq!(node("{.spec.taints[*].key} {.metadata.labels.rack}"), "bare a r1");
        lab.enlist(SCALE_UP).succeeds().counts("node6", "changed=0");
        lab.enlist("doctor").succeeds();

        // A network plugin that does not tolerate the taint has it swapped for a cordon.
        let labels = json!({ "app": "sdn" });
        let container = json!({ "name": "sdn", "image": "localhost/busybox:lab", "command": ["sleep", "3600"] });
        let sdn = json!({
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "metadata": { "name": "sdn", "namespace": "openshift-node" },
            "spec": {
                "selector": { "matchLabels": labels },
                "template": {
                    "metadata": { "labels": labels },
                    "spec": { "containers": [container], "hostNetwork": true, "terminationGracePeriodSeconds": 0 },
                },
            },
        });
        lab.on(
            "master",
            &format!(
                "kubectl taint node node6 enlist/unproven=:NoSchedule
            echo '{sdn}' | kubectl create --validate=false -f -"
            ),
        );
        lab.enlist(SCALE_UP).succeeds().says("cordon the node until it is proven");
        assert_eq!(
            (node_state(&lab), node("{.spec.taints[*].key}")),
            ("Ready".into(), "bare a".into())
        );

        lab.on("master", "kubectl run work --image=localhost/busybox:lab -- sleep 3600");
        lab.wait_for("master", "kubectl get pods | grep Running");
        lab.enlist("remove node6 --grace-period 1 --yes").succeeds();
        assert_eq!(lab.on("master", "kubectl get nodes -o name"), "");
        lab.on("node6", "! rpm -q origin-node && [ ! -e /etc/origin/node/node.kubeconfig ]");
    }

    #[test]
    fn a_node_joins_and_leaves_the_real_kubernetes_1_9() {
        a_node_joins_and_leaves_a_cluster_of("1.9.8");
    }

    #[test]
    fn a_node_joins_and_leaves_the_real_kubernetes_1_15() {
        a_node_joins_and_leaves_a_cluster_of("1.15.4");
    }

    /// Starts a scale-up, and kills it when the master's `oc` is first given these words.
    fn kill_at(lab: &Lab, words: &str) {
        lab.on(
            "master",
            &format!(
                r#"rm -f /run/reached; printf '%s\n' '#!/bin/sh' \
                'case "$*" in *{words}*) touch /run/reached; sleep 20; exit 1;; esac' \
                'exec /usr/local/bin/oc "$@"' >/usr/local/sbin/oc; chmod +x /usr/local/sbin/oc"#
            ),
        );
        let mut run = lab
            .enlist_command(SCALE_UP)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        while lab.try_on("master", "sleep 0.5; [ -e /run/reached ]").status != 0 {
            assert_eq!(run.try_wait().unwrap(), None, "it ended before `{words}`");
        }
        run.kill().unwrap();
        run.wait().unwrap();
        lab.on("master", "sed -i /^case/d /usr/local/sbin/oc");
    }

    #[test]
    fn a_node_joins_through_a_proxy_with_an_image_from_a_private_registry() {
        use crate::restricted::{SECRET, TRUST, add_site, proxy, registries, wall_in};
        let lab = lab_with(TOWER);
        lab.on("tower", "iptables -F");
        add_site(&lab);
        wall_in(&lab, "node6");
        let (proxy, registries) = (proxy(&lab), registries(""));
        inventory(
            &lab,
            &format!(
                "{proxy}{TRUST}{registries}pull_images = ['registry.example.test/app:1']
            centos_vault_url = 'http://mirror.example.test/centos'
            centos_vault_key_url = ''\nokd_repo_key_url = ''"
            ),
        );
        // The stand-in for update-ca-trust builds a bundle that no program reads by itself.
        lab.on("node6", "ln -s /etc/pki/ca-trust/extracted.pem /etc/ssl/certs/stand-in.pem");

        lab.enlist(&format!("{SCALE_UP} -v")).succeeds().never_says(SECRET);
        assert_eq!(node_state(&lab), "Ready");
        lab.on("node6", "docker inspect registry.example.test/app:1
            grep registry.example.test /var/lib/origin/.docker/config.json
            grep -z '^NO_PROXY=.*,.cluster.local,198.18.1.2,' /proc/$(systemctl show -P MainPID origin-node)/environ");
    }

    #[test]
    fn a_join_from_the_vault_with_no_dns_group_resumes_after_each_kill() {
        let lab = lab_with(TOWER);
        lab.on("tower", "iptables -F");
        let with_group = |group: &str| {
            let vault = "centos_vault_url = 'http://198.18.0.1/centos'\ncentos_vault_key_url = ''";
            let rest = "okd_repo_key_url = ''\nnode_taints = ['dedicated=db:NoSchedule']";
            inventory(&lab, &format!("{vault}\n{rest}\nopenshift_node_group_name = '{group}'"));
        };
        let blank = lab.changes("node6");
        with_group("node-config-worker");
        lab.enlist(SCALE_UP).exits(1).says("one of: node-config-compute, node-config-master");
        with_group("node-config-master");
        lab.enlist("plan").succeeds().says("labels this node a master");
        assert_eq!(lab.changes("node6"), blank);

        with_group("node-config-compute");
        lab.enlist(&format!("{SCALE_UP} --prepare-only")).succeeds();
        lab.on("node6", "rpm -q origin-node; [ ! -e /etc/origin/node/bootstrap.kubeconfig ]");
        assert_eq!(node_state(&lab), "");
        for words in ["create?--raw", "approve*enlist-", "approve*csr-"] {
            kill_at(&lab, words);
            lab.enlist("plan --format json").succeeds().counts("node6", "failed=0");
        }
        let taints = "kubectl get node node6 -o jsonpath={.spec.taints[*].key}";
        assert!(lab.on("master", taints).contains("enlist/unproven"));
        lab.enlist(SCALE_UP)
            .succeeds()
            .counts("node6", "changed=2")
            .says("passed: pod start, logs");
        assert_eq!((node_state(&lab), pending_requests(&lab)), ("Ready".into(), String::new()));
        assert_eq!(lab.on("master", "kubectl get csr | grep -c node6"), "2");
        assert_eq!(lab.on("node6", UPSTREAMS), format!("server={TOWER}\nnameserver {TOWER}"));

        // A host whose Node was deleted registers again, with the certificate that it has.
        lab.on("master", "kubectl delete node node6");
        lab.enlist(SCALE_UP).succeeds().counts("node6", "changed=3");
        let taint =
            "kubectl get node node6 -o jsonpath='{.spec.taints[?(@.key==\"dedicated\")].value}'";
        assert_eq!((node_state(&lab), lab.on("master", taint)), ("Ready".into(), "db".into()));

        // With --reset-failed it starts afresh, with a new key.
        let key = || {
            lab.on("node6", "sha256sum /etc/origin/node/certificates/kubelet-client-current.pem")
        };
        let old_key = key();
        lab.on("master", "kubectl delete node node6");
        lab.enlist(&format!("{SCALE_UP} --reset-failed")).succeeds();
        assert_eq!((node_state(&lab), key() == old_key), ("Ready".into(), false));
        assert_eq!(lab.on("node6", UPSTREAMS), format!("server={TOWER}\nnameserver {TOWER}"));
    }

    #[test]
    fn a_node_is_patched_with_dnf_and_rebooted_and_keeps_okds_packages() {
        let lab = lab_with(TOWER);
        lab.on("tower", "iptables -F");
        inventory(&lab, FROM_THE_VAULT);
        lab.enlist("scaleup --yes").succeeds();
        let repository = "[site]\nname=site\nbaseurl=http://198.18.0.1/rpm\ngpgcheck=0\n";
        lab.put("node6", "/etc/yum.repos.d/site.repo", repository);
        lab.on("node6", "dnf -qy install lab-hello-1.0");
        lab.enlist("promote --yes").succeeds();
        let boot =
            || lab.on("node6", "touch /run/reboot-required; cat /proc/sys/kernel/random/boot_id");
        let before = boot();
        lab.enlist("maintain node6 --patch --reboot --out patch.plan").succeeds().says("lab-hello");
        lab.bare("", "apply --plan patch.plan --yes").succeeds();
        assert_ne!(boot(), before);
        assert_eq!(
            lab.on("node6", "lab-hello; rpm -q --qf '%{VERSION}' origin-node"),
            "lab-hello 2.0\n3.11.0"
        );
        assert_eq!(node_state(&lab), "Ready");
    }
}
