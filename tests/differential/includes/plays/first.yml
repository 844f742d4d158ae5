- hosts: lab
  gather_facts: false
  vars: {given: by the play}
  tasks:
    - set_fact: {trail: ["{{ given }}", "{{ playbook_dir | basename }}", "{{ ansible_check_mode }}"]}
