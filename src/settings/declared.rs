//! Every setting, with its type, default and meaning.
//!
//! To add one, declare it here, read it in a template, and run `make reference`.

use super::Fallback::{Expression, Undefined, Value};
use super::Rule::{Argument, EachItem, EachKey, EndsWith, Map};
use super::{Section, Setting};
use crate::inventory::connection;
use crate::types::Type;

pub const SECTIONS: &[Section] = &[
    CONNECTION,
    RUN,
    NODE,
    CONTROL_PLANE,
    PREFLIGHT,
    HOST,
    FIREWALL,
    DNS,
    PACKAGES,
    RUNTIME,
    PROXY,
    PROOF,
    EDGE,
    GPU,
    OKD,
    ROLLOUT,
    REMOVAL,
    INFRA,
];

const fn text(name: &'static str, default: &'static str) -> Setting {
    Setting::new(name, Type::Text, Value(default))
}

const fn flag(name: &'static str, default: bool) -> Setting {
    Setting::new(name, Type::Bool, Value(if default { "true" } else { "false" }))
}

const fn number(name: &'static str, default: &'static str) -> Setting {
    Setting::new(name, Type::Int, Value(default))
}

const fn list(name: &'static str) -> Setting {
    Setting::new(name, Type::Items, Value("[]"))
}

const fn map(name: &'static str) -> Setting {
    Setting::new(name, Type::Map, Value("{}"))
}

/// A setting whose reader works the default out, as `how` says.
const fn derived(name: &'static str, kind: Type, how: &'static str) -> Setting {
    Setting::new(name, kind, Undefined(how))
}

/// yum takes several URLs for one repository.
const fn repository(setting: Setting) -> Setting {
    setting.or_list().checked_as("yum_repository", "baseurl")
}

const fn signing_key(setting: Setting) -> Setting {
    setting.or_list().checked_as("yum_repository", "gpgkey")
}

const CONNECTION: Section = Section {
    title: "Connection",
    about: "These have Ansible's names and apply to every playbook. Where a host has several \
            spellings of one, the older `ansible_ssh_*` or `ansible_sudo_*` name wins, as in Ansible.",
    settings: &[
        derived("ansible_host", Type::Line, "the host's name")
            .spelled(connection::ADDRESS)
            .about("The address to connect to."),
        derived("ansible_port", Type::Int, "ssh's own")
            .spelled(connection::PORT)
            .about("The SSH port."),
        derived("ansible_user", Type::Line, "`-u`, or ssh's own")
            .spelled(connection::USER)
            .about("The user to log in as."),
        derived("ansible_ssh_private_key_file", Type::Line, "`--private-key`, or ssh's own")
            .spelled(connection::KEY_FILE)
            .about("The key to log in with. One with a passphrase must be in `ssh-agent`."),
        derived("ansible_ssh_common_args", Type::Line, "none")
            .spelled(connection::SSH_ARGUMENTS)
            .about(
                "More options for ssh, such as `-o ProxyJump=bastion`. All three names count \
                 together. A plan runs a `ProxyCommand` only with `--allow-inventory-commands`.",
            ),
        derived("ansible_connection", Type::Choice(connection::KINDS), "`ssh`")
            .spelled(connection::KIND)
            .about(
                "`smart` and `paramiko` mean `ssh`. A `local` host is the controller, and serves \
                 only to ask the cluster.",
            ),
        derived("ansible_become", Type::Bool, "the task's `become`")
            .spelled(connection::BECOME)
            .about("Whether tasks run through sudo."),
        derived("ansible_become_user", Type::Line, "root")
            .spelled(connection::BECOME_USER)
            .about("The user to become."),
        derived("ansible_become_password", Type::Line, "none")
            .spelled(connection::BECOME_PASSWORD)
            .about("The password for sudo."),
        derived("ansible_become_method", Type::Choice(connection::BECOME_METHODS), "`sudo`")
            .spelled(connection::BECOME_METHOD)
            .about("No other method is supported."),
    ],
};

const RUN: Section = Section {
    title: "The run",
    about: "",
    settings: &[
        flag("prepare_only", false).about(
            "Prepare the host and stop before the join, as `--prepare-only` does. The next \
             scale-up has only the join and the proof left to do.",
        ),
        flag("reset_failed", false).about(
            "Reset a half-joined host and join it again, as `--reset-failed` does. Otherwise such \
             a host is refused.",
        ),
        Setting::new("scaleup_serial", Type::Any, Value("0")).about(
            "How many nodes are prepared and joined at once: a number, a percentage or a list, as \
             in a play's `serial`. 0 means all. If every host of a batch fails, the rest do not \
             start. It is read from the first new node before the run, so it cannot use facts.",
        ),
        map("scaleup_reach").about(
            "What a hook may change besides the new nodes. It maps a group to `all` or to a list \
             of modules, as in `{ balancers = [\"command\"] }`.",
        ),
    ],
};

const NODE: Section = Section {
    title: "The node",
    about: "",
    settings: &[
        derived("node_name", Type::Text, "the host name, in lower case")
            .checked_as("kube_node", "name")
            .about("The Node's name. On OKD it must be the host name."),
        derived("node_hostname", Type::Text, "unchanged")
            .checked_as("hostname", "name")
            .about("The host name to give the machine."),
        text("node_ip", "").checked_as("kube_preflight", "addresses").about(
            "The address at which the cluster reaches the node. It must be one of the host's. If \
             it is empty, that is the one in the subnet of the reference node's `--node-ip`, or \
             else that of the default route. Not on OKD.",
        ),
        text("node_ip6", "").checked_as("kube_adopt", "node_ip6").about(
            "The node's IPv6 address in a dual-stack cluster. If it is empty, enlist \
             [chooses one](adoption.md#addresses). Not on OKD.",
        ),
        list("adopt_skip").checked_as("kube_adopt", "skip").about(
            "What not to [adopt from the reference node](adoption.md): any of `kubelet`, \
             `addresses`, `balancer`, `mirrors` and `sandbox_image`. Not on OKD.",
        ),
        map("node_labels").checked_as("kube_node", "labels").about(
            "Labels for the Node, which keeps its others. They are set through the API, so roles \
             work too.",
        ),
        map("join_labels").checked_as("kube_join", "labels").about(
            "Labels that the Node has from its first moment. Those that a kubelet may not set are \
             left out. Not on OKD.",
        ),
        list("node_taints").checked_as("kube_join", "taints").about(
            "Taints for the Node, each as `key=value:Effect`. It keeps its others. With kubeadm \
             it registers with them, and on OKD they are set just after.",
        ),
        map("kubelet_extra_args")
            .checked_as("kube_join", "kubelet_arguments")
            .about("More flags for the kubelet, by name. Not on OKD."),
        list("kubelet_serving_names").checked_as("kube_serving_csr", "other_names").about(
            "More names and addresses that the kubelet's serving certificate may hold, such as a \
             cloud's, in a cluster with `serverTLSBootstrap`. OKD has `okd_serving_names`.",
        ),
        derived("cri_socket", Type::Text, "that of containerd, CRI-O or cri-dockerd")
            .checked_as("kube_join", "cri_socket")
            .about("The container runtime's socket. Not on OKD."),
        list("kubeadm_ignore_preflight_errors")
            .checked_as("kube_join", "ignore_preflight_errors")
            .about("The checks of `kubeadm join` and `kubeadm upgrade` that may fail."),
        number("node_ready_timeout", "300").checked_as("kube_release", "timeout").about(
            "How many seconds to wait for the Node to be Ready, for its DaemonSet pods, and for \
             the probe pod to start.",
        ),
    ],
};

const CONTROL_PLANE: Section = Section {
    title: "The control plane",
    about: "These apply to the hosts that [join or leave the control plane](control-plane.md).",
    settings: &[
        derived("control_plane_address", Type::Line, "`node_ip`, or the address from which it reaches the control plane")
            .checked_as("kube_control_plane_check", "address")
            .about("The address that the host's API server and etcd member advertise."),
        list("control_plane_files").about(
            "More files and directories to copy from an existing control-plane host. Those that \
             its static pods use are copied anyway.",
        ),
        Setting::new("kubeadm_patches", Type::Path, Value("/etc/kubernetes/patches")).about(
            "The directory of kubeadm's patches. If the existing host has it, it is copied, for \
             the kubelet and for later upgrades.",
        ),
        Setting::new("etcd_snapshot_dir", Type::Path, Value("/var/backups/enlist"))
            .checked_as("etcd_snapshot", "folder")
            .about("Where on the control-plane host etcd's snapshots are saved. enlist never deletes one."),
    ],
};

const PREFLIGHT: Section = Section {
    title: "Preflight",
    about: "",
    settings: &[
        number("min_free_mib", "2048")
            .checked_as("kube_preflight", "min_free_mib")
            .about("How many MiB must be free in `/var/lib`."),
        number("max_clock_skew", "30")
            .checked_as("kube_preflight", "max_clock_skew")
            .about("How many seconds the host's clock may differ from the control plane's."),
        Setting::new("supported_os_families", Type::Items, Value(r#"["Debian", "RedHat"]"#)).about(
            "The OS families that may join. The shipped templates prepare only these two, so add \
             one only with templates of your own.",
        ),
    ],
};

const HOST: Section = Section {
    title: "Host and kernel",
    about: "",
    settings: &[
        flag("disable_swap", true).about(
            "Turn swap off, now and at boot. If this is false, a host with swap is refused unless \
             the cluster's kubelet allows swap.",
        ),
        flag("time_sync", true)
            .about("Run the host's time service, and install chrony if it has none."),
        Setting::new(
            "selinux_state",
            Type::Choice(&["", "enforcing", "permissive", "disabled"]),
            Value(""),
        )
        .about("The SELinux mode. If it is empty, the mode stays. A change may reboot the host."),
        list("kernel_modules")
            .rule(EachItem(&[Argument("modprobe", "name")]))
            .about("More kernel modules to load, now and at boot."),
        map("kernel_settings")
            .rule(EachKey(&Argument("sysctl", "name")))
            .about("Kernel parameters to set besides IP forwarding and bridge filtering."),
    ],
};

const FIREWALL: Section = Section {
    title: "Firewall",
    about: "The network plugin's ports are those of Calico, Flannel, Cilium or OpenShift SDN, if \
            the cluster has a DaemonSet of that name.",
    settings: &[
        derived(
            "node_tcp_ports",
            Type::Items,
            "the kubelet's, kube-proxy's, the NodePort range and the network plugin's",
        )
        .checked_as("firewall_port", "port")
        .about("All TCP ports to open on the node."),
        derived("node_udp_ports", Type::Items, "the NodePort range and the network plugin's")
            .checked_as("firewall_port", "port")
            .about("All UDP ports to open on the node."),
        list("node_port_sources").checked_as("firewall_port", "sources").about(
            "The subnets that may reach those ports and the node's pods. If it is empty, all may.",
        ),
        derived(
            "node_pod_subnets",
            Type::List,
            "the cluster's and the network plugin's pod ranges",
        )
        .checked_as("firewall_subnet", "subnets")
        .about("The pod ranges that the node's firewall lets through. `[]` adds no such rule."),
    ],
};

const DNS: Section = Section {
    title: "DNS",
    about: "With kubeadm, these apply only if the inventory has a `dns` group or sets `dns_servers`.",
    settings: &[
        derived("dns_servers", Type::Items, "the address of each `dns` host's default route")
            .checked_as("resolver", "nameservers")
            .about("The addresses of the name servers that nodes ask, at most three."),
        derived("dns_allowed_subnets", Type::Items, "the new nodes' subnets")
            .checked_as("firewall_port", "sources")
            .about("The subnets that may query the DNS host. It is read from that host."),
        list("dns_search").checked_as("resolver", "search").about(
            "Search domains to put before the node's own. On OKD they follow the cluster's domain.",
        ),
        text("dns_test_name", "")
            .checked_as("dns_query", "name")
            .about("A name that must resolve. If it is empty, any answer from the server will do."),
        flag("dns_keep_other_servers", false).about(
            "Keep the node's old name servers after the new ones. It has no effect with \
             `dns_node_local`.",
        ),
        flag("dns_node_local", false).about(
            "Make the node's own address its only name server, with a dnsmasq there that \
             forwards. OKD nodes always have this layout.",
        ),
        Setting::new(
            "dns_node_address",
            Type::Text,
            Expression {
                jinja: "ansible_default_ipv4.address",
                words: "the address of the default route",
            },
        )
        .checked_as("dns_query", "server")
        .about("The node's own address, for `dns_node_local`."),
        Setting::new(
            "dns_upstream_file",
            Type::Path,
            Value("/etc/dnsmasq.d/origin-upstream-dns.conf"),
        )
        .about("The file that lists dnsmasq's upstream servers."),
    ],
};

const PACKAGES: Section = Section {
    title: "Packages",
    about: "A repo file with a password or a token in it is readable only by root.",
    settings: &[
        list("base_packages")
            .checked_as("package", "name")
            .about("More packages to install on each node."),
        derived(
            "required_packages",
            Type::Items,
            "ca-certificates, conntrack, ethtool, iproute, iptables, kmod and socat, and curl on \
             Debian",
        )
        .checked_as("package", "name")
        .about("The packages that kubeadm and the kubelet need."),
        list("local_packages")
            .rule(EachItem(&[EndsWith(&[".deb", ".rpm"]), Argument("copy", "src")]))
            .about(
                "`.deb` and `.rpm` files on the controller, relative to the working directory. A \
                 host installs those of its own kind, and keeps them in \
                 `/var/cache/enlist/packages`.",
            ),
        list("apt_repos")
            .rule(EachItem(&[Map {
                required: &[
                    ("name", Argument("apt_repository", "filename")),
                    ("repo", Argument("apt_repository", "repo")),
                ],
                optional: &[
                    ("key_url", Argument("apt_keyring", "url")),
                    ("key_file", Argument("apt_keyring", "path")),
                ],
            }]))
            .about(
                "Repositories for Debian hosts. `repo` is the `deb` line. The key is saved as \
                 `key_file`, by default `/etc/apt/keyrings/NAME.asc`, so name that file in the \
                 line's `signed-by`.",
            ),
        list("yum_repos")
            .rule(EachItem(&[Map {
                required: &[("name", Argument("yum_repository", "name"))],
                optional: &[
                    ("description", Argument("yum_repository", "description")),
                    ("baseurl", Argument("yum_repository", "baseurl")),
                    ("mirrorlist", Argument("yum_repository", "mirrorlist")),
                    ("metalink", Argument("yum_repository", "metalink")),
                    ("enabled", Argument("yum_repository", "enabled")),
                    ("gpgcheck", Argument("yum_repository", "gpgcheck")),
                    ("gpgkey", Argument("yum_repository", "gpgkey")),
                    ("exclude", Argument("yum_repository", "exclude")),
                    ("priority", Argument("yum_repository", "priority")),
                    ("sslverify", Argument("yum_repository", "sslverify")),
                ],
            }]))
            .about("Repositories for Red Hat hosts, as the module `yum_repository` takes them."),
        list("repo_files").about(
            "The names of repo files to copy from an existing node, such as `all.repo`. The copy \
             of a private file is private too.",
        ),
        Setting::new(
            "repo_files_from",
            Type::Text,
            Expression {
                jinja: "groups.nodes | default([]) | first | default('')",
                words: "the first host in `nodes`",
            },
        )
        .about("The host to copy `repo_files` from. It is only read."),
        derived(
            "stock_repo_patterns",
            Type::Items,
            "none, but `CentOS-*.repo` with `centos_use_vault`",
        )
        .checked_as("move_files", "patterns")
        .about(
            "Files in `yum.repos.d` or `sources.list.d` to move aside, such as `C*`. The files \
             that the templates write are never moved.",
        ),
        derived("stock_repo_backup", Type::Path, "`bak` in their directory")
            .checked_as("move_files", "dest")
            .about("Where those files are moved to."),
        repository(derived(
            "kubernetes_repo_url",
            Type::Text,
            "`https://pkgs.k8s.io/core:/stable:/vMINOR/deb/` or `…/rpm/`",
        ))
        .about("The repository of the kubelet and kubeadm. Leave it empty if the host has one."),
        signing_key(derived(
            "kubernetes_repo_key_url",
            Type::Text,
            "`Release.key` or `repodata/repomd.xml.key` in that repository",
        ))
        .about("Its signing key, in text form. Leave it empty if the repository is not signed."),
    ],
};

const RUNTIME: Section = Section {
    title: "Container runtime",
    about: "A runtime that is already installed is kept, under whatever package name.",
    settings: &[
        Setting::new(
            "container_runtime",
            Type::Choice(&["containerd", "crio", "docker", "auto"]),
            Value("auto"),
        )
        .about(
            "The container runtime. `auto` is CRI-O if that is installed, Docker if cri-dockerd \
             is, and otherwise containerd. OKD nodes always get Docker.",
        ),
        derived(
            "container_runtime_package",
            Type::Text,
            "`containerd` or `docker.io` on Debian; `containerd.io` or `docker-ce` on Enterprise \
             Linux, but `docker` on EL7; the distribution's own on Fedora and Amazon Linux; \
             `cri-o` for CRI-O",
        )
        .or_list()
        .checked_as("package", "name")
        .about("The package to install if the host lacks the runtime."),
        repository(derived(
            "container_runtime_repo_url",
            Type::Text,
            "Docker's for the RPMs `containerd.io` and `docker-ce`, and otherwise none",
        ))
        .about("A repository for that package. If it is empty, none is added."),
        signing_key(derived(
            "container_runtime_repo_key_url",
            Type::Text,
            "`Release.key` in an apt repository, `repodata/repomd.xml.key` in one of CRI-O's \
             RPMs, and otherwise Docker's",
        ))
        .about("Its signing key, in text form. Leave it empty if the repository is not signed."),
        text("container_runtime_repo_suite", "/")
            .about("What follows the URL in apt's line, such as `bookworm stable`."),
        flag("hold_runtime", true).about(
            "Keep [automatic updates](repositories.md#automatic-updates) from upgrading or \
             restarting the runtime.",
        ),
        Setting::new("cni_bin_dir", Type::Path, Value("/opt/cni/bin")).about(
            "The directory of the CNI plugins. The default is where the package `kubernetes-cni` \
             puts them.",
        ),
        map("containerd_settings").about(
            "Settings to merge into containerd's `config.toml`, in the layout of the host's file. \
             They win over enlist's own.",
        ),
        map("docker_settings").about(
            "Settings to merge into Docker's `daemon.json`. They win over enlist's own. Leave out \
             what the unit passes as a flag, since Docker does not start with both.",
        ),
    ],
};

const PROXY: Section = Section {
    title: "Proxy and images",
    about: "These apply to a host until it has joined. Paths are relative to the working directory.",
    settings: &[
        text("http_proxy", "").about(
            "The proxy for HTTP, as `http://[USER:PASSWORD@]HOST:PORT`. Write `@`, `/`, quotes \
             and the like in a login as `%XX`.",
        ),
        text("https_proxy", "")
            .about("The proxy for HTTPS, in the same form. Registries need this one."),
        list("no_proxy").about(
            "More names, `.domains`, addresses and subnets to reach directly. Localhost, the API \
             endpoint, the pod and service ranges, `.svc`, the cluster's domain, the node's \
             subnet and its `node_ip` always are.",
        ),
        list("ca_certificates").about(
            "CA certificates for the host's trust store, each a PEM file on the controller or PEM \
             text. A file with a private key in it is refused.",
        ),
        list("registries").about("Logins, CAs and mirrors of image registries.").keys(&[
            (
                "name",
                "The host and any port, as in image names. Docker Hub is `docker.io`. With \
                 containerd, `_default` gives its mirrors to every registry without an entry.",
            ),
            ("username", "The login for every pod on the node, and for the sandbox image."),
            ("password", "The password of that login."),
            ("ca", "A PEM file or PEM text, trusted for this registry only."),
            ("insecure", "If true, any certificate is accepted, and so is plain HTTP."),
            (
                "mirrors",
                "URLs to try in order, before the registry. A path is put before the image's: \
                 with `https://m.example.test/hub`, `nginx` is \
                 `m.example.test/hub/library/nginx`. A mirror's login and CA go in an entry of \
                 its own.",
            ),
            (
                "hosts_toml",
                "The text of containerd's `hosts.toml`, in place of the one that the other keys \
                 make. With it, a mirror can replace the registry, or serve only pulls.",
            ),
        ]),
        list("image_archives").about(
            "Tar files on the controller, from `docker save` or `ctr images export`, plain or \
             gzipped. A host that already has the images is not sent the file.",
        ),
        list("pull_images")
            .about("More images to pull before the join. The host fails if one cannot be pulled."),
        flag("pull_cluster_images", true).null_is("false").about(
            "Pull the sandbox image, kube-proxy's and those of the DaemonSets before the join. \
             Turn it off if only the kubelet can log in, through a credential provider.",
        ),
    ],
};

const PROOF: Section = Section {
    title: "Proof",
    about: "",
    settings: &[
        flag("skip_proof", false).about(
            "Join without the taint `enlist/unproven` and run no probe pod, as `--skip-proof` \
             does. A node that still has the taint loses it.",
        ),
        text("probe_image", "").checked_as("kube_release", "image").about(
            "An image for the probe pod to run beside the sandbox image, to prove that the node \
             can pull it. No check needs one.",
        ),
        text("probe_namespace", "").checked_as("kube_release", "namespace").about(
            "Where the probe pod runs. The pull secrets of its default service account apply. If \
             it is empty, that is `kube-system`, or `openshift-node` on OKD.",
        ),
        text("probe_dns_name", "").checked_as("kube_release", "resolve").about(
            "The name that the probe pod resolves. An outside name tests the upstream servers \
             too. If it is empty, the pod resolves the API's Service.",
        ),
        list("probe_skip").checked_as("kube_release", "skip").about(
            "Any of `dns`, `pod_network`, `inbound`, `service` and `logs`, for a cluster whose \
             policies forbid that check. `pod_network` includes `inbound`.",
        ),
        number("probe_patience", "30")
            .checked_as("kube_release", "patience")
            .about("For how many seconds a failing check is retried."),
        list("proof_ignored_daemonsets")
            .checked_as("kube_daemons", "ignore")
            .about("DaemonSets that need not run on the node, each as `namespace/name`."),
    ],
};

const EDGE: Section = Section {
    title: "Edge nodes",
    about: "Edge nodes join only kubeadm clusters.",
    settings: &[
        map("edge_partitions").about("The edge partitions, by name.").keys(&[
            ("category", "`IES` or `HomeZone`. The nodes get it as a label and a taint."),
            ("border_group", "The value of the label `distribution.io/publicbordergroup`."),
            ("node_subnets", "The subnets of its nodes. No other node may lie in them."),
            (
                "pod_subnets",
                "Optional. They are only checked for overlaps, so tell the network plugin to hand \
                 them out.",
            ),
        ]),
        text("edge_partition", "")
            .about("This host's partition. If it is empty, the host is a central node."),
        Setting::new("edge_architectures", Type::Items, Value(r#"["x86_64"]"#))
            .about("The architectures that an edge node may have, as `uname -m` prints them."),
        number("edge_min_mbit", "40").checked_as("edge_link", "min_mbit").about(
            "How many Mbit/s the link from the controller to an edge node must carry. At 0 it is \
             not measured.",
        ),
        list("central_addons").about(
            "The Deployments that `edge-workload` keeps off every edge node, each as \
             `namespace/name`. List those that tolerate all taints.",
        ),
    ],
};

const GPU: Section = Section {
    title: "GPU nodes",
    about: "GPU nodes join only kubeadm clusters.",
    settings: &[
        flag("gpu_node", false).about(
            "The host has NVIDIA GPUs for pods. Its driver is checked, and NVIDIA's container \
             toolkit is installed.",
        ),
        repository(derived("gpu_toolkit_repo_url", Type::Text, "NVIDIA's"))
            .about("The toolkit's repository. Leave it empty if the host has one."),
        signing_key(text(
            "gpu_toolkit_repo_key_url",
            "https://nvidia.github.io/libnvidia-container/gpgkey",
        ))
        .about("Its signing key. Leave it empty if the repository is not signed."),
        number("gpu_capacity_timeout", "60")
            .checked_as("gpu_capacity", "timeout")
            .about("How many seconds to wait for the Node to report `nvidia.com/gpu`."),
    ],
};

const OKD: Section = Section {
    title: "OKD",
    about: "",
    settings: &[
        text("openshift_node_group_name", "node-config-compute").about(
            "The node group, which is a ConfigMap in `openshift-node`. It sets the kubelet's \
             flags and the node's role.",
        ),
        repository(derived(
            "okd_repo_url",
            Type::Text,
            "`paas/$basearch/openshift-origin311/` in the CentOS vault",
        ))
        .null_is("")
        .about("OKD's repository. Leave it empty if the host's repositories have the packages."),
        signing_key(text(
            "okd_repo_key_url",
            "https://www.centos.org/keys/RPM-GPG-KEY-CentOS-SIG-PaaS",
        ))
        .about("Its signing key. Leave it empty if the repository is not signed."),
        Setting::new(
            "centos_use_vault",
            Type::Bool,
            Expression {
                jinja: "ansible_distribution == 'CentOS' \
                        and ansible_distribution_major_version == '7' \
                        and not (enlist_settings.repo_files or enlist_settings.yum_repos)",
                words: "true on CentOS 7, unless `repo_files` or `yum_repos` is set",
            },
        )
        .null_is("false")
        .about("Replace CentOS's own repo files with the vault's `os`, `updates` and `extras`."),
        text("centos_vault_url", "https://vault.centos.org/7.9.2009")
            .checked_as("yum_repository", "baseurl")
            .about("The archive of CentOS 7, whose mirrors are gone."),
        signing_key(text("centos_vault_key_url", "file:///etc/pki/rpm-gpg/RPM-GPG-KEY-CentOS-7"))
            .about("The vault's signing key. Leave it empty for a copy that is not signed."),
        derived(
            "okd_tcp_ports",
            Type::Items,
            "`node_tcp_ports`, or else 10250, 80, 443, 1936, 9000-10000, 10256 and the network plugin's",
        )
        .checked_as("firewall_port", "port")
        .about("All TCP ports to open. The NodePort range is not among the defaults."),
        derived("okd_udp_ports", Type::Items, "`node_udp_ports`, or else the network plugin's")
            .checked_as("firewall_port", "port")
            .about("All UDP ports to open."),
        list("okd_serving_names").checked_as("okd_serving_csr", "other_names").about(
            "More names and addresses that the kubelet's serving certificate may hold, such as a \
             cloud's public address.",
        ),
        number("okd_log_level", "2").about("The kubelet's verbosity."),
    ],
};

const ROLLOUT: Section = Section {
    title: "Rollouts",
    about: "These apply to [`maintain`, `sync` and `upgrade`](rollouts.md).",
    settings: &[
        number("reboot_timeout", "600")
            .checked_as("kube_restart", "timeout")
            .about("How many seconds a node may take to come back from a reboot."),
        number("workload_timeout", "600")
            .checked_as("kube_maintenance", "timeout")
            .about("How many seconds to wait until the workloads that a drain has evicted are available again."),
        map("rollout_reach").about("What a hook may change besides the nodes, in the form of `scaleup_reach`."),
        list("upgrade_ignored_apis").about(
            "APIs that an upgrade may take away although a client has requested them, such as \
             `flowschemas.v1beta3.flowcontrol.apiserver.k8s.io`.",
        ),
    ],
};

const REMOVAL: Section = Section {
    title: "Removing nodes",
    about: "`enlist remove` and `enlist clear` read these.",
    settings: &[
        list("clear_keep_packages").about(
            "Packages that stay although enlist installed them. List one here if you have come to \
             rely on it.",
        ),
        list("clear_keep_paths").about(
            "A file stays as it is if its path contains one of these. That also holds for \
             `--reset-failed`.",
        ),
    ],
};

const INFRA: Section = Section {
    title: "Infrastructure nodes",
    about: "`enlist apply infra` reads these, on OpenShift 4.",
    settings: &[
        map("infra_pools").about("The pools, each under the name of an inventory group.").keys(&[
            ("runs", "Any of `router`, `registry`, `monitoring` and `logging`."),
            (
                "tainted",
                "Adds the taint `node-role.kubernetes.io/infra=reserved:NoSchedule`, and a \
                 toleration to what the pool runs.",
            ),
            (
                "drops_worker_label",
                "Removes the worker label. The nodes then get updates only through the \
                 MachineConfigPool `infra`, and DaemonSets that select workers leave them.",
            ),
        ]),
        flag("infra_accept_registry_loss", false)
            .about("Move a registry that keeps its images on `emptyDir`, which deletes them."),
        number("infra_move_timeout", "900")
            .about("How many seconds to wait for each component's pods to be ready in their pool."),
    ],
};
