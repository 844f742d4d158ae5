- hosts: lab
  gather_facts: false
  become: true
  tasks:
    - {ufw: {rule: allow, port: 22, proto: tcp, comment: the login}, register: allowed}
    - {ufw: {state: enabled, policy: reject}, register: enabled}
    - ufw: {logging: "off"}
    - ufw: {default: deny, direction: routed}
    - ufw: {rule: deny, src: 10.0.0.0/8, port: "1000:1010", proto: udp, insert: 1}
    - ufw: {rule: allow, route: true, interface_in: eth8, interface_out: eth9, dest: "fd00::/8"}
    - ufw: {rule: allow, name: OpenSSH, direction: in, interface: eth9, insert: 0, insert_relative_to: last-ipv4}
    - ufw: {rule: allow, port: 8080, proto: tcp, delete: true}
    - ufw: {rule: reject, port: 9090, proto: tcp}
