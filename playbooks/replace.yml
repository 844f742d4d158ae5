# `enlist replace` runs this playbook for a live node. It sets `replacement`, which has the `old` and the `new` host
# and the old `node`, and `removal`, as `enlist remove` does. The new host is the only one in its group.

- name: Read the old node
  hosts: "{{ replacement.new }}"
  reach: {}
  become: true
  gather_facts: false
  tasks:
    - name: Read its labels and taints
      kube_handover:
        old: "{{ replacement.old }}"
        new: "{{ replacement.new }}"
        node: "{{ replacement.node }}"
        state: read
        if_missing: "{{ replacement.if_missing }}"
        own_taints: "{{ enlist_settings.node_taints }}"
      register: replaced_node

- import_playbook: scaleup.yml

# A host that has failed takes no part in this play.
- name: Note that the new node is in service
  hosts: "{{ replacement.new }}"
  reach: {}
  gather_facts: false
  tasks:
    - name: Note that the new node is in service
      set_fact:
        is_in_service: "{{ not enlist_settings.prepare_only and not enlist_settings.skip_proof }}"

- name: Keep the old node unless the new one is proven
  hosts: "{{ removal.nodes | list }}"
  reach: {}
  gather_facts: false
  tasks:
    - name: Check that the new node is proven
      assert:
        that: hostvars[replacement.new].is_in_service | default(false)
        fail_msg: "This node stays in the cluster, since {{ replacement.new }} has not been proven."
        quiet: true

- import_playbook: remove.yml
