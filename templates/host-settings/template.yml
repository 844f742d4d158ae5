description: Turn swap off, run a time service, and set the host name and the SELinux mode if they are given.

params:
  disable_swap: { setting: disable_swap }
  time_sync: { setting: time_sync }
  selinux_state: { setting: selinux_state }
  node_hostname: { setting: node_hostname, default: "" }

exports: [selinux_reboot]

tasks:
  - name: Set the host's name
    hostname: { name: "{{ node_hostname }}" }
    when: node_hostname != ''

  - name: Turn swap off
    swap: { state: disabled }
    when: disable_swap

  - when: time_sync
    block:
      - name: Find the time service
        find_service:
          names: [chrony, chronyd, systemd-timesyncd, ntpsec, ntpd, ntp, openntpd]
        register: time_service

      - name: Install chrony
        package: { name: chrony }
        when: time_service.name == ''

      - name: Start and enable the time service
        service:
          name: "{{ time_service.name or ('chrony' if ansible_os_family == 'Debian' else 'chronyd') }}"
          state: started
          enabled: true

  - when: selinux_state != ''
    block:
      - name: Set the SELinux mode
        selinux: { state: "{{ selinux_state }}" }
        register: selinux_setting

      # Labelling every file takes minutes and needs a second boot.
      - name: Reboot for SELinux
        reboot: { reboot_timeout: 1800 }
        when: selinux_setting.reboot_required
        register: selinux_reboot

      # The boot that labels the files is permissive, so enforcing starts here.
      - name: Set the SELinux mode after the reboot
        selinux: { state: "{{ selinux_state }}" }
        when: selinux_reboot.rebooted | default(false)
        register: selinux_setting
        failed_when: selinux_setting.reboot_required
