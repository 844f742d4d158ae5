description: Join a prepared host with kubeadm. The token lasts 15 minutes, and is revoked when the run ends.

params:
  name:
    type: string
    description: The node's name.
  taints: { setting: node_taints }
  labels: { setting: join_labels }
  unproven: { setting: skip_proof }
  arguments: { setting: kubelet_extra_args }
  address:
    type: string
    default: "{{ enlist_settings.node_ip }}"
    description: The kubelet's `--node-ip`, which is one address or one of each family. If it is empty, the kubelet chooses.
  endpoint:
    type: string
    default: ""
    description: The API server's `HOST:PORT`. If it is empty, that is the one that the cluster publishes.
  kubelet_server:
    type: string
    default: ""
    description: The URL of a local load balancer, which the kubelet uses once it has joined.
  control_plane_address:
    type: string
    default: ""
    description: The address with which the host joins the control plane. If it is empty, it joins as a worker.
  ignored_checks: { setting: kubeadm_ignore_preflight_errors }

tasks:
  - name: Find the runtime's socket
    runtime_info:
      runtime: "{{ enlist_settings.container_runtime }}"
    register: join_runtimes

  - name: Compare the runtime's version with that of the other nodes
    kube_compare: { runtime: "{{ join_runtimes.serves_kubelet }}", compare: runtime_version }

  - name: Join the cluster
    kube_join:
      name: "{{ name }}"
      labels: "{{ labels | combine(edge_info.labels | default({})) }}"
      taints: "{{ taints + edge_info.taints | default([]) }}"
      hold: "{{ not unproven }}"
      cri_socket: "{{ enlist_settings.cri_socket | default(join_runtimes.cri_socket) }}"
      kubelet_arguments: "{{ arguments | combine({'node-ip': address} if address else {}) }}"
      ignore_preflight_errors: "{{ ignored_checks }}"
      endpoint: "{{ endpoint or omit }}"
      kubelet_server: "{{ kubelet_server or omit }}"
      control_plane_address: "{{ control_plane_address or omit }}"
      patches: "{{ enlist_settings.kubeadm_patches if control_plane_address else omit }}"
