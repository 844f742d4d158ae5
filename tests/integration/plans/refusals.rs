//! What can be known to be invalid is refused before the first change.

use super::play;
use crate::support::{Lab, Project};

/// Each is a line of an inventory.
const VARIABLES: &[&str] = &[
    "node_labels = { 'no spaces' = 'a' }",
    "join_labels = { rack = 'no spaces' }",
    "node_taints = ['a=b:Never']",
    "node_name = 'no_underscores'",
    "node_hostname = '-a'",
    "node_ip = '10.0.0.256'",
    "node_tcp_ports = [70000]",
    "okd_udp_ports = ['9-1']",
    "node_port_sources = ['10.0.0.0/33']",
    "dns_allowed_subnets = ['a.test']",
    "dns_servers = ['a.test']",
    "dns_search = ['no spaces']",
    "kubernetes_repo_url = 'a.test/deb'",
    "kubernetes_repo_key_url = 'htps://a.test/key'",
    "gpu_toolkit_repo_url = 'http://a.test:99999/'",
    "apt_repos = [{ name = 'a', repo = 'http://a.test/' }]",
    "apt_repos = [{ repo = 'deb http://a.test/ ./' }]",
    "yum_repos = [{ name = 'a', base_url = 'http://a.test/' }]",
    "base_packages = ['tree=one two']",
    "local_packages = ['lost.deb']",
    "kernel_modules = ['no spaces']",
    "kernel_settings = { 'no spaces' = 1 }",
    "kubelet_extra_args = { 'no spaces' = 1 }",
    "cri_socket = 'containerd.sock'",
    "node_ready_timeout = -1",
    "gpu_capacity_timeout = '5m'",
    "probe_image = 'No Image'",
    "proof_ignored_daemonsets = ['agent']",
];

/// Each follows a command that registers `r`, so some part of it is unknown.
const TASKS: &[&str] = &[
    "kube_node: { name: '{{ r.stdout }}', labels: { 'no spaces': a } }",
    "kube_node: { name: no_underscores, labels: '{{ r.stdout | from_json }}' }",
    "kube_node: { name: '{{ r.stdout }}', timeout: -1 }",
    "{ kube_join: { name: a, taints: ['a:Never'] }, when: r.rc == 0 }",
    "firewall_port: { port: '{{ r.stdout }}', sources: [10.0.0.0/33] }",
    "firewall_port: { port: 70000, sources: '{{ r.stdout_lines }}' }",
    "iptables: { chain: '{{ r.stdout }}', source: 10.0.0.0/33, jump: ACCEPT }",
    "get_url: { url: 'a.test/f', dest: '/srv/{{ r.stdout }}' }",
    "get_url: { url: '{{ r.stdout }}', dest: /srv/a, checksum: 'sha256:12' }",
    "helm_release: { name: '{{ r.stdout }}', chart: /srv/a, version: latest }",
    "package: { name: 'tree=one two', state: '{{ r.stdout }}' }",
    "copy: { src: '{{ r.stdout }}', dest: /srv/a, mode: '0999' }",
    "copy: { src: lost, dest: '/srv/{{ r.stdout }}' }",
    "{ file: { path: '/srv/{{ item }}', mode: '{{ wrong_mode }}' }, loop: '{{ r.stdout_lines }}' }",
    "{ file: { path: '{{ item }}', mode: '0999' }, loop: [/srv/a], when: r.rc == 0 }",
    "lineinfile: { path: /srv/a, regexp: '(', line: '{{ r.stdout }}' }",
    "wait_for: { host: '{{ r.stdout }}', port: 0 }",
    "{ wait_for: { timeout: -5 }, when: r.rc == 0 }",
    "{ use: kubernetes-packages, with: { version: latest } }",
    "{ command: id, retries: 1, delay: -1 }",
    "{ command: id, environment: { no-dashes: a }, when: r.rc == 0 }",
];

/// These are valid for some result of the command, or a condition may keep them from running.
const NO_MISTAKES: &str = r#"
- replace: { path: /srv/a, regexp: '{{ r.stdout }}', replace: '\2' }
- file: { path: /srv/a, src: /srv/b, state: '{{ r.stdout }}' }
- lineinfile: { path: /srv/a, regexp: a, state: '{{ r.stdout }}' }
- helm_release: { name: a, chart: /srv/a, repo_url: '{{ r.stdout or omit }}' }
- kube_object: { kind: '{{ r.stdout }}', name: a, state: restarted }
- blockinfile: { path: /srv/a, marker_begin: '{{ r.stdout }}', marker_end: '{{ r.stderr }}', block: a }
- { file: { path: /srv/a, mode: '{{ wrong_mode }}' }, when: r.rc == 0 and wrong_mode != 'rwx' }
- { get_url: { url: '{{ no_url }}', dest: /srv/a }, when: r.rc == 0, vars: { no_url: '' } }
- { apt_keyring: { url: '{{ key }}', path: /a.asc }, when: r.rc == 0, vars: { key: 'file:///a' } }
- { copy: { src: lost, dest: /srv/a }, when: r.rc == 0 }
"#;

#[test]
fn offline_an_invalid_variable_of_the_scale_up_is_refused_at_its_line() {
    let project = Project::new();
    let validate = |line: &str| {
        project.write(
            "hosts.toml",
            format!("[control_plane.hosts.cp1]\n[new_nodes.hosts.n1]\n{line}\n"),
        );
        project.offline("validate -i hosts.toml")
    };
    for line in VARIABLES {
        let ran = validate(line);
        assert!(ran.status == 2 && ran.stderr.contains("hosts.toml:3"), "{line}: {ran}");
    }
    validate(
        "kernel_modules = 'a,b'\nnode_name = 'Node.A'\nnode_tcp_ports = []\nkubernetes_repo_url = ''
        gpu_node = true\ngpu_toolkit_repo_key_url = 'file:///etc/key'\nnode_ip = '{{ ansible_eth1.ipv4.address }}'",
    )
    .succeeds();
}

#[test]
fn offline_an_invalid_argument_is_refused_though_the_rest_of_its_task_is_unknown() {
    let project = Project::new();
    project.write("hosts.toml", "[lab.hosts.n1]\nwrong_mode = 'rwx'\n[control_plane.hosts.cp1]\n");
    let validate = |tasks: &str| {
        project.write(
            "site.yml",
            format!("- hosts: lab\n  tasks:\n  - {{ command: id, register: r }}\n{tasks}\n"),
        );
        project.offline("validate site.yml -i hosts.toml")
    };
    for task in TASKS {
        let ran = validate(&format!("  - {task}"));
        let place = if task.contains("wrong_mode") { "hosts.toml:2" } else { "site.yml:4" };
        assert!(ran.status == 2 && ran.stderr.contains(place), "{task}: {ran}");
    }
    validate(&NO_MISTAKES.replace("\n-", "\n  -")).succeeds();
}

#[test]
fn with_yes_a_mistake_is_refused_before_the_first_change() {
    let lab = Lab::light(&["cp1", "n1"]);
    let before = lab.changes("n1");
    let copies = |family: &str| {
        let tasks = "- setup:\n- copy: { dest: /srv/first, content: a }\n- copy: { src: lost, dest: /srv/a }";
        lab.write("site.yml", play(&format!("{tasks}\n  when: ansible_os_family == '{family}'")));
        lab.enlist("apply site.yml --yes -l n1")
    };
    copies("Debian").exits(2).says("site.yml:").says("lost");
    assert_eq!(lab.changes("n1"), before);
    copies("RedHat").succeeds();

    let before = lab.changes("n1");
    lab.cluster_inventory("[new_nodes.hosts.n1]\njoin_labels = { 'no spaces' = 'a' }");
    lab.enlist("scaleup --yes").exits(2).says("inventory.toml:").says("`no spaces`");
    assert_eq!(lab.changes("n1"), before);
}
