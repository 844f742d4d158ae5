# Each tag is a run of its own, since most of them end the playbook.

- hosts: lab
  tags: batches
  gather_facts: false
  vars: { sizes: ["1%", 5] }
  serial: "{{ sizes }}"
  throttle: 1
  tasks:
    - shell: echo "{{ ansible_play_batch | join }} of {{ ansible_play_hosts | join }}" >>/out/log
      notify: note
    - command: echo {{ inventory_hostname }}
      run_once: true
      register: leader
    - shell: echo "{{ hostvars.one.last | default('unset') }} {{ hostvars.two.last | default('unset') }}" >>/out/log
    - set_fact: { last: "set by {{ inventory_hostname }}" }
  handlers:
    - name: note
      shell: echo handler for {{ inventory_hostname }} >>/out/log
      delegate_to: one

- hosts: lab
  tags: fatal
  gather_facts: false
  tasks:
    - any_errors_fatal: true
      block:
        - { command: "false", ignore_errors: true }
        - shell: echo fatal >>/out/log; test {{ inventory_hostname }} = two && sleep 1
        - shell: echo never >>/out/log
      always:
        - shell: echo always >>/out/log
    - shell: echo never >>/out/log

- hosts: lab
  tags: rescued
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - block:
        - shell: test {{ inventory_hostname }} = two
        - shell: echo never >>/out/log
      rescue:
        - shell: echo rescue >>/out/log
    - shell: echo after the rescue >>/out/log
    - shell: test {{ inventory_hostname }} = one
    - shell: echo never >>/out/log

- hosts: lab
  tags: percentage
  gather_facts: false
  max_fail_percentage: 49
  tasks:
    - shell: echo counted >>/out/log; test {{ inventory_hostname }} = two
    - shell: echo never >>/out/log

- hosts: lab
  tags: whole_batch
  gather_facts: false
  serial: 1
  tasks:
    - shell: echo batch >>/out/log; test {{ inventory_hostname }} = two

- hosts: two
  tags: [fatal, rescued, percentage, whole_batch]
  gather_facts: false
  tasks:
    - shell: echo never >>/out/log
