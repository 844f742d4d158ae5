- hosts: lab
  gather_facts: false
  become: true
  tasks:
    - {cron: {name: nightly, job: "backup --all", minute: "30", hour: 2, weekday: 1-5}, register: job}
    - cron: {name: known, job: known, minute: 5, hour: 5}
    - cron: {name: moved, job: moved, special_time: daily, disabled: true}
    - cron: {name: old, state: absent}
    - cron: {name: PATH, env: true, job: /bin}
    - {cron: {name: MAILTO, env: true, value: "", insertafter: PATH}, register: variable}
    - cron: {name: theirs, user: guest, job: date}
    - {cron: {name: in a file, cron_file: own, user: ops, job: id, special_time: reboot}, register: in_file}
    - cron: {name: last, cron_file: emptied, state: absent}

    - {pip: {name: "first>=1,<2", break_system_packages: true}, register: installed}
    - pip: {name: third, state: absent, break_system_packages: true}
    - pip: {requirements: requirements.txt, chdir: /srv, virtualenv: /srv/environment, virtualenv_command: make-environment, virtualenv_site_packages: true}
    - pip: {name: third, state: latest, virtualenv: /srv/environment}
    - {pip: {name: first, version: "2.0"}, vars: {ansible_python_interpreter: /srv/environment/bin/python}}
    - pip: {name: [Second, "third==1.0"], executable: pip3, extra_args: --user --break-system-packages, umask: "0022"}
    - pip: {name: []}
    - {pip: {name: missing, virtualenv: /srv/environment}, ignore_errors: true}

    - {git: {repo: /srv/repo, dest: /srv/new, version: next}, register: cloned}
    - {git: {repo: /srv/repo, dest: /srv/tagged, version: v1, archive: /srv/tagged.tar, archive_prefix: v1/}, register: tagged}
    - git: {repo: /srv/repo, dest: /srv/shallow, depth: 1}
    - {git: {repo: "file:///srv/repo", dest: /srv/behind}, register: updated}
    - {git: {repo: /srv/repo, dest: /srv/edited, version: main}, ignore_errors: true}
    - git: {repo: /srv/repo, dest: /srv/edited, version: main, force: true}
    - git: {repo: /srv/repo, dest: /srv/frozen, update: false}
    - git: {repo: /srv/repo, dest: /srv/bare.git, bare: true}

    - user: {name: aging, uid_min: 5000, umask: "0077", skeleton: /srv/wheels, expires: 2000000000, password_expire_max: 90, password_expire_min: 1, password_expire_warn: 3, generate_ssh_key: true, ssh_key_type: ed25519, ssh_key_comment: mine, ssh_key_passphrase: open sesame}
      register: aging
    - set_fact: {aging: "{{ [aging.changed, aging.ssh_key_file, aging.ssh_public_key.split()[0], aging.ssh_fingerprint.split()[0]] }}"}
    - user: {name: twin, uid: 5000, non_unique: true, group: ops, create_home: false}
