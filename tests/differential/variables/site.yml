- name: Variables
  hosts: lab
  connection: ssh
  strategy: linear
  gather_facts: "{{ gathers }}"
  vars: {gathers: true, dollar: $HOME, web_a: 1, web_b: 2, held: [1]}
  tasks:
    # Only the template names these facts, so they are gathered when it is rendered.
    - template: {src: facts.j2, dest: /out/facts}
    - template: {src: page.j2, dest: /out/page}
    - set_fact:
        special:
          - "{{ [ansible_connection, ansible_ssh_user, ansible_port is defined, ansible_timeout is defined, ansible_verbosity] }}"
          - "{{ [ansible_version.major, ansible_version.full is version('2.19', '>='), ansible_diff_mode] }}"
          - "{{ [ansible_run_tags, ansible_skip_tags, ansible_limit, ansible_config_file | basename] }}"
          - "{{ ['nodes' in groups, 'dns' in groups, 'control_plane' in groups, vars['web_' ~ 'a']] }}"
          - "{{ [ansible_search_path, ansible_role_names, hostvars.localhost.group_names, ansible_failed_hosts] }}"
          - "{{ query('varnames', '^web_') | sort }} {{ query('inventory_hostnames', 'lab:!absent') }}"
          - "{{ lookup('ini', 'user', section='db', file='users.ini') }} {{ query('ini', 'user.* section=db file=users.ini re=true') }}"
          - "{{ lookup('csvfile', 'ann file=users.csv delimiter=,') }} {{ lookup('csvfile', 'eve', file='users.csv', default='none') }}"
          - "{{ lookup('password', '/dev/null', seed='one', length=12, chars=['digits', 'ascii_lowercase']) }}"
          - "{{ lookup('community.general.flattened', [1, [2]]) }} {{ lookup('random_choice', 'only') }}"
          - "{% set _ = held.append(2) %}{{ held }}"
          - "{{ held }} {{ (playbook_dir ~ '/files') is directory }} {{ (playbook_dir ~ '/absent') is exists }}"
      register: special_variables
    - {command: "printf '%s|' $HOME/.kube ${HOME}x ~/x ~root '$NF' a~", register: expanded}
    - {command: {argv: [printf, '%s|', $HOME, '~'], expand_argument_vars: false}, register: unexpanded}
    - {setup: {filter: [ansible_lsb, kern*l]}, register: filtered}
    - {debug: {msg: hidden, verbosity: 1}, register: quiet}
    - {action: command echo by action, register: by_action}
    - {local_action: {module: debug, msg: here}}
    - {command: echo awaited, async: 20, poll: 1, register: awaited}
    - {shell: sleep 2; echo detached | tee /out/detached, async: 20, poll: 0, register: started, no_log: true}
    - {async_status: {jid: "{{ started.ansible_job_id }}"}, register: job, until: job is finished, retries: 30, delay: 1}
    - {async_status: {jid: "{{ started.ansible_job_id }}", mode: cleanup}}
    - {command: "false", args: {creates: /out/detached}, async: 20, poll: 0, register: unneeded, changed_when: false}
    - {async_status: {jid: "{{ unneeded.ansible_job_id }}"}, register: unneeded, until: unneeded is finished, retries: 30, delay: 1}
    - set_fact: {unneeded: "{{ [unneeded.rc, unneeded.changed] }}"}
    # The ids of jobs and the number of attempts differ from run to run.
    - set_fact: {started: "{{ [started.started, started is finished] }}", job: "{{ [job.rc, job.stdout, job.changed] }}", awaited: "{{ [awaited.stdout, awaited is finished] }}"}

- hosts: lab
  fact_path: /srv/facts
  gather_subset: ['!all']
  tasks:
    - {set_fact: {own: "{{ ansible_facts['ansible_' ~ 'local'] }}"}, register: own_folder}
    - meta: clear_facts
    - {set_fact: {left: "{{ ansible_hostname is defined }}"}, register: cleared}
