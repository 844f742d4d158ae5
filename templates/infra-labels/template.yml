description: Label the pools' nodes, and give them a MachineConfigPool. It follows `infra-checks`.

tasks:
  - name: Label the pools' nodes
    kube_node:
      name: "{{ item.name }}"
      labels: { node-role.kubernetes.io/infra: "", infra-role: "{{ item.pool }}" }
      cluster_only: true
    loop: "{{ infra.nodes }}"
    loop_control: { label: "{{ item.name }}" }

  # All pools share it, because a node can be in only one besides `worker`. It inherits the workers' settings.
  - name: Give the nodes a MachineConfigPool
    kube_object:
      api_version: machineconfiguration.openshift.io/v1
      kind: MachineConfigPool
      name: infra
      definition:
        spec:
          machineConfigSelector:
            matchExpressions:
              - { key: machineconfiguration.openshift.io/role, operator: In, values: [worker, infra] }
          nodeSelector:
            matchLabels: { node-role.kubernetes.io/infra: "" }
    register: machine_pool

  - name: Warn about the Machine Config Operator
    debug:
      msg: If a MachineConfig has the role `infra`, the operator drains and reboots these nodes, one at a time, to apply it.
    when: machine_pool is changed
