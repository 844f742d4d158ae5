# `enlist clear` runs this, and sets `clearing`: the `hosts`, and whether to `remove_runtime`.

- name: Clear the hosts
  hosts: "{{ clearing.hosts }}"
  become: true
  gather_facts: false
  tasks:
    - use: node-clear
      with: { remove_runtime: "{{ clearing.remove_runtime }}" }
