- hosts: lab
  gather_facts: false
  become: true
  vars:
    old: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB old
    new: ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgIC new
  tasks:
    - {group: {name: team, gid: 2000}, register: group_made}
    - {group: {name: svc, system: true}, register: system_group}
    - {group: {name: users}, register: group_there}
    - {group: {name: stale, state: absent}, register: group_removed}
    - user: {name: app, uid: 2001, group: team, groups: [users, svc], shell: /bin/bash, comment: An app, password: $6$salt$hash}
      register: user_made
    - {user: {name: daemon2, system: true, create_home: false, home: /srv/none}, register: system_user}
    - {user: {name: guest, groups: team, append: true, home: /srv/guest, move_home: true, password_lock: true}, register: user_changed}
    - {user: {name: old, state: absent, remove: true}, register: user_removed}
    - {user: {name: lost, group: none}, ignore_errors: true, register: user_failed}
    - {ansible.posix.authorized_key: {user: app, key: "{{ old }}\n{{ new }}"}, register: keys_added}
    - authorized_key: {user: app, key: "{{ new }}", path: /out/keys, manage_dir: false, key_options: 'no-pty,from="198.18.0.1"', comment: mine}
    - {authorized_key: {user: app, key: "{{ old }}", path: /out/keys, manage_dir: false, state: absent}, register: key_removed}
    - authorized_key: {user: app, key: "{{ new }}", path: /out/only, manage_dir: false, exclusive: true}
