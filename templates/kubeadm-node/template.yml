description: Prepare a host for a kubeadm cluster, and join it. A member only gets a serving certificate that it lacks.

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

vars:
  endpoint: "{{ node.endpoint | default(cluster.endpoint) }}"
  sandbox_image: "{{ adopted.sandbox_image or cluster.sandbox_image }}"

tasks:
  - when: not node.member
    block:
      - use: node-reset
        when: node.needs_reset
      - use: node-adopt # registers adopted
        with: { cluster: "{{ cluster }}", endpoint: "{{ endpoint }}" }
      - use: before-prepare
      # The repositories may need the DNS host, and dnsmasq needs the repositories.
      - use: dns-client
        with: { servers: "{{ name_servers }}", forwarder: false }
        when: name_servers | length > 0
      - use: node-proxy
        with: { cluster: "{{ cluster | combine({'endpoint': endpoint}) }}", domain: "{{ cluster.dns_domain }}" }
      - use: base-packages
      - use: dns-client
        with: { servers: "{{ name_servers }}" }
        when: name_servers | length > 0
      - use: host-settings
      - use: kernel-settings
        with: { settings: "{{ adopted.kernel_settings | combine(enlist_settings.kernel_settings) }}" }
      - use: container-runtime
        with:
          cgroup_driver: "{{ cluster.cgroup_driver }}"
          sandbox_image: "{{ sandbox_image }}"
          image_registries: "{{ enlist_settings.registries + adopted.registries }}"
      - use: node-gpu
        with: { cgroup_driver: "{{ cluster.cgroup_driver }}" }
        when: enlist_settings.gpu_node
      - use: kubernetes-packages
        with: { version: "{{ cluster.version }}" }
      - use: node-images
        with:
          needed: "{{ [sandbox_image] | select | list + cluster.kube_proxy_images + adopted.images }}"
          optional: "{{ cluster.daemon_images }}"
      - use: api-forwarder
        with: { listener: "{{ adopted.forwarder[0] }}", target: "{{ adopted.forwarder[1] }}" }
        when: adopted.forwarder is not none
      - use: node-network
        with:
          plugins: "{{ cluster.network_plugins }}"
          node_ports: "{{ cluster.node_port_range }}"
          pod_subnets: "{{ cluster.pod_subnets }}"
      - use: before-join
      - use: host-checks
        with:
          stage: prepared
          cluster: "{{ cluster }}"
          name: "{{ node.name }}"
          arguments: "{{ adopted.kubelet_arguments | combine(enlist_settings.kubelet_extra_args) }}"
          address: "{{ adopted.node_ip or enlist_settings.node_ip }}"
      - use: kubeadm-join
        with:
          name: "{{ node.name }}"
          arguments: "{{ adopted.kubelet_arguments | combine(enlist_settings.kubelet_extra_args) }}"
          address: "{{ adopted.node_ip or enlist_settings.node_ip }}"
          endpoint: "{{ endpoint }}"
          kubelet_server: "{{ adopted.kubelet_server or '' }}"
        when: not stops_before_join

  # A kubelet that is restarted asks again, with another key.
  - name: Approve the node's serving certificate
    kube_serving_csr:
      name: "{{ node.name }}"
      other_names: "{{ enlist_settings.kubelet_serving_names }}"
      requested: "{{ omit if node.member else true }}"
    retries: 2
    delay: 1
    when: not stops_before_join and (node.member or adopted.requests_serving_certificate)
