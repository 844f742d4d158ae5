description: Check what an edge node or a GPU node needs, before any host is changed. It follows `preflight`.

params:
  flavour:
    type: string
    description: What kind of cluster it is.
  partition:
    type: string
    default: "{{ edge_partition | default('') }}"
    description: The host's edge partition. Empty is the centre.
  architectures:
    type: list
    default: "{{ edge_architectures | default(['x86_64']) }}"
    description: What an edge node may be.
  least_mbit:
    type: int
    default: "{{ edge_min_mbit | default(40) }}"
    description: The Mbit/s from the centre that joining needs. At 0 nothing is measured.
  has_gpu:
    type: bool
    default: "{{ gpu_node | default(false) }}"
    description: Whether the host has NVIDIA GPUs for pods.

tasks:
  - name: Check that the cluster takes such a node
    assert:
      that: flavour == 'kubeadm'
      fail_msg: Edge and GPU nodes join only kubeadm clusters.
      quiet: true
    when: partition != '' or has_gpu

  # One at a time, since the nodes of a partition share their link.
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
