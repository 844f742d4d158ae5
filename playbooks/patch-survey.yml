# `enlist maintain --patch` plans this playbook first, to learn which of `chosen_hosts` have something to install.

- import_playbook: overview.yml

- name: Look for updates
  hosts: "{{ chosen_hosts }}"
  reach: {}
  become: true
  gather_facts: false
  tasks:
    - name: List the updates
      kube_patch: { holds_runtime: "{{ enlist_settings.hold_runtime }}" }
      register: offered
      when: membership.standing.is_member
