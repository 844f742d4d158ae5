# `enlist sync` runs this playbook. `rollout_marked` has the Node of each host that needs only its labels and taints
# changed, and `rollout-check.yml` lists the other variables.

- import_playbook: rollout-check.yml
- import_playbook: rollout-start.yml

- name: Label the nodes that need no drain
  hosts: "{{ rollout_marked | list }}"
  reach:
    cluster: [kube_node]
  become: true
  gather_subset: [network]
  tasks:
    - use: node-marks
      with: { name: "{{ rollout_marked[inventory_hostname] }}" }

- name: Change the nodes' settings
  hosts: "{{ rollout_hosts }}"
  serial: "{{ rollout_serial }}"
  reach:
    hosts: "{{ {'control_plane:nodes:new_*': 'all'} | combine(enlist_settings.rollout_reach) }}"
    cluster: all
  become: true
  gather_facts: false
  tasks:
    - use: node-drain # registers node_maintenance
    - use: node-settings
      with: { cluster: "{{ cluster_info }}" }
      when: not node_maintenance.is_back
    - use: node-marks
      with: { name: "{{ rollout_node.name }}" }
    - use: node-return

- import_playbook: rollout-end.yml
