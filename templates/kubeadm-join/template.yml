description: Join a prepared host with kubeadm. The token lasts 15 minutes, and is revoked when the run ends.

params:
  name:
    type: string
    description: The node's name.
  taints:
    type: list
    default: "{{ node_taints | default([]) }}"
    description: Taints that the node has from its first moment.
  labels:
    type: map
    default: "{{ join_labels | default({}) }}"
    description: Labels that it has from its first moment, as far as a kubelet may set them.
  unproven:
    type: bool
    default: "{{ skip_proof | default(false) }}"
    description: Join without the taint that `node-proof` lifts.
  arguments:
    type: map
    default: "{{ kubelet_extra_args | default({}) }}"
    description: More flags for the kubelet, by name.
  address:
    type: string
    default: "{{ node_ip | default('') }}"
    description: The node's address. Empty leaves the choice to the kubelet.
  ignored_checks:
    type: list
    default: "{{ kubeadm_ignore_preflight_errors | default([]) }}"
    description: Checks of kubeadm's own that may fail.

tasks:
  - name: Find the runtime's socket
    runtime_info:
      runtime: "{{ omit if container_runtime | default('auto') == 'auto' else container_runtime }}"
    register: join_runtimes

  - name: Compare the runtime's version with the nodes'
    kube_compare: { runtime: "{{ join_runtimes.serves_kubelet }}", compare: runtime_version }

  - name: Join the cluster
    kube_join:
      name: "{{ name }}"
      labels: "{{ labels | combine(edge_info.labels | default({})) }}"
      taints: "{{ taints + edge_info.taints | default([]) }}"
      hold: "{{ not unproven }}"
      cri_socket: "{{ cri_socket | default(join_runtimes.cri_socket) }}"
      kubelet_arguments: "{{ arguments | combine({'node-ip': address} if address else {}) }}"
      ignore_preflight_errors: "{{ ignored_checks }}"
