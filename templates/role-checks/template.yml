description: Check what an edge node or a GPU node needs, before any host is changed. It follows `preflight`.

params:
  flavour:
    type: string
    default: ""
    description: It has no effect, because `node_info` says whether the cluster supports roles.
  partition: { setting: edge_partition }
  architectures: { setting: edge_architectures }
  least_mbit: { setting: edge_min_mbit }
  has_gpu: { setting: gpu_node }

tasks:
  - name: Check that the cluster supports the role
    assert:
      that: node_info.supports_roles
      fail_msg: Edge and GPU nodes join only kubeadm clusters.
      quiet: true
    when: partition != '' or has_gpu

  # Nodes are measured one at a time, because those of a partition share a link.
  - name: Check the edge node and its link
    edge_link:
      partition: "{{ partition }}"
      architectures: "{{ architectures }}"
      min_mbit: "{{ least_mbit }}"
      mbit_per_100_nodes: 80
    throttle: 1
    when: partition != '' and not node_info.member

  - name: Check the GPU's driver
    gpu_driver:
    when: has_gpu
