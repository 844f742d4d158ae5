- hosts: lab
  gather_facts: false
  become: true
  module_defaults:
    known_hosts: {path: /out/known}
  roles: [own]
  tasks:
    - known_hosts: {name: "{{ item }}", key: "{{ item }} ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGuJ3wUNSLbJe2ZDEpcUq+qBKwv8DRWNVUjC8N5Cq5Pj"}
      loop: [a.test, b.test]
      register: known
      notify: Count
    - {known_hosts: name=a.test state=absent, check_mode: true, register: checked}
    - {known_hosts: name=c.test, ignore_errors: true, register: refused}
    - {copy: {dest: /out/parts/, src: site.yml, mode: "0644"}}
    - {assemble: {src: /out/parts, dest: /out/whole, mode: "0640"}, register: assembled}
    - {group: {name: ranged, gid_min: 7000, gid_max: 7001}, register: ranged}
    - {shell: "getent group ranged >/out/group", changed_when: false}
    - copy:
        dest: /out/results
        content: >-
          {{ known.results | map(attribute='changed') }} {{ checked.changed }} {{ refused.msg }}
          {{ assembled.checksum }} {{ own_colour }} {{ ansible_facts.own_colour }} {{ passed_over is skipped }}
  handlers:
    - {name: Count, shell: "wc -l </out/known >>/out/count"}
