# `enlist replace --dead` runs this playbook, with the variables of replace.yml. The dead node goes first, because
# its etcd member would keep a new one out, and its successor may have its name.

- name: Record the old node
  hosts: "{{ replacement.new }}"
  reach: { cluster: [kube_handover] }
  any_errors_fatal: true
  become: true
  gather_facts: false
  tasks:
    - name: Record its labels and taints
      kube_handover:
        old: "{{ replacement.old }}"
        new: "{{ replacement.new }}"
        node: "{{ replacement.node or omit }}"
        state: recorded
        if_missing: "{{ replacement.if_missing }}"
        own_taints: "{{ enlist_settings.node_taints }}"
      register: replaced_node

- import_playbook: remove.yml

- import_playbook: scaleup.yml

- name: Delete the record of the old node
  hosts: "{{ replacement.new }}"
  reach: { cluster: [kube_handover] }
  become: true
  gather_facts: false
  tasks:
    - name: Delete the record of the old node
      kube_handover:
        old: "{{ replacement.old }}"
        new: "{{ replacement.new }}"
        node: "{{ replacement.node or omit }}"
        state: absent
      when: not enlist_settings.prepare_only
