- hosts: lab
  gather_subset: ["!all"]
  become: true
  tasks:
    - {service: {name: fresh, state: started, enabled: true}, register: started}
    - {systemd: {name: stale.service, state: stopped, enabled: false}, register: stopped}
    - {systemd_service: {name: hidden, masked: true}, register: masked}
    - {systemd: {daemon_reload: true}, register: reread}
    - {systemd: {daemon_reexec: true}, register: executed}
    - {service: {name: kubelet, state: started}, changed_when: false}
    - {service: {name: fresh, state: reloaded}, register: reloaded}
    - {service: {name: fresh, state: restarted}, register: restarted}
    - {service: {name: made-up, state: started}, ignore_errors: true, register: unknown}
    - {hostname: {name: node6.lab.test}, register: named}
    - copy: {dest: /out/name, content: "{{ ansible_hostname }} {{ ansible_nodename }}"}
    - reboot: {reboot_timeout: 180, msg: Going down, post_reboot_delay: 1, connect_timeout: 20, test_command: "echo back >>/out/tested", reboot_command: systemctl reboot}
      register: rebooted
    - {systemd: {name: ssh}, register: only_read}
    - {systemd: {name: made-up}, register: not_found}
    - set_fact: {not_found: "{{ not_found.status.LoadState }}"}
