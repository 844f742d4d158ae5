- hosts: lab
  gather_facts: false
  collections: [ansible.posix]
  diff: false
  vars:
    map: {b: 1, a: {c: 2}}
    users: [{name: u, keys: [k, l]}, {name: v}]
    letters: [x, y]
  tasks:
    - {debug: {}, with_items: [[1, [2]], 3], register: of_items}
    - {debug: {}, with_list: [[1, 2], 3], register: of_list}
    - {debug: {}, with_dict: "{{ map }}", register: of_dict}
    - {debug: {}, with_nested: ["{{ letters }}", [1, [2, 3]]], register: of_nested}
    - {debug: {}, with_together: ["{{ letters }}", [1]], register: of_together}
    - {debug: {}, with_indexed_items: "{{ letters }}", register: of_indexed}
    - {debug: {}, with_subelements: ["{{ users }}", keys, {skip_missing: true}], register: of_subelements}
    - {debug: {}, with_sequence: ["start=4 end=0 stride=-2 format=n%02d", count=2, "2", "8-12/3:%x"], register: of_sequence}
    - {debug: {}, with_fileglob: ["*.txt", "none/*"], register: of_glob}
    - {debug: {}, with_file: padded.txt, register: of_file}
    - {debug: {}, with_flattened: [[1, [2]], "{{ letters }}"], register: of_flattened}
    - {debug: {}, with_env: [USER, NOTHING], register: of_env}
    - {debug: {}, with_vars: [letters, map], register: of_vars}
    - {debug: {}, with_template: line.j2, vars: {given: 2}, register: of_template}
    - debug:
      loop: "{{ letters }}"
      loop_control: {extended: true, index_var: at, label: "{{ at }}", pause: 0.1}
      register: extended
    - debug:
      loop: [1, 2, 3]
      loop_control: {extended: true, extended_allitems: false, break_when: item == 2}
      register: broken_off
    - command: test {{ item }} = 2
      loop: [1, 2, 3]
      when: previous is not defined or previous.rc == 1
      failed_when: false
      register: previous
    - set_fact:
        found:
          - "{{ lookup('file', 'padded.txt') }}"
          - "{{ lookup('ansible.builtin.file', 'padded.txt', 'padded.txt', lstrip=true, rstrip=false) }}"
          - "{{ lookup('file', 'none.txt', errors='ignore') }}"
          - "{{ lookup('env', 'USER') }} {{ lookup('env', 'NOTHING') }} {{ lookup('env', 'NOTHING', default='d') }}"
          - "{{ query('env', 'USER') }}"
          - "{{ lookup('template', 'line.j2', template_vars={'given': 1}) }}"
          - "{{ lookup('vars', 'let' ~ 'ters') }}"
          - "{{ lookup('vars', 'nothing', default=1) }}"
          - "{{ lookup('vars', 'nothing') | default(2) }}"
          - "{{ lookup('dict', map, wantlist=true) }}"
          - "{{ q('sequence', start=2, end=3) }}"
          - "{{ lookup('fileglob', 'none*') }}"
          - "{{ lookup('first_found', ['none', 'files/padded.txt']) | replace(playbook_dir, '') }}"
      register: lookups
