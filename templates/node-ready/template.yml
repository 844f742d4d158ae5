description: Give a joined node its labels and taints, with those of a node that it replaces, and wait until it is Ready.

params:
  name:
    type: string
    description: The node's name.
  labels: { setting: node_labels }
  taints: { setting: node_taints }
  seconds: { setting: node_ready_timeout }

tasks:
  - name: Set the node's labels and taints
    kube_node:
      name: "{{ name }}"
      labels: "{{ replaced_node.labels | default({}) | combine(labels) | combine(edge_info.labels | default({})) }}"
      taints: "{{ replaced_node.taints | default([]) + taints + edge_info.taints | default([]) }}"
      timeout: "{{ seconds }}"

  # `enlist sync` removes only what is recorded, so what the node has taken over from another stays.
  - name: Record the inventory's labels and taints as enlist's
    kube_node: { name: "{{ name }}", labels: "{{ labels }}", taints: "{{ taints }}", managed: all }
    when: labels | length > 0 or taints | length > 0

  - name: Let the network plugin run on the node
    kube_hold: { name: "{{ name }}" }

  - name: Wait until the node is Ready
    kube_node:
      name: "{{ name }}"
      state: ready
      timeout: "{{ seconds }}"
