description: Give a Node the inventory's labels and taints, and remove those that enlist has set and the inventory has dropped.

params:
  name:
    type: string
    description: The node's name.
  labels: { setting: node_labels }
  taints: { setting: node_taints }

tasks:
  - name: Sync the node's labels and taints
    kube_node: { name: "{{ name }}", labels: "{{ labels }}", taints: "{{ taints }}", managed: exact, cluster_only: true }
