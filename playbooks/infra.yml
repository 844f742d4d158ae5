# `enlist apply infra` creates pools of infrastructure nodes on OpenShift 4, and moves the cluster's components to them.
# It works only through the API, so it logs in to no node.

- name: Dedicate nodes to the infrastructure
  hosts: control_plane[0]
  reach: { cluster: [kube_node, kube_object] }
  gather_facts: false
  tasks:
    - use: infra-checks # registers infra and infra_workloads
    - use: infra-labels
    - use: infra-placement
    - use: infra-dedication
