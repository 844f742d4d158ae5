- hosts: lab
  gather_facts: false
  vars: {trail: [], colours: {one: red, two: blue}}
  tasks:
    - {command: "echo {{ colours[inventory_hostname] }}", register: colour, changed_when: false}
    - {command: printf 'red\nblue\nred', register: all_colours, changed_when: false}
    - {command: echo tasks, register: folder, changed_when: false}
    - set_fact: {chosen: "{{ colour.stdout }}"}

    - include_tasks: "tasks/{{ colour.stdout }}.yml"
    - include_tasks: "{{ folder.stdout }}/{{ item }}.yml"
      loop: "{{ all_colours.stdout_lines }}"
      loop_control: {index_var: at}
      when: at > 0
    - include_tasks: "{{ item }}"
      with_first_found: ["tasks/{{ colour.stdout }}-0.yml", "tasks/{{ colour.stdout }}.yml"]
    - include_tasks: "{{ lookup('first_found', ['tasks/none.yml', folder.stdout ~ '/red.yml']) }}"
    - include_tasks: {file: "tasks/{{ chosen }}.yml", apply: {tags: left_out}}

    - include_role: {name: "{{ chosen }}", vars_from: "{{ inventory_hostname }}", public: true}
    - set_fact: {trail: "{{ trail + ['public ' ~ lookup('vars', chosen ~ '_shade')] }}"}
    - {command: "true", notify: "dry {{ chosen }}"}
    - meta: flush_handlers
    - include_role: {name: "{{ item }}", tasks_from: "{{ 'short' if colour.rc == 0 else 'main' }}"}
      loop: "{{ all_colours.stdout_lines[:2] }}"

    - include_tasks: tasks/count.yml
      vars: {limit: "{{ colour.stdout | length }}"}
    - include_tasks: tasks/retry.yml
    - block: [{include_tasks: "{{ folder.stdout }}/failing.yml"}]
      rescue: [{set_fact: {trail: "{{ trail + ['rescued ' ~ ansible_failed_task.name] }}"}}]
    - include_tasks: "{{ folder.stdout }}/together.yml"
    - include_tasks: tasks/together.yml
      loop: "{{ all_colours.stdout_lines[:2] }}"
    - {include_tasks: "tasks/{{ chosen }}.yml", run_once: true}
    - {include_tasks: tasks/blue.yml, run_once: "{{ colours | length > 1 }}"}
    - copy: {dest: /out/trail, content: "{{ trail | to_nice_json }}"}
    - include_tasks: "{{ folder.stdout }}/leave.yml"
      loop: [1, 2, 3]
    - copy: {dest: /out/stayed, content: "{{ inventory_hostname }}"}
  handlers:
    - {name: note, copy: {dest: /out/noted, content: "{{ chosen }}"}}
