- hosts: lab
  gather_facts: false
  become: true
  tasks:
    - {firewalld: {service: dhcpv6-client, permanent: true, immediate: true, offline: true, state: disabled}, register: offline}
    - firewalld: {zone: own, permanent: true, state: present}
    - service: {name: firewalld, state: started}
    - {firewalld: {port: 6443-6444/tcp, permanent: true, immediate: true, state: enabled}, register: opened}
    - firewalld: {source: 10.1.0.0/16, zone: internal, state: enabled}
    - firewalld: {rich_rule: 'rule family=ipv4 source address=10.2.0.0/16 drop', permanent: true, state: enabled}
    - firewalld: {masquerade: true, zone: internal, state: enabled}
    - firewalld: {port_forward: [{port: 80, proto: tcp, toport: 8080}], zone: internal, state: enabled}
    - firewalld: {zone: own, target: DROP, permanent: true, state: present}

    - timezone: {name: Asia/Tokyo}
    - service_facts:
    - copy:
        dest: /out/services
        content: |
          {% for name in ['ssh.service', 'ssh', 'firewalld.service', 'broken.service', 'rsync.service', 'getty@.service', 'systemd-pstore.service', 'systemd-networkd.service'] %}
          {{ ansible_facts.services[name] | dictsort }}
          {% endfor %}
