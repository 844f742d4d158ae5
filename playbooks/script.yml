# `enlist script` writes these plays out for a blank machine of each system, and sets `scripted_host`.
# The first becomes `install`. `clear` runs the second, and then undoes the first.

- name: Install
  hosts: "{{ scripted_host }}"
  become: true
  vars:
    # Only the controller could prove the node and label it, and it takes no part.
    skip_proof: true
    join_labels: "{{ node_labels | default({}) }}"
  tasks:
    - use: site-settings
    - use: edge-settings
    - name: Read the cluster
      kube_cluster:
      register: cluster_info
    - name: Check the machine
      kube_preflight:
        name: "{{ node_name | default(node_hostname) | default(inventory_hostname) }}"
        machine_id: ""
        addresses: []
        min_free_mib: "{{ min_free_mib | default(2048) }}"
        swap: "{{ 'allow' if disable_swap | default(true) | bool or cluster_info.allows_swap else 'refuse' }}"
      register: node_info
    - use: role-checks
      with: { flavour: "{{ cluster_info.flavour }}" }
    - use: kubeadm-node
      with:
        cluster: "{{ cluster_info }}"
        node: "{{ node_info }}"
        name_servers: []

- name: Reset
  hosts: "{{ scripted_host }}"
  become: true
  gather_facts: false
  tasks:
    - use: node-reset
