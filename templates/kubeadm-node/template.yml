description: Prepare a host for a kubeadm cluster, and join it. A host that is already a member is not changed.

params:
  cluster:
    type: map
    description: The result of `kube_cluster`.
  node:
    type: map
    description: The result of `kube_preflight`.
  name_servers:
    type: list
    description: The DNS hosts' addresses. If it is empty, the host's DNS is not changed.
  stops_before_join: { setting: prepare_only }

tasks:
  - when: not node.member
    block:
      - use: node-reset
        when: node.needs_reset
      - use: before-prepare
      # The repositories may need the DNS host, and dnsmasq needs the repositories.
      - use: dns-client
        with: { servers: "{{ name_servers }}", forwarder: false }
        when: name_servers | length > 0
      - use: node-proxy
        with: { cluster: "{{ cluster }}", domain: "{{ cluster.dns_domain }}" }
      - use: base-packages
      - use: dns-client
        with: { servers: "{{ name_servers }}" }
        when: name_servers | length > 0
      - use: host-settings
      - use: kernel-settings
      - use: container-runtime
        with: { cgroup_driver: "{{ cluster.cgroup_driver }}", sandbox_image: "{{ cluster.sandbox_image }}" }
      - use: node-gpu
        with: { cgroup_driver: "{{ cluster.cgroup_driver }}" }
        when: enlist_settings.gpu_node
      - use: kubernetes-packages
        with: { version: "{{ cluster.version }}" }
      - use: node-images
        with:
          needed: "{{ [cluster.sandbox_image] | select | list + cluster.kube_proxy_images }}"
          optional: "{{ cluster.daemon_images }}"
      - use: node-network
        with: { plugins: "{{ cluster.network_plugins }}", node_ports: "{{ cluster.node_port_range }}" }
      - use: before-join
      - use: kubeadm-join
        with: { name: "{{ node.name }}" }
        when: not stops_before_join
