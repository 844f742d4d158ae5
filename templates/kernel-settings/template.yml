description: Load the kernel modules and set the kernel parameters that pod storage and networking need.

params:
  modules:
    type: list
    default: [overlay, br_netfilter]
    description: Modules to load, now and at boot.
  needed_settings:
    type: map
    default:
      net.ipv4.ip_forward: 1
      net.bridge.bridge-nf-call-iptables: 1
      net.bridge.bridge-nf-call-ip6tables: 1
    description: Kernel parameters to set, unless `settings` has another value.
  extra_modules: { setting: kernel_modules }
  settings: { setting: kernel_settings }

vars:
  # Files are read in the order of their names, and this one must follow 99-sysctl.conf.
  own_file: /etc/sysctl.d/99-zz-kubernetes.conf

tasks:
  - name: Take back the kernel's settings that the inventory has dropped
    kernel_revert:
      sysctl_file: "{{ own_file }}"
      settings: "{{ enlist_settings.kernel_settings }}"
      defaults: "{{ needed_settings }}"
      modules: "{{ enlist_settings.kernel_modules | difference(modules) }}"

  - name: Comment out the lines that would undo these settings
    kernel_overrides:
      sysctl_file: "{{ own_file }}"
      settings: "{{ needed_settings | combine(settings) }}"
      modules: "{{ modules }}"
      extra_modules: "{{ extra_modules }}"
    register: kernel_survey

  # The cloud images of EL 10 lack br_netfilter, and the modules that kube-proxy needs.
  # A `rescue` would stand in every plan as a step that may run.
  - name: Install the kernel's other modules
    package: { name: "{{ kernel_survey.packages }}" }
    register: installation
    ignore_errors: true
    when: kernel_survey.packages | length > 0

  - name: Check that the kernel's other modules are installed
    fail:
      msg: >-
        {{ kernel_survey.packages | join(' and ') }} could not be installed. The failure above has the details. If
        the repositories no longer have that version, upgrade the kernel with kernel-modules-extra, and reboot.
    when: kernel_survey.packages | length > 0 and installation is failed

  - name: Load the kernel modules
    modprobe:
      name: "{{ item }}"
      persistent: present
    loop: "{{ modules + extra_modules }}"

  - name: Set the kernel parameters
    sysctl:
      name: "{{ item.key }}"
      value: "{{ item.value }}"
      sysctl_file: "{{ own_file }}"
      # A reload would also set the lines that an earlier run left in the file.
      reload: false
      sysctl_set: true
    loop: "{{ needed_settings | combine(settings) | dict2items }}"
    loop_control:
      label: "{{ item.key }}"
