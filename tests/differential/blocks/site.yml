- hosts: lab
  gather_facts: false
  tasks:
    - name: Rescue only where the block fails
      block:
        - {shell: echo before >>/out/log, notify: restart}
        - {name: may fail, command: "test {{ inventory_hostname }} = one", register: tested}
        - shell: echo after >>/out/log
      rescue:
        - shell: echo "{{ ansible_failed_task.name }} {{ ansible_failed_task.action }} {{ ansible_failed_result.rc }}" >>/out/log
      always:
        - shell: echo always >>/out/log

    - name: An inner always runs before the outer rescue, and a rescue can fail
      block:
        - block:
            - {fail: {msg: "{{ item }}"}, loop: [a, b], when: item == 'b'}
            - shell: echo never >>/out/log
          always:
            - set_fact: {trail: [inner always]}
        - shell: echo never >>/out/log
      rescue:
        - set_fact: {trail: "{{ trail + [ansible_failed_result.results | length] }}"}
        - block:
            - block: [{fail: {msg: first}}]
              rescue: [{fail: {msg: "second after {{ ansible_failed_result.msg }}"}}]
              always: [{set_fact: {trail: "{{ trail + ['last'] }}"}}]
          rescue:
            - set_fact: {trail: "{{ trail + [ansible_failed_result.msg] }}"}

    - block: [{fail: {}, ignore_errors: true}]
      rescue: [{shell: echo never >>/out/log}]
    - when: false
      block: [{fail: {}}]
      rescue: [{shell: echo never >>/out/log}]
      always: [{shell: echo never >>/out/log}]
    - block:
        - {debug: {}, changed_when: true, notify: broken}
        - meta: flush_handlers
      rescue: [{set_fact: {trail: "{{ trail + [ansible_failed_task.name] }}"}}]
    - notify: of the block
      block: [{copy: {dest: /out/trail, content: "{{ trail | to_json }}"}}]
  handlers:
    - {name: restart, shell: echo restart >>/out/log}
    - {name: broken, fail: {}}
    - {name: of the block, shell: echo of the block >>/out/log}

- hosts: lab
  gather_facts: false
  force_handlers: true
  tasks:
    - block:
        - {debug: {}, changed_when: true, notify: forced}
        - {fail: {}, when: inventory_hostname == 'two'}
      always:
        - shell: echo cleaned >>/out/log
    - shell: echo "{{ ansible_play_hosts | join }} of {{ ansible_play_hosts_all | join }}" >>/out/log
  handlers:
    - {name: forced, shell: echo forced >>/out/log}
