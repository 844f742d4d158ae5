# `enlist remove` runs this playbook, and sets `removal`. In it, `nodes` has each host's node name,
# `control_plane` is a control-plane host that answers, and the other keys are the command's flags.

- name: Remove the nodes
  hosts: "{{ removal.nodes | list }}"
  become: true
  gather_facts: false
  vars:
    node: "{{ removal.nodes[inventory_hostname] }}"
    reached_host: "{{ removal.control_plane if removal.dead else inventory_hostname }}"
  tasks:
    # All nodes are drained together, so that no pod moves to a node that leaves next, and no pod is lost
    # on one node while another cannot be drained.
    - name: Evict the pods
      kube_drain:
        name: "{{ node }}"
        together_with: "{{ removal.nodes.values() | list }}"
        state: drained
        for_removal: true
        pod_selector: "{{ removal.pod_selector }}"
        force: "{{ removal.force }}"
        delete_local_data: "{{ removal.delete_local_data }}"
        grace_period: "{{ removal.grace_period }}"
        timeout: "{{ removal.timeout }}"
        dead: "{{ removal.dead }}"
      run_once: true
      delegate_to: "{{ reached_host }}"
      timeout: "{{ removal.timeout + 300 }}"

    # A running kubelet could register its Node again.
    - name: Stop the kubelet
      kube_reset: { state: stopped }
      when: not removal.dead

    - name: Delete the Node
      kube_leave:
        name: "{{ node }}"
        state: absent
        after_drain: true
        pod_selector: "{{ removal.pod_selector }}"
        timeout: "{{ removal.timeout }}"
        dead: "{{ removal.dead }}"
      delegate_to: "{{ reached_host }}"
      timeout: "{{ removal.timeout + 300 }}"

    - use: node-clear
      with:
        keep_host: "{{ removal.keep_host }}"
        all: "{{ removal.all }}"
        remove_runtime: "{{ removal.remove_runtime }}"
      when: not removal.dead
