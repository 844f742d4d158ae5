description: Install the kubelet and kubeadm at one version, and hold them there.

params:
  version:
    type: string
    pattern: '^v?[0-9]+[.][0-9]+[.][0-9]+$'
    description: The version, such as 1.34.3.
  with_kubectl:
    type: bool
    default: false
    description: Also install kubectl, as a control-plane host needs it.
  programs:
    type: list
    choices: [kubelet, kubeadm, kubectl]
    default: []
    description: For an upgrade, which has checked the versions and added the repository itself, the only packages to install.

vars:
  exact_version: "{{ version.lstrip('v') }}"
  version_suffix: "={{ exact_version }}{{ '-*' if ansible_os_family == 'Debian' else '' }}"
  names: "{{ programs or ['kubelet', 'kubeadm'] + (['kubectl'] if with_kubectl else []) }}"

tasks:
  - name: Check that the API servers support the version
    kube_skew: { version: "{{ exact_version }}" }
    when: not programs and groups.control_plane | default([]) | length > 0 and exact_version != cluster_info.version | default('')

  - use: kubernetes-repository
    with: { version: "{{ version }}" }
    when: not programs

  # A repo file from upstream's instructions excludes these packages itself.
  - name: Install the kubelet and kubeadm
    package:
      name: "{{ names | map('regex_replace', '$', version_suffix) | list }}"
      hold: true
      allow_downgrade: true
      disable_excludes: "{{ 'all' if enlist_settings.kubernetes_repo_url | default(none) == '' else omit }}"

  # The kubelet is not started, because it has no configuration until the join.
  - name: Enable the kubelet
    service:
      name: kubelet
      enabled: true
