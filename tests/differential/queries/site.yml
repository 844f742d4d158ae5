- hosts: lab
  gather_facts: false
  become: true
  vars: {services: mine, getent_hosts: mine}
  tasks:
    - {wait_for_connection: {timeout: 120, connect_timeout: 60}, register: connected}
    - {pause: {seconds: 1, prompt: A moment}, register: paused}
    - {pause: {prompt: Go on}, register: asked}

    - {find: {paths: /srv/tree, patterns: "*.conf", get_checksum: true}, register: by_name}
    - {find: {paths: [/srv/tree], contains: 'key\s', age: 1w, mode: "0600"}, register: by_content}
    - {find: {paths: /srv/tree/, recurse: true, size: 2k, depth: 2}, register: by_size}
    - set_fact: {by_size: "{{ by_size | combine({'examined': by_size.examined > 0}) }}"}
    - {find: {paths: [/srv/tree, /srv/none], file_type: link}, register: links}
    - find: {paths: /srv/tree, recurse: true, follow: true, hidden: true, file_type: any, use_regex: true, patterns: ['.*conf$', '\.'], excludes: a}
      register: walked
    # Ansible lists a directory in the order of the disk.
    - set_fact: {walked: "{{ walked.files | map(attribute='path') | sort }}"}

    - {tempfile: {path: /out/temp, prefix: a., suffix: .b}, register: temporary}
    - {tempfile: {state: directory}, register: folder}
    - {stat: {path: "{{ folder.path }}"}, register: made}
    - file: {path: "{{ temporary.path }}", state: absent}
    - set_fact:
        temporary: "{{ temporary | combine({'path': temporary.path is match('/out/temp/a[.].+[.]b$')}) }}"
        folder: "{{ folder.path is match('/tmp/ansible[.]') }}"
        made: "{{ [made.stat.isdir, made.stat.mode] }}"

    - {getent: {database: passwd, key: 0, split: ":x:"}, register: by_number}
    - {getent: {database: passwd, key: guest}, register: account}
    - {getent: {database: group, key: nobody-at-all, fail_key: false}, register: no_group}
    - {getent: {database: group, key: nobody-at-all}, ignore_errors: true, register: refused}
    - {getent: {database: hosts, key: 127.0.0.1, service: files}, register: named}
    - {getent: {database: group}, register: groups_listed}
    - {getent: {database: protocols, key: tcp}, ignore_errors: true, register: protocol}
    - {getent: {database: made-up}, ignore_errors: true, register: no_database}
    - package_facts: {manager: auto}
    - copy:
        dest: /out/facts
        content: |
          {{ getent_passwd.guest[4] }} {{ ansible_facts.getent_passwd.guest[5] }} {{ getent_hosts }} {{ ansible_facts.getent_hosts }}
          {{ ansible_facts.packages | length }} {{ 'tree' in packages }}
          {% for field in ['name', 'version', 'arch', 'category', 'source'] %}{{ packages.bash[0][field] }} {% endfor %}

    - {raw: "echo ${BASH_VERSION:+bash} $(id -un)", become: false, register: said}
    - {raw: exit 3, ignore_errors: true, register: status}
    - {script: "greet.sh 'two words' $((1 + 1)) chdir=/srv", register: greeted}
    - script: {cmd: plain.py, executable: python3 -B, creates: /out/once}
    - script: {cmd: greet.sh, chdir: /srv, creates: .ssh}
    - script: {cmd: greet.sh, chdir: /srv, removes: tree}
    # Ansible runs both on a terminal, which adds a carriage return to each line.
    - set_fact: {said: "{{ said.stdout | trim }}", status: "{{ status.rc }}", greeted: "{{ [greeted.rc, greeted.changed, greeted.stdout_lines] }}"}

    - {copy: {dest: ~guest/made, content: a}, register: at_home}
    - command: {cmd: cp made /out/from-home, chdir: ~guest, creates: /out/from-home}
    - {file: {path: /out/dated, modification_time: "202401020304.05"}, register: dated}
    - file: {path: /out/kept, mode: "0600", modification_time: preserve, access_time: preserve}
    - file: {path: /out/kept, state: touch, modification_time: preserve}

    - {timezone: {name: Europe/Oslo}, register: zone}
    - {timezone: {name: Europe/Nowhere}, ignore_errors: true, register: no_zone}
    - {pam_limits: {domain: "*", limit_type: "-", limit_item: core, value: "0", dest: /etc/security/limits.d/own.conf, comment: none}, register: limit}
    - pam_limits: {domain: ops, limit_type: soft, limit_item: nofile, value: "200", comment: new}
    - pam_limits: {domain: ops, limit_type: hard, limit_item: nofile, value: "4000", use_max: true}
