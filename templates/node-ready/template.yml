description: Give a joined node its labels and taints, and wait until it is Ready.

params:
  name:
    type: string
    description: The node's name.
  labels:
    type: map
    default: "{{ node_labels | default({}) }}"
    description: Labels to set. The node keeps its others.
  taints:
    type: list
    default: "{{ node_taints | default([]) }}"
    description: Taints to set, as `key=value:Effect`. The node keeps its others.
  seconds:
    type: int
    default: "{{ node_ready_timeout | default(300) }}"
    description: How long to wait.

tasks:
  - name: Set the node's labels and taints
    kube_node:
      name: "{{ name }}"
      labels: "{{ labels | combine(edge_info.labels | default({})) }}"
      taints: "{{ taints + edge_info.taints | default([]) }}"
      timeout: "{{ seconds }}"

  - name: Let the network plugin on to the node
    kube_hold: { name: "{{ name }}" }

  - name: Wait until the node is Ready
    kube_node:
      name: "{{ name }}"
      state: ready
      timeout: "{{ seconds }}"
