# A rollout goes on with this playbook once all its checks have passed. `rollout-check.yml` lists the variables.

- name: Start the rollout
  hosts: "{{ rollout_locked }}"
  reach:
    cluster: [kube_rollout]
  gather_facts: false
  tasks:
    - name: Record the rollout
      kube_rollout:
        state: started
        key: "{{ rollout.key }}"
        command: "{{ rollout.command }}"
        start_over: "{{ rollout.start_over }}"
      run_once: true
      register: rollout_record
