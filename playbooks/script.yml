# `enlist script` turns these plays into shell for a blank machine of each OS family, and sets `scripted_host`.
# The first becomes `install`. `clear` runs the second, and then undoes the first.

- name: Install
  hosts: "{{ scripted_host }}"
  become: true
  vars:
    # Only the controller could prove the node and label it, and it is not involved when the script runs.
    skip_proof: true
    join_labels: "{{ enlist_settings.node_labels }}"
  tasks:
    - use: site-settings
    - use: edge-settings
    - name: Read the cluster
      kube_cluster:
      register: cluster_info
    - name: Name the node
      kube_identity:
      register: node_identity
    - name: Check the machine
      kube_preflight:
        name: "{{ node_identity.name }}"
        machine_id: ""
        addresses: []
        min_free_mib: "{{ enlist_settings.min_free_mib }}"
        swap: "{{ 'allow' if enlist_settings.disable_swap or cluster_info.allows_swap else 'refuse' }}"
      register: node_info
    - use: role-checks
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
