- name: Control
  hosts: lab
  gather_subset: ["!all"]
  gather_timeout: 60
  roles: [paths]
  tasks:
    - set_fact:
        special:
          - "{{ playbook_dir }} {{ inventory_dir }} {{ inventory_hostname_short }} {{ ansible_play_name }}"
          - "{{ [ansible_play_hosts, ansible_play_hosts_all, group_names, groups.lab, ansible_check_mode] }}"
      register: special_variables
    - {setup: {gather_subset: ["!all", hardware]}, no_log: true}
    - gather_facts:
    - set_fact:
        facts: >-
          {{ 'system kernel architecture distribution distribution_version distribution_major_version
          distribution_release os_family pkg_mgr user_id user_uid user_dir user_shell memtotal_mb
          processor_vcpus'.split() | map('extract', ansible_facts) }}
      register: some_facts
    - {assert: {that: [ansible_system == 'Linux', true], success_msg: fine}, register: held}
    - {assert: {that: [true, 1 > 2], fail_msg: wrong}, ignore_errors: true, register: broken}
    - {fail: {msg: stop}, ignore_errors: true, register: stopped}
    - {debug: {var: groups.lab}, register: shown}
    - {debug: {msg: [a, 1]}, register: said}
    - {set_fact: a=1 b=yes cacheable=true, register: one_line}
    - {shell: {cmd: "cat >/out/in; echo $0", stdin: "port=22", executable: /bin/bash}, check_mode: false, register: piped}
    - {command: {cmd: "printf 'a\\n\\n'", strip_empty_ends: false, removes: /out/i*}, register: unstripped}
    - {command: rm /out/none removes=/out/none, register: guarded}
    - {command: made-up, ignore_errors: true, register: unknown}
    - {copy: {dest: /out/unwritten, content: x}, check_mode: true, register: predicted}
    - {command: touch /out/unrun, check_mode: true, register: unrun}
    - {wait_for: {port: 22}, register: open}
    - {wait_for: {port: 9, state: stopped}, register: closed}
    - {wait_for: {path: /out/in, search_regex: 'port=(?P<number>\d+)'}, register: matched}
    - {wait_for: {path: /out/none, timeout: 1}, ignore_errors: true, register: late}
