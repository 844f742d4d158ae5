- name: Roles
  hosts: lab
  gather_facts: false
  vars: {over_default: play, under_vars: play}
  pre_tasks:
    - set_fact: {trail: ["{{ web_default }}", "{{ under_vars }}"], port_name: set, passed: set}
      changed_when: true
      notify: note
  roles:
    - {role: web, passed: first, when: inventory_hostname == 'one'}
    - role: web
      vars: {under_vars: entry}
      passed: second
    - {role: web, passed: left out, tags: left_out}
    - base
    - base
  tasks:
    - set_fact: {trail: "{{ trail + [passed, role_name | default('no role'), private | default('private'), imported_default] }}"}
      changed_when: true
      notify: ["web : reload", topic]
    - import_role: {name: imported, tasks_from: other, defaults_from: other}
      vars: {given: import}
    - include_role: {name: included}
      vars: {passed: "{{ word }}"}
      loop: [x, y]
      loop_control: {loop_var: word}
    - set_fact: {trail: "{{ trail + [private | default('private')] }}"}
    - include_role: name=included public=true vars_from=other
    - set_fact: {trail: "{{ trail + [private | default('private')] }}"}
  post_tasks:
    - copy: {dest: /out/trail, content: "{{ trail | to_nice_json }}"}
  handlers:
    - {name: note, listen: topic, set_fact: {trail: "{{ trail + ['handler of the play'] }}"}}
    - import_tasks: handlers.yml
