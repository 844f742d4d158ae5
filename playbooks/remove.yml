# `enlist remove` runs this playbook, and sets `removal`. In it, `nodes` has each host's node name,
# `successor` is the node that `enlist replace` has joined, and the other keys are the command's flags.

- name: Remove the nodes
  hosts: "{{ removal.nodes | list }}"
  become: true
  gather_facts: false
  vars:
    node: "{{ removal.nodes[inventory_hostname] }}"
    has_successor: "{{ removal.successor is truthy }}"
  tasks:
    - when: removal.control_plane
      block:
        - name: Check that the control plane can do without the host
          kube_control_plane_leave: &leave
            name: "{{ node }}"
            dead: "{{ removal.dead }}"
            successor: "{{ removal.successor or omit }}"
            state: checked
          register: departure
        - when: departure.is_member
          block:
            - use: before-control-plane-leave
            - meta: flush_handlers
            - name: Save a snapshot of etcd before the removal
              etcd_snapshot:
                folder: "{{ enlist_settings.etcd_snapshot_dir }}"
                label: "before-removing-{{ node }}"
                leaving: "{{ node }}"
                here: "{{ has_successor }}"
              # The leaving host may be the only other one that the inventory has.
              delegate_to: "{{ replacement.new if has_successor else inventory_hostname }}"
            - name: Move etcd's leadership away
              kube_control_plane_leave: { <<: *leave, state: follower }

    # All nodes are drained together, so that no pod moves to a node that leaves next, and no pod is lost
    # on one node while another cannot be drained.
    - name: Evict the pods
      kube_drain:
        name: "{{ node }}"
        together_with: "{{ removal.nodes.values() | list }}"
        state: drained
        for_removal: true
        pod_selector: "{{ removal.pod_selector }}"
        force: "{{ removal.force }}"
        delete_local_data: "{{ removal.delete_local_data }}"
        grace_period: "{{ removal.grace_period }}"
        timeout: "{{ removal.timeout }}"
        dead: "{{ removal.dead }}"
        control_plane: "{{ removal.control_plane }}"
      run_once: true
      timeout: "{{ removal.timeout + 300 }}"

    - use: control-plane-stop
      with: { name: "{{ node }}", dead: "{{ removal.dead }}", successor: "{{ removal.successor or '' }}" }
      when: removal.control_plane

    # A running kubelet could register its Node again.
    - name: Stop the kubelet
      kube_reset: { state: stopped, control_plane: "{{ removal.control_plane }}" }
      when: not removal.dead

    - name: Delete the Node
      kube_leave:
        name: "{{ node }}"
        state: absent
        after_drain: true
        pod_selector: "{{ removal.pod_selector }}"
        timeout: "{{ removal.timeout }}"
        dead: "{{ removal.dead }}"
        control_plane: "{{ removal.control_plane }}"
      timeout: "{{ removal.timeout + 300 }}"

    - use: node-clear
      with:
        keep_host: "{{ removal.keep_host }}"
        all: "{{ removal.all }}"
        remove_runtime: "{{ removal.remove_runtime }}"
        control_plane: "{{ removal.control_plane }}"
        has_successor: "{{ has_successor }}"
      when: not removal.dead
