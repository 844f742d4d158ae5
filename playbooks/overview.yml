# `enlist import`, `status` and each rollout start with this playbook, and set `surveyed_hosts`. It changes nothing.
# The hosts come first, because a login waits for any action that a killed run has left running.

- name: Ask the hosts
  hosts: "{{ surveyed_hosts }}"
  reach: {}
  become: true
  gather_facts: false
  tasks:
    - name: Find the host's Node
      kube_member:
      register: membership

- name: Ask the cluster
  hosts: control_plane
  reach: {}
  gather_facts: false
  tasks:
    - name: Read the cluster
      kube_overview:
      run_once: true
      register: overview
