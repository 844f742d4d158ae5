- hosts: lab
  gather_facts: false
  become: true
  tasks:
    - {seport: {ports: [22, 2222, 3000-3010], proto: tcp, setype: ssh_port_t, reload: false, ignore_selinux_state: true}, register: ports}
    - seport: {ports: 2200, proto: tcp, setype: ssh_port_t, state: absent, reload: false, ignore_selinux_state: true}
    - {seport: {ports: 81, proto: tcp, setype: http_port_t}, ignore_errors: true}
    - {sefcontext: {target: "/srv/web(/.*)?", setype: web_t, ftype: d, reload: false, ignore_selinux_state: true}, register: context}
    - sefcontext: {target: /srv/etc, substitute: /etc, reload: false, ignore_selinux_state: true}
    - sefcontext: {target: /old, state: absent, reload: false, ignore_selinux_state: true}
