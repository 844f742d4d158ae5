description: Load the kernel modules and set the kernel parameters that pod storage and networking need.

params:
  modules:
    type: list
    default: [overlay, br_netfilter]
    description: Modules to load, now and at boot.
  extra_modules: { setting: kernel_modules }
  settings: { setting: kernel_settings }

vars:
  needed_settings:
    net.ipv4.ip_forward: 1
    net.bridge.bridge-nf-call-iptables: 1
    net.bridge.bridge-nf-call-ip6tables: 1

tasks:
  - name: Load the kernel modules
    modprobe:
      name: "{{ item }}"
      persistent: present
    loop: "{{ modules + extra_modules }}"

  # Files are read in the order of their names, and this one must follow 99-sysctl.conf.
  - name: Set the kernel parameters
    sysctl:
      name: "{{ item.key }}"
      value: "{{ item.value }}"
      sysctl_file: /etc/sysctl.d/99-zz-kubernetes.conf
    loop: "{{ needed_settings | combine(settings) | dict2items }}"
    loop_control:
      label: "{{ item.key }}"
