- name: Collections and specifications
  hosts: lab
  gather_facts: false
  roles:
    - {role: site.base.web, web_port: '80', web_users: [{name: ann, admin: 'yes'}]}
  tasks:
    - block:
        - {include_role: {name: site.base.web}, vars: {web_port: 80, web_mode: other}}
      rescue:
        - shell: echo refused >>/out/log
    - validate_argument_spec: {argument_spec: {size: {type: int}}, provided_arguments: {size: large}}
      ignore_errors: true

- name: Keywords
  hosts: lab
  order: reverse_sorted
  gather_subset: ['!all']
  vars: {service: web, skipped_tag: [left_out], once: true}
  module_defaults:
    ansible.builtin.copy: {mode: '0640', content: default}
  handlers:
    - {name: Restart web, shell: echo restarted >>/out/log}
    - {name: "Reload {{ service }}", shell: echo reloaded by name >>/out/log}
    - {name: Several, include_tasks: tasks/handlers.yml}
    - {name: Log in again, meta: reset_connection}
    - block:
        - {name: In a block, shell: echo in a block >>/out/log}
      rescue:
        - {shell: echo never >>/out/log}
  tasks:
    - copy: {dest: /out/a}
    - copy: {dest: /out/b, content: own, mode: "{{ absent | default(omit) }}"}
    - {copy: {dest: /out/c, content: own}, module_defaults: {copy: {}}}
    - {command: 'true', notify: ["Restart {{ service }}", Reload web, Several, Log in again, In a block]}
    - meta: flush_handlers
    - {shell: echo left out >>/out/log, tags: "{{ skipped_tag }}"}
    - {shell: echo once >>/out/log, run_once: "{{ once }}"}
    - {shell: echo each >>/out/log, run_once: "{{ not once }}", loop_control: {label: unused}}
    - {set_fact: {"{{ item.key }}_size": "{{ item.value }}"}, with_dict: {disk: 3}}
    - {set_fact: {shared: "from {{ inventory_hostname }}"}, delegate_to: one, delegate_facts: true, run_once: true}
    - shell: echo "{{ disk_size }} {{ shared | default('none') }} {{ ansible_play_hosts | sort }}" >>/out/log
    - {community.general.zypper: {name: tree}, when: ansible_os_family == 'Suse'}
    - {community.general.apk: {name: tree}, when: ansible_os_family == 'Alpine'}
    - {command: "printf '%s\\n' a b {{ 'c' if inventory_hostname == 'two' else '' }}", register: words}
    - {include_tasks: tasks/item.yml, loop: "{{ words.stdout_lines }}", loop_control: {loop_var: word}}
    - meta: noop
    - {meta: end_host, when: words.stdout_lines | length == 3}
    - shell: echo "still here {{ ansible_play_hosts }}" >>/out/log

- name: A batch ends
  hosts: lab
  gather_facts: false
  serial: 1
  tasks:
    - {meta: end_batch, when: inventory_hostname == 'one'}
    - shell: echo after the batch >>/out/log

- name: A play ends
  hosts: lab
  gather_facts: false
  serial: 1
  tasks:
    - shell: echo before the end >>/out/log
    - meta: end_play
    - shell: echo after the end >>/out/log
