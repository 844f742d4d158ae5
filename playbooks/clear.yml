# `enlist clear` runs this playbook. It sets `clearing`, which has the `hosts` and the command's flags.

- name: Clear the hosts
  hosts: "{{ clearing.hosts }}"
  become: true
  gather_facts: false
  tasks:
    - use: node-clear
      with:
        all: "{{ clearing.all }}"
        remove_runtime: "{{ clearing.remove_runtime }}"
        control_plane: "{{ clearing.control_plane }}"
