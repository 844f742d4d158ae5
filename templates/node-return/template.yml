description: >-
  Restart a node that `node-drain` has drained, prove it, put it back in service, and wait until the workloads that it
  had are available again.

params:
  reboot:
    type: string
    choices: [never, if_needed, always]
    default: never
    description: When to reboot the host. Otherwise its kubelet is restarted.
  restarts_runtime:
    type: bool
    default: false
    description: Where there is no reboot, restart the container runtime too.
  packages:
    type: list
    default: []
    description: The packages that have been upgraded.
  version:
    type: string
    default: ""
    description: The version that the kubelet must report.

exports: [node_back]

tasks:
  - when: not node_maintenance.is_back
    block:
      - meta: flush_handlers
      - name: Restart the node
        kube_restart:
          name: "{{ rollout_node.name }}"
          reboot: "{{ reboot }}"
          runtime: "{{ restarts_runtime }}"
          packages: "{{ packages }}"
          timeout: "{{ enlist_settings.reboot_timeout }}"
        timeout: "{{ enlist_settings.reboot_timeout + 300 }}"
      - name: Wait until the node is Ready
        kube_node:
          name: "{{ rollout_node.name }}"
          state: ready
          kubelet_version: "{{ version or omit }}"
          timeout: "{{ enlist_settings.node_ready_timeout }}"
      - name: Wait until the host is part of the control plane
        kube_control_plane_ready: { name: "{{ rollout_node.name }}", timeout: "{{ enlist_settings.node_ready_timeout }}" }
        when: rollout_node.control_plane
      - use: node-proof
        with: { cluster: "{{ cluster_info }}", node: { name: "{{ rollout_node.name }}", member: true, held: false }, again: true }
      - use: before-uncordon
      - meta: flush_handlers
      - name: Put the node back in service
        kube_maintenance: { name: "{{ rollout_node.name }}", state: back }
        register: node_back

  - use: after-uncordon
  - meta: flush_handlers

  - name: Wait for the evicted workloads
    kube_maintenance: { name: "{{ rollout_node.name }}", state: done, timeout: "{{ enlist_settings.workload_timeout }}" }
    timeout: "{{ enlist_settings.workload_timeout + 300 }}"
