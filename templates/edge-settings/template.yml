description: >-
  Check the edge partitions and the host's place in them, without connecting to it. It registers `edge_info`, with
  the `labels` and `taints` that the node must have.

params:
  partitions: { setting: edge_partitions }
  partition: { setting: edge_partition }
  address:
    type: string
    default: "{{ enlist_settings.node_ip or ansible_host }}"
    description: The host's address. A DNS name is not checked.

exports: [edge_info]

tasks:
  - name: Check the edge partitions
    edge_partition: { partitions: "{{ partitions }}", name: "{{ partition }}", address: "{{ address }}" }
    register: edge_info
    when: partitions | length > 0 or partition != ''
