# `enlist maintain` runs this playbook. `rollout_maintain` has its flags, and `rollout-check.yml` lists the other variables.

- import_playbook: rollout-check.yml
- import_playbook: rollout-start.yml

- name: Maintain the nodes
  hosts: "{{ rollout_hosts }}"
  serial: "{{ rollout_serial }}"
  # The operator's own playbook may do all that `enlist apply` would let it.
  reach: >-
    {{ {'hosts': {'all': 'all'}, 'cluster': 'all', 'controller': 'all'} if rollout_maintain.playbook else
       {'hosts': {'control_plane:nodes:new_*': 'all'} | combine(enlist_settings.rollout_reach), 'cluster': 'all'} }}
  gather_facts: false
  tasks:
    - use: node-drain # registers node_maintenance
      become: true
    - when: not node_maintenance.is_back
      block:
        - name: Upgrade the system's packages
          kube_patch:
            updates: "{{ rollout_node.updates | default([]) }}"
            holds_runtime: "{{ enlist_settings.hold_runtime }}"
          become: true
          when: rollout_maintain.patch
        - import_plays: "{{ rollout_maintain.playbook }}"
    - use: node-return
      with:
        reboot: "{{ rollout_maintain.reboot }}"
        restarts_runtime: true
        packages: "{{ rollout_node.updates | default([]) | map(attribute='name') | list }}"
      become: true

- import_playbook: rollout-end.yml
