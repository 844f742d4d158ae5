description: Prepare a host for an OKD 3.11 cluster, and join it. A member only gets a serving certificate that it lacks.

params:
  cluster:
    type: map
    description: What `kube_cluster` registered.
  node:
    type: map
    description: What `kube_preflight` registered.
  name_servers:
    type: list
    description: The DNS hosts' addresses. Empty keeps the host's present servers as its upstreams.
  serving_names:
    type: list
    default: "{{ okd_serving_names | default([]) }}"
    description: Names and addresses that the kubelet's certificate may hold, beyond the host's own.
  stops_before_join:
    type: bool
    default: "{{ prepare_only | default(false) }}"
    description: Only prepare the host.

tasks:
  - when: not node.member
    block:
      - use: node-reset
        with: { keeps_okd_dns: true }
        when: node.needs_reset
      - use: before-prepare
      # The repositories may need the DNS host, and dnsmasq needs the repositories.
      - use: dns-client
        with: { servers: "{{ name_servers }}", node_local: true, forwarder: false }
        when: name_servers | length > 0
      - use: node-proxy
        with: { cluster: "{{ cluster }}", domain: "{{ node.dns_domain }}", runtime: docker, node_unit: origin-node }
      - use: okd-packages
        with: { version: "{{ cluster.version }}" }
      - use: okd-dns
        with: { upstreams: "{{ name_servers }}", domain: "{{ node.dns_domain }}" }
      - use: host-settings
      - use: kernel-settings
      - use: container-runtime
        with: { runtime: docker, cgroup_driver: "{{ node.cgroup_driver }}", auth_file: /var/lib/origin/.docker/config.json }
      - use: node-images
        with: { store: docker, auth_folder: /var/lib/origin/.docker }

      # The boolean comes with docker's policy.
      - name: Let containers manage cgroups
        seboolean: { name: container_manage_cgroup, state: true, persistent: true }
        when: >-
          selinux_state | default('') != 'disabled'
          and (ansible_selinux.status == 'enabled' or selinux_reboot.rebooted | default(false))

      - use: node-network
        with:
          plugins: "{{ cluster.network_plugins or ['openshift-sdn'] }}"
          node_ports: ""
          more_tcp_ports: [80, 443, 1936, 9000-10000] # the router, its statistics, metrics exporters
          tcp_ports: "{{ okd_tcp_ports | default(node_tcp_ports) | default(omit) }}"
          udp_ports: "{{ okd_udp_ports | default(node_udp_ports) | default(omit) }}"

      - use: before-join
      - use: okd-join
        with:
          name: "{{ node.name }}"
          group: "{{ node.group }}"
          version: "{{ cluster.version }}"
          hold: "{{ [] if skip_proof | default(false) | bool else [cluster.hold_taint] }}"
        when: not stops_before_join

  # The cluster restarts a new node's kubelet, which then asks again with another key.
  - name: Approve the node's serving certificate
    okd_serving_csr: { name: "{{ node.name }}", other_names: "{{ serving_names }}" }
    retries: 2
    delay: 1
    when: not stops_before_join
