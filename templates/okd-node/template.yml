description: Prepare a host for an OKD 3.11 cluster, and join it. A member only gets a serving certificate, if it has none.

params:
  cluster:
    type: map
    description: The result of `kube_cluster`.
  node:
    type: map
    description: The result of `kube_preflight`.
  name_servers:
    type: list
    description: The DNS hosts' addresses. If it is empty, the host's current name servers become its upstream servers.
  serving_names: { setting: okd_serving_names }
  stops_before_join: { setting: prepare_only }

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

      # The boolean comes with Docker's SELinux policy.
      - name: Let containers manage cgroups
        seboolean: { name: container_manage_cgroup, state: true, persistent: true }
        when: >-
          enlist_settings.selinux_state != 'disabled'
          and (ansible_selinux.status == 'enabled' or selinux_reboot.rebooted | default(false))

      - use: node-network
        with:
          plugins: "{{ cluster.network_plugins or ['openshift-sdn'] }}"
          node_ports: ""
          more_tcp_ports: [80, 443, 1936, 9000-10000] # the router, its statistics, metrics exporters
          tcp_ports: "{{ enlist_settings.okd_tcp_ports | default(omit) }}"
          udp_ports: "{{ enlist_settings.okd_udp_ports | default(omit) }}"

      - use: before-join
      - use: host-checks
        with: { stage: prepared, cluster: "{{ cluster }}", name: "{{ node.name }}" }
      - use: okd-join
        with:
          name: "{{ node.name }}"
          group: "{{ node.group }}"
          version: "{{ cluster.version }}"
          hold: "{{ [] if enlist_settings.skip_proof else [cluster.hold_taint] }}"
          serving_names: "{{ serving_names }}"
        when: not stops_before_join

  # The cluster restarts a new node's kubelet, which then asks again with another key.
  - name: Approve the node's serving certificate
    okd_serving_csr: { name: "{{ node.name }}", other_names: "{{ serving_names }}" }
    retries: 2
    delay: 1
    when: not stops_before_join
