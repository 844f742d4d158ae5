# A rollout ends with this playbook if every node has succeeded. `rollout-check.yml` lists the variables.

- name: End the rollout
  hosts: "{{ rollout_locked[:1] }}"
  reach:
    cluster: [kube_rollout]
  gather_facts: false
  tasks:
    - name: Delete the record of the rollout
      kube_rollout: { state: finished, key: "{{ rollout.key }}" }
