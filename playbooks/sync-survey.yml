# `enlist sync` plans this playbook first, and never applies it. Each of `chosen_hosts` that would change is then drained.

- import_playbook: overview.yml

- name: Compare the nodes' settings
  hosts: "{{ chosen_hosts }}"
  become: true
  gather_subset: [network]
  tasks:
    - use: site-settings
    - name: Read the cluster
      kube_cluster:
      run_once: true
      register: cluster_info
    - use: node-settings
      with: { cluster: "{{ cluster_info }}" }
      when: membership.standing.is_member
