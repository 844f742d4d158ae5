description: >-
  Keep other pods off the pools that ask for it, with a taint or by dropping the worker label. It runs last, when
  the components tolerate the taint and no longer select the label.

vars:
  taint: node-role.kubernetes.io/infra=reserved:NoSchedule

tasks:
  - name: Taint the pools' nodes
    kube_node: { name: "{{ item.name }}", taints: ["{{ taint }}"], cluster_only: true }
    loop: "{{ infra.nodes | selectattr('tainted') | list }}"
    loop_control: { label: "{{ item.name }}" }

  - name: Drop the worker label
    kube_node: { name: "{{ item.name }}", labels: { node-role.kubernetes.io/worker: null }, cluster_only: true }
    loop: "{{ infra.nodes | selectattr('drops_worker_label') | list }}"
    loop_control: { label: "{{ item.name }}" }
    register: dropped

  - name: Warn about the dropped worker label
    debug:
      msg: >-
        Without the worker label, these nodes get updates only through the MachineConfigPool `infra`, so never delete it.
        DaemonSets that select workers leave them at once, and no other pod that selects workers starts there again.
    when: dropped is changed
