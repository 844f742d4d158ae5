# `enlist clear` runs this playbook. It sets `clearing`, which has the `hosts` and the flags `all` and `remove_runtime`.

- name: Clear the hosts
  hosts: "{{ clearing.hosts }}"
  become: true
  gather_facts: false
  tasks:
    - use: node-clear
      with: { all: "{{ clearing.all }}", remove_runtime: "{{ clearing.remove_runtime }}" }
