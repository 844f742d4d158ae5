description: >-
  Keep other pods off the pools that ask for it, by a taint or by dropping the worker label. It comes last, when
  the components tolerate the one and no longer select the other.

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

  - name: Mind what the worker label did
    debug:
      msg: >-
        Without it, these nodes get their updates only through the MachineConfigPool `infra`, so never delete that.
        DaemonSets that select workers leave them at once, and no other pod that selects workers starts there again.
    when: dropped is changed
