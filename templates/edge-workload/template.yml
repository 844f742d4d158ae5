description: Place a workload on an edge partition, and keep add-ons on the central nodes. It logs in to no node.

params:
  name:
    type: string
    description: The workload's name.
  partition:
    type: string
    description: The partition that it must run in.
  kind:
    type: string
    choices: [Deployment, StatefulSet, DaemonSet]
    default: Deployment
    description: The workload's kind.
  workload_namespace:
    type: string
    default: default
    description: The workload's namespace.
  only_there:
    type: bool
    default: true
    description: Keep its pods off all other nodes. Otherwise they only tolerate the partition's category.
  partitions: { setting: edge_partitions }
  addons: { setting: central_addons }

vars:
  label: distribution.io/partition
  toleration:
    key: distribution.io/category
    operator: Equal
    value: "{{ partitions[partition].category }}"
    effect: NoSchedule
  off_the_edge: { matchExpressions: [{ key: "{{ label }}", operator: DoesNotExist }] }

tasks:
  - name: Check the partition
    edge_partition: { partitions: "{{ partitions }}", name: "{{ partition }}" }

  - name: Place the workload on the partition
    kube_object:
      kind: "{{ kind }}"
      namespace: "{{ workload_namespace }}"
      name: "{{ name }}"
      state: patched
      lists: extend
      definition:
        spec:
          template:
            spec:
              tolerations: ["{{ toleration }}"]
              nodeSelector: "{{ {label: partition if only_there else none} }}"

  - name: Read the add-ons
    kube_info:
      api_version: apps/v1
      kind: Deployment
      namespace: "{{ item.split('/')[0] }}"
      name: "{{ item.split('/')[-1] }}"
    loop: "{{ addons }}"
    register: addons_read

  # A pod needs to match only one of its terms, so every term gets the condition.
  - name: Keep the add-ons on the central nodes
    kube_object:
      kind: Deployment
      namespace: "{{ item.item.split('/')[0] }}"
      name: "{{ item.item.split('/')[-1] }}"
      state: patched
      definition:
        spec:
          template:
            spec:
              affinity:
                nodeAffinity:
                  requiredDuringSchedulingIgnoredDuringExecution:
                    nodeSelectorTerms: "{{ terms | map('combine', off_the_edge, list_merge='append_rp') | list }}"
    vars:
      terms: >-
        {{ item.object.spec.template.spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms
           | default([{}]) }}
    loop: "{{ addons_read.results }}"
    loop_control: { label: "{{ item.item }}" }
