description: >-
  Join a host that `kubeadm-node` has prepared to the control plane, after a snapshot of etcd, and wait until it does
  its share of the work.

params:
  node:
    type: map
    description: The result of `kube_preflight`.
  control_plane:
    type: map
    description: The result of `kube_control_plane_check`.
  snapshots: { setting: etcd_snapshot_dir }
  seconds: { setting: node_ready_timeout }

vars:
  # A successor gets the old node's taints, even if that had none.
  usual_taints: "{{ [] if replaced_node.taints is defined else control_plane.taints }}"

tasks:
  - name: Keep the after-control-plane-ready hook pending until it has run
    pending_hook:
      name: after-control-plane-ready
      state: "{{ omit if node.member else 'pending' }}"
    register: ready_hook

  - when: not node.member
    block:
      - name: Save a snapshot of etcd before the join
        etcd_snapshot: { folder: "{{ snapshots }}", label: "before-adding-{{ node.name }}" }
      - use: kubeadm-join
        with:
          name: "{{ node.name }}"
          arguments: "{{ adopted.kubelet_arguments | combine(enlist_settings.kubelet_extra_args) }}"
          address: "{{ adopted.node_ip or enlist_settings.node_ip }}"
          endpoint: "{{ node.endpoint | default('') }}"
          taints: "{{ usual_taints + enlist_settings.node_taints }}"
          control_plane_address: "{{ control_plane.address }}"
      - name: Approve the node's serving certificate
        kube_serving_csr:
          name: "{{ node.name }}"
          other_names: "{{ enlist_settings.kubelet_serving_names }}"
          requested: true
        retries: 2
        delay: 1
        when: adopted.requests_serving_certificate

  - name: Wait until the host is part of the control plane
    kube_control_plane_ready: { name: "{{ node.name }}", timeout: "{{ seconds }}" }

  - when: ready_hook.pending
    block:
      # kube-vip may take over the cluster's address at once, so it starts only now.
      - name: Copy kube-vip's manifest
        kube_control_plane_files: { name: "{{ node.name }}", kube_vip_address: "{{ control_plane.address }}" }
      - use: after-control-plane-ready
      - meta: flush_handlers
      - name: Record that the after-control-plane-ready hook has run
        pending_hook: { name: after-control-plane-ready, state: done }
