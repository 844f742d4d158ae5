# `enlist remove` runs this, and sets `removal`: `nodes` has the Node's name for each host,
# `control_plane` is one that answers, and the rest are its flags.

# All are cordoned before any is drained, so that no pod moves to a node that leaves next.
- name: Cordon the nodes
  hosts: "{{ removal.nodes | list }}"
  become: true
  gather_facts: false
  vars: &vars
    node: "{{ removal.nodes[inventory_hostname] }}"
    reached_host: "{{ removal.control_plane if removal.dead else inventory_hostname }}"
  tasks:
    - name: Cordon the Node
      kube_leave:
        name: "{{ node }}"
        state: cordoned
        pod_selector: "{{ removal.pod_selector }}"
        force: "{{ removal.force }}"
        delete_local_data: "{{ removal.delete_local_data }}"
      delegate_to: "{{ reached_host }}"

- name: Remove the nodes
  hosts: "{{ removal.nodes | list }}"
  become: true
  gather_facts: false
  vars: *vars
  tasks:
    - name: Evict the pods
      kube_leave:
        name: "{{ node }}"
        state: drained
        pod_selector: "{{ removal.pod_selector }}"
        force: "{{ removal.force }}"
        delete_local_data: "{{ removal.delete_local_data }}"
        grace_period: "{{ removal.grace_period }}"
        timeout: "{{ removal.timeout }}"
        dead: "{{ removal.dead }}"
      delegate_to: "{{ reached_host }}"
      timeout: "{{ removal.timeout + 300 }}"

    # A running kubelet could register its Node again.
    - name: Stop the kubelet
      kube_reset: { state: stopped }
      when: not removal.dead

    - name: Delete the Node
      kube_leave: { name: "{{ node }}", state: absent, dead: "{{ removal.dead }}" }
      delegate_to: "{{ reached_host }}"

    - use: node-clear
      with:
        keep_host: "{{ removal.keep_host }}"
        all: "{{ removal.all }}"
        remove_runtime: "{{ removal.remove_runtime }}"
      when: not removal.dead
