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
  control_plane:
    type: map
    default: {}
    description: The result of `kube_control_plane_check`, for a host that is only prepared here, and that `control-plane-join` joins.

exports: [adopted]

vars:
  is_control_plane: "{{ control_plane | length > 0 }}"
  is_unfinished: "{{ node.unfinished_at | default(none) is not none }}"
  joins_now: "{{ not stops_before_join and not is_control_plane }}"
  endpoint: "{{ node.endpoint | default(cluster.endpoint) }}"
  sandbox_image: "{{ adopted.sandbox_image or cluster.sandbox_image }}"

tasks:
  - name: Delete the CAs that a killed run has uploaded
    kube_uploaded_certs:
    when: is_control_plane

  - when: not node.member
    block:
      # A join to the control plane that was cut short may have left a member and a Node.
      - when: is_unfinished
        block:
          - use: control-plane-stop
            with: { name: "{{ node.name }}" }
          - name: Stop the kubelet
            kube_reset: { state: stopped, control_plane: true }
          - name: Delete the Node
            kube_leave: { name: "{{ node.name }}", state: absent, control_plane: true }
      - use: node-reset
        with: { control_plane: "{{ is_unfinished }}" }
        when: node.needs_reset
      # A control-plane host's own API server has the port of a worker's load balancer.
      - use: node-adopt # registers adopted
        with:
          cluster: "{{ cluster }}"
          endpoint: "{{ endpoint }}"
          skipped_parts: "{{ enlist_settings.adopt_skip + (['balancer'] if is_control_plane else []) }}"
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
      # `enlist sync` rewrites the registries, and must tell these from those that the inventory has dropped.
      - name: Record the registries that the node has adopted
        copy: { dest: /etc/enlist/adopted-registries.json, content: "{{ adopted.registries | to_json }}\n", mode: "0600" }
        when: adopted.registries | length > 0
      - use: node-gpu
        with: { cgroup_driver: "{{ cluster.cgroup_driver }}" }
        when: enlist_settings.gpu_node
      - use: kubernetes-packages
        with: { version: "{{ cluster.version }}", with_kubectl: "{{ is_control_plane }}" }
      - use: node-images
        with:
          needed: "{{ [sandbox_image] | select | list + cluster.kube_proxy_images + adopted.images + control_plane.images | default([]) }}"
          optional: "{{ cluster.daemon_images }}"
      - use: api-forwarder
        with: { listener: "{{ adopted.forwarder[0] }}", target: "{{ adopted.forwarder[1] }}" }
        when: adopted.forwarder is not none
      - use: node-network
        with:
          plugins: "{{ cluster.network_plugins }}"
          node_ports: "{{ cluster.node_port_range }}"
          pod_subnets: "{{ cluster.pod_subnets }}"
          more_tcp_ports: "{{ control_plane.ports | default([]) }}"
      - name: Copy the files that the control plane uses
        kube_control_plane_files:
          name: "{{ node.name }}"
          paths: "{{ enlist_settings.control_plane_files + [enlist_settings.kubeadm_patches] }}"
        when: is_control_plane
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
        when: joins_now

  # A kubelet that is restarted asks again, with another key.
  - name: Approve the node's serving certificate
    kube_serving_csr:
      name: "{{ node.name }}"
      other_names: "{{ enlist_settings.kubelet_serving_names }}"
      requested: "{{ omit if node.member else true }}"
    retries: 2
    delay: 1
    when: not stops_before_join and (node.member or joins_now and adopted.requests_serving_certificate)
