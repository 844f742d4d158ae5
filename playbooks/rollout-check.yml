# `maintain.yml`, `sync.yml` and `upgrade.yml` start with this playbook. Their command sets these variables:
#
#   rollout          the flags for the drain, and what names the rollout in the cluster
#   rollout_hosts    the hosts to drain, in their order; `rollout_serial` has the sizes of their batches
#   rollout_batches  the same batches as names of Nodes, without those that an earlier run has put back in service
#   rollout_nodes    for each of those hosts, its Node's `name` and whether it is of the `control_plane`
#   rollout_locked   those hosts and the control plane's, or none if there is nothing to roll out
#
# After any failure, the rest of that batch finishes its play, and no other batch or play starts.

- name: Keep other rollouts out
  hosts: "{{ rollout_locked }}"
  reach:
    hosts: { all: [kube_rollout] }
  become: true
  gather_facts: false
  tasks:
    - name: Take the host's lock
      kube_rollout: { state: locked }

- name: Check the rollout
  hosts: "{{ rollout_hosts }}"
  reach: {}
  become: true
  gather_subset: [network]
  tasks:
    - name: Note the host's part in the rollout
      set_fact:
        rollout_node: "{{ rollout_nodes[inventory_hostname] }}"
    - name: Read the cluster
      kube_cluster:
      run_once: true
      register: cluster_info
    - name: Check that the control plane can do without the host
      kube_control_plane_spare: { name: "{{ rollout_node.name }}", state: planned, after: "{{ rollout_node.after }}" }
      when: rollout_node.control_plane
    - name: Check what the drains will disturb
      kube_drain_check:
        batches: "{{ rollout_batches }}"
        force: "{{ rollout.force }}"
        delete_local_data: "{{ rollout.delete_local_data }}"
      run_once: true
      register: drain_check
