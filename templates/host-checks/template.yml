description: >-
  Look for what a host has from its past that would override or break a node's set-up. It changes nothing, and
  registers `host_faults`.

params:
  stage:
    type: string
    choices: [preflight, prepared, doctor]
    description: Whether this comes before the first change, comes just before the join, or is a diagnosis.
  cluster:
    type: map
    default: {}
    description: The result of `kube_cluster`.
  name:
    type: string
    default: ""
    description: The node's name. If it is empty, that is `node_name`, `node_hostname` or the host's name.
  arguments: { setting: kubelet_extra_args }
  address: { setting: node_ip }
  resets: { setting: reset_failed }

exports: [host_faults]

vars:
  uses_dnsmasq: >-
    {{ cluster.flavour | default('') == 'okd3'
       or enlist_settings.dns_servers | default(groups.dns | default([])) | length > 0 }}

tasks:
  - name: Look for faults on the host
    kube_host_check:
      stage: "{{ stage }}"
      name: "{{ name or omit }}"
      cluster: "{{ cluster }}"
      resets: "{{ resets }}"
      runtime: "{{ enlist_settings.container_runtime }}"
      cri_socket: "{{ enlist_settings.cri_socket | default(omit) }}"
      kubelet_arguments: "{{ arguments | combine({'node-ip': address} if address else {}) }}"
      kernel_modules: "{{ enlist_settings.kernel_modules }}"
      kernel_settings: "{{ enlist_settings.kernel_settings }}"
      pod_subnets: "{{ enlist_settings.node_pod_subnets | default(omit) }}"
      units: "{{ ['dnsmasq'] if uses_dnsmasq else [] }}"
      time_units: [chrony, chronyd, systemd-timesyncd, ntpsec, ntpd, ntp, openntpd]
      # These may be lists only for yum.
      repository_url: "{{ [enlist_settings.kubernetes_repo_url | default([])] | flatten | first | default(omit) }}"
      repository_key_url: "{{ [enlist_settings.kubernetes_repo_key_url | default([])] | flatten | first | default(omit) }}"
      moves_repo_files: "{{ enlist_settings.stock_repo_patterns | default([]) | length > 0 }}"
      warns_of_selinux: "{{ cluster.flavour | default('') == 'kubeadm' and enlist_settings.selinux_state == '' }}"
      sets_proxy: "{{ enlist_settings.https_proxy != '' }}"
      ignore_preflight_errors: "{{ enlist_settings.kubeadm_ignore_preflight_errors }}"
    register: host_faults
