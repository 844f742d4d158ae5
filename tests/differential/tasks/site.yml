- hosts: lab
  become: true
  gather_subset: ["!all"]
  vars: {names: [x, y, z], peer: "{{ groups.lab | last }}"}
  environment: {OUTER: play, INNER: play}
  tasks:
    - {ansible.builtin.command: id -un, become: false, register: login, changed_when: false}
    - shell: echo "$OUTER $INNER $(id -un) $PWD"; echo oops >&2; exit 3
      args: {chdir: /etc}
      environment: {INNER: task}
      register: failing
      ignore_errors: true
      notify: never
    - {command: {argv: [sh, -c, exit 1]}, register: forgiven, failed_when: forgiven.rc > 1, notify: topic}
    - {command: echo bad, register: condemned, failed_when: "'bad' in condemned.stdout", ignore_errors: true}
    - {command: "false", when: [names | length == 3, ansible_system != 'Linux'], register: skipped}
    - command: echo {{ at }}{{ name }}
      loop: "{{ names }}"
      loop_control: {loop_var: name, index_var: at}
      when: name != 'y'
      changed_when: name == 'z'
      register: looped
      notify: [first, first]
    - {when: false, block: [meta: flush_handlers]}
    - {shell: echo unflushed >>/out/log}
    - {command: "false", loop: [], register: empty}
    - {command: "test {{ item }} = 1", with_items: [[1], 2], register: partly, ignore_errors: true}
    - {shell: "echo >>/out/tries; wc -l </out/tries", register: tried, until: tried.stdout | int % 3 == 0, delay: 0}
    - {command: "false", register: spent, until: spent.rc == 0, retries: 2, delay: 0, ignore_errors: true}
    - {command: sleep 600, timeout: 1, failed_when: false, ignore_errors: true}
    - {command: touch /made creates=/etc/passwd, register: guarded, notify: never}
    - meta: flush_handlers
    - {shell: echo once >>/out/log; echo shared, run_once: true, register: once}
    - {shell: echo delegated >>/out/log, delegate_to: "{{ peer }}", when: inventory_hostname != peer}
    - {command: "false", tags: [left_out]}
    - {command: "false", tags: [never]}
    - {when: once is not changed, block: [{command: "false"}, {fail: {}}]}
    - {set_fact: {total: "{{ tried.stdout | int + 1 }}"}, no_log: true}
    - {copy: {dest: /out/total, content: "{{ total }}", mode: "0644"}, notify: second}
  handlers:
    - {name: first, shell: echo first >>/out/log, notify: second}
    - {name: second, shell: echo second >>/out/log}
    - {name: third, listen: topic, shell: echo third >>/out/log}
    - {name: never, shell: echo never >>/out/log}
