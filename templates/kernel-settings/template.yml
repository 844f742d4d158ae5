description: Load the kernel modules and set the parameters that pods' storage and network need.

params:
  modules:
    type: list
    default: [overlay, br_netfilter]
    description: Modules to load, now and at boot.
  extra_modules:
    type: list
    default: "{{ kernel_modules | default([]) }}"
    description: The operator's own.
  settings:
    type: map
    default: "{{ kernel_settings | default({}) }}"
    description: Kernel parameters to set on top of forwarding and bridge filtering.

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
