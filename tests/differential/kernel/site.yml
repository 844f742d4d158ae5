- hosts: lab
  gather_facts: false
  become: true
  tasks:
    - {sysctl: {name: net.ipv4.ip_default_ttl, value: 70}, register: set}
    - {sysctl: {name: net.ipv4.tcp_retries2, state: absent}, register: unset}
    - ansible.posix.sysctl: {name: net.ipv4.ip_forward, value: true, sysctl_file: /etc/sysctl.d/own.conf, sysctl_set: true}
    - sysctl: {name: net.ipv4.ip_local_port_range, value: 20000 60000, sysctl_file: /etc/sysctl.d/own.conf, reload: false}
    - {modprobe: {name: fresh, params: a=1, persistent: present}, register: loaded}
    - {modprobe: {name: inner}, register: built_in}
    - {modprobe: {name: stale, state: absent, persistent: absent}, register: unloaded}
    - {mount: {path: /out/new, src: new, fstype: tmpfs, opts: size=1m, state: mounted}, register: mounted}
    - {mount: {path: /out/later, src: later, fstype: tmpfs, boot: false, passno: 2, state: present}, register: listed}
    - {mount: {path: /out/live, state: unmounted}, register: unmounted}
    - {mount: {path: /out/old, state: absent}, register: removed}
    - mount: {path: /out/listed, state: absent_from_fstab}
    - mount: {name: swap, fstype: swap, state: absent}
    - mount: {path: /out/brief, src: brief, fstype: tmpfs, state: ephemeral}
    - mount: {path: /out/new, opts: ro, state: remounted}
    - {selinux: {state: permissive, policy: default}, register: permissive}
    - {selinux: {state: disabled}, register: disabled}
    - {iptables: {chain: OWN, chain_management: true}, register: chain}
    - iptables: {chain: OWN, protocol: tcp, destination_ports: ["80", "8000:8080"], ctstate: [NEW], jump: ACCEPT, comment: the web}
      register: rule
    - iptables: {chain: INPUT, action: insert, source: "!198.18.0.0/16", protocol: tcp, syn: match, reject_with: tcp-reset}
    - {iptables: {chain: INPUT, protocol: udp, destination_port: "9", jump: DROP, state: absent}, register: rule_removed}
    - iptables: {table: nat, chain: PREROUTING, in_interface: eth9, protocol: tcp, destination_port: "80", jump: REDIRECT, to_ports: "8080"}
    - {iptables: {chain: FORWARD, policy: DROP}, register: policy}
