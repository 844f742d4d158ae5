# `enlist plan --existing` plans this playbook, and no command applies it. It shows how the hosts in `nodes`
# differ from what the scale-up would make of them today, and all that `enlist sync` would do to any node.

- name: Check the nodes
  hosts: nodes:!control_plane
  become: true
  gather_subset: [network]
  tasks:
    - use: site-settings
    - name: Read the cluster
      kube_cluster:
      run_once: true
      register: cluster_info
    - use: preflight # registers node_info
    - name: Check that the host is a member
      assert:
        that: node_info.member
        fail_msg: The host is listed in `nodes`, but it has not joined the cluster.
        quiet: true

- name: Find the DNS host's address
  id: dns_address
  hosts: dns
  gather_subset: [network]

- name: Plan the preparation
  hosts: nodes:!control_plane
  needs: [dns_address]
  become: true
  gather_facts: false
  vars:
    dns_addresses: "{{ groups.dns | map('extract', hostvars, ['ansible_default_ipv4', 'address']) }}"
    # The kubelet pulls these again by itself, and removes the unused ones.
    pull_cluster_images: false
  tasks:
    # These templates skip a member, so each node is presented as a host that has not joined yet.
    - use: kubeadm-node
      with: &preparation
        cluster: "{{ cluster_info }}"
        node: "{{ node_info | combine({'member': false, 'needs_reset': false}) }}"
        name_servers: "{{ enlist_settings.dns_servers | default(dns_addresses) }}"
        stops_before_join: true
      when: cluster_info.flavour == 'kubeadm'
    - use: okd-node
      with: *preparation
      when: cluster_info.flavour == 'okd3'
    - name: Sync the kubelet's flags
      kube_kubelet_flags: { arguments: "{{ enlist_settings.kubelet_extra_args }}" }
      when: cluster_info.flavour == 'kubeadm'
    - use: node-marks
      with: { name: "{{ node_info.name }}" }

# The command makes this group, of the hosts in `control_plane` other than the controller.
- name: Plan the control plane's settings
  hosts: remote_control_plane
  needs: []
  become: true
  gather_subset: [network]
  tasks:
    - name: Find the host's Node
      kube_member:
      register: membership
    - when: membership.standing.is_member
      block:
        - name: Read the cluster
          kube_cluster:
          register: cluster_info
        - use: node-settings
          with: { cluster: "{{ cluster_info }}" }
        - use: node-marks
          with: { name: "{{ membership.standing.node }}" }
