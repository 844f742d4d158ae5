- import_playbook: plays/first.yml
  vars: {given: by the import}

- hosts: lab
  gather_subset: ["!all"]
  vars:
    sites:
      one: [{name: a, users: [u, v]}, {name: b, users: []}]
      two: [{name: c, users: [w], system: "{{ ansible_system }}"}]
    which: {files: ["{{ ansible_distribution }}-0.yml", "{{ ansible_os_family }}.yml", other.yml], paths: [vars]}
  vars_files:
    - vars/common.yml
    - ["vars/{{ inventory_hostname }}.yml", vars/other.yml]
    - "vars/{{ ansible_system }}.yml"
  tasks:
    - set_fact: {trail: "{{ trail + [common, own, kernel] }}", family: set}
    - {include_vars: "{{ item }}", with_first_found: ["{{ nothing }}.yml", "{{ ansible_os_family }}.yml", other.yml]}
    - include_vars: {file: "{{ lookup('first_found', which) }}", name: nested}
    - {include_vars: {dir: vars/folder}, register: folder}
    - {include_vars: missing.yml, ignore_errors: true}
    - set_fact: {trail: "{{ trail + [family, package, nested.package, last] }}"}

    - include_tasks: "tasks/{{ ansible_os_family }}.yml"
    - include_tasks: "{{ item }}"
      with_first_found:
        - {files: ["{{ inventory_hostname }}.yml", "{{ ansible_os_family }}.yml"], paths: [tasks]}
    - include_tasks: "{{ item }}"
      with_first_found: [{files: [none.yml], skip: true}]
    - include_tasks: tasks/site.yml
      loop: "{{ sites[inventory_hostname] }}"
      loop_control: {loop_var: site, index_var: at, extended: true}
    - include_tasks: "tasks/{{ item }}.yml"
      with_items: [one, Debian, RedHat]
      when: item != 'RedHat'
    - {include_tasks: tasks/once.yml, when: done is not defined}
    - {import_tasks: tasks/once.yml, when: done is not defined}
    - {include_tasks: tasks/one.yml, when: false}
    - {include_tasks: tasks/one.yml, tags: left_out}
    - include_tasks: {file: tasks/one.yml, apply: {tags: left_out}}
    - include_tasks: {file: tasks/who.yml, apply: {become: true, environment: {WORD: "{{ family }}"}}}
      vars: {family: passed}
    - block: [{include_tasks: tasks/failing.yml}]
      rescue: [{include_tasks: file=tasks/one.yml}]
    - copy: {dest: /out/trail, content: "{{ trail | to_nice_json }}"}
