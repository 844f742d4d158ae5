- hosts: lab
  gather_facts: false
  remote_user: root
  tasks:
    - {command: id -un, register: by_inventory}
    - command: "true"
      vars: {ansible_port: 1}
      ignore_unreachable: true
      register: cut_off
    - {command: id -un, port: 22, register: reached_again}
    - {command: id -un, become: true, become_user: guest, become_method: sudo, register: became}

- hosts: lab
  gather_facts: false
  vars: {ansible_user: ops}
  become: true
  tasks:
    - copy: {dest: /out/file, content: "first\n"}
    - {copy: {dest: /out/file, content: "second\n"}, vars: {ansible_user: root}}
    - lineinfile: {path: /out/file, line: first}
