description: >-
  Check the edge partitions, and this host's place in them, with no connection. Registers `edge_info`, with the
  `labels` and `taints` that the node is to have.

params:
  partitions:
    type: map
    default: "{{ edge_partitions | default({}) }}"
    description: By name, each with `category`, `border_group`, `node_subnets` and `pod_subnets`.
  partition:
    type: string
    default: "{{ edge_partition | default('') }}"
    description: This host's partition. Empty is the centre.
  address:
    type: string
    default: "{{ node_ip | default(ansible_host) }}"
    description: Its address. A name is not checked.

exports: [edge_info]

tasks:
  - name: Check the edge partitions
    edge_partition: { partitions: "{{ partitions }}", name: "{{ partition }}", address: "{{ address }}" }
    register: edge_info
    when: partitions | length > 0 or partition != ''
