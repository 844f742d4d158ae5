# `enlist remove`, `replace` and `promote` run this playbook first, and set `surveyed_hosts` and `surveys_etcd`.
# It changes nothing.

- name: Ask the cluster
  hosts: control_plane[0]
  become: true
  gather_facts: false
  tasks:
    - name: List the Nodes
      kube_member: { list: true, supported_only: true, etcd: "{{ surveys_etcd }}" }
      register: cluster_nodes

- name: Ask the hosts
  hosts: "{{ surveyed_hosts }}"
  become: true
  gather_facts: false
  tasks:
    - name: Find the host's Node
      kube_member:
      register: membership
