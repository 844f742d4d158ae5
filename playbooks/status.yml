# `enlist status` runs this playbook, and sets `status_hosts` and `surveyed_hosts`. It changes nothing.

- import_playbook: overview.yml

- name: Read the hosts
  hosts: "{{ status_hosts }}"
  reach: {}
  become: true
  gather_facts: false
  tasks:
    - name: Read the host
      kube_host_status: { reboot: "{{ membership is defined }}" }
      register: host_status
