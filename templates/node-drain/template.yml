description: >-
  Take a node of a rollout out of service. It reads the variables of `rollout-check.yml`, and registers
  `node_maintenance`, in which `is_back` says that an earlier run has done all but the last wait.

exports: [node_maintenance, node_drained]

tasks:
  - name: Check that the control plane can do without the host
    kube_control_plane_spare: &spare { name: "{{ rollout_node.name }}", state: checked, after: "{{ rollout_node.after }}" }
    when: rollout_node.control_plane

  - name: Note that the node's maintenance has begun
    kube_maintenance:
      name: "{{ rollout_node.name }}"
      state: begun
      work: "{{ rollout.work }}"
      again: "{{ rollout_node.again | default(false) }}"
    register: node_maintenance

  - when: not node_maintenance.is_back
    block:
      - use: before-drain
      - meta: flush_handlers
      - name: Drain the node
        kube_drain:
          name: "{{ rollout_node.name }}"
          state: drained
          control_plane: true
          force: "{{ rollout.force }}"
          delete_local_data: "{{ rollout.delete_local_data }}"
          losing_data: "{{ drain_check.losing_data }}"
          grace_period: "{{ rollout.grace_period }}"
          timeout: "{{ rollout.timeout }}"
        timeout: "{{ rollout.timeout + 300 }}"
        register: node_drained
      # The drain may have taken minutes.
      - name: Move etcd's leadership away
        kube_control_plane_spare: { <<: *spare, state: follower }
        when: rollout_node.control_plane
