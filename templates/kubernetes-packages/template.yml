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

vars:
  default_repo_url: https://pkgs.k8s.io/core:/stable:/v{{ minor_version }}/{{ 'deb' if is_debian else 'rpm' }}/
  repo_url: "{{ enlist_settings.kubernetes_repo_url | default(default_repo_url) }}"
  key_in_repo: "{{ repo_url.rstrip('/') }}/{{ 'Release.key' if is_debian else 'repodata/repomd.xml.key' }}"
  key_url: "{{ enlist_settings.kubernetes_repo_key_url | default(key_in_repo) }}"
  # A URL may contain a password.
  repo_mode: "{{ '0600' if repo_url is secret or key_url is secret else omit }}"
  is_debian: "{{ ansible_os_family == 'Debian' }}"
  exact_version: "{{ version.lstrip('v') }}"
  minor_version: "{{ exact_version.split('.')[:2] | join('.') }}"
  version_suffix: "={{ exact_version }}{{ '-*' if is_debian else '' }}"

tasks:
  # This writes the whole file, so that no line for another minor version stays in it.
  - name: Add the Kubernetes apt repository
    apt_source:
      filename: kubernetes
      url: "{{ repo_url }}"
      key_url: "{{ key_url }}"
      keyring: /etc/apt/keyrings/kubernetes-v{{ minor_version }}.asc
      mode: "{{ repo_mode }}"
    when: is_debian and repo_url != ''

  - name: Add the Kubernetes yum repository
    yum_repository:
      name: kubernetes
      description: Kubernetes
      baseurl: "{{ repo_url }}"
      gpgcheck: "{{ key_url != '' }}"
      gpgkey: "{{ key_url or omit }}"
      mode: "{{ repo_mode }}"
      exclusive: true
      renew_keys: true
    when: not is_debian and repo_url != ''

  # A repo file from upstream's instructions excludes these packages itself.
  - name: Install the kubelet and kubeadm
    package:
      name: "{{ ['kubelet' ~ version_suffix, 'kubeadm' ~ version_suffix] + (['kubectl' ~ version_suffix] if with_kubectl else []) }}"
      hold: true
      allow_downgrade: true
      disable_excludes: "{{ 'all' if repo_url == '' else omit }}"

  # The kubelet is not started, because it has no configuration until the join.
  - name: Enable the kubelet
    service:
      name: kubelet
      enabled: true
