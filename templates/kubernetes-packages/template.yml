description: Install the kubelet and kubeadm at one version, and hold them there.

params:
  version:
    type: string
    description: The version, such as 1.34.3.

vars:
  # The repository. Empty if the host has it already.
  repo_url: >-
    {{ kubernetes_repo_url | default('https://pkgs.k8s.io/core:/stable:/v' ~ minor_version
       ~ ('/deb/' if is_debian else '/rpm/')) }}
  # Its signing key, in text form. Empty for a repository that is not signed.
  key_url: >-
    {{ kubernetes_repo_key_url | default(repo_url.rstrip('/')
       ~ ('/Release.key' if is_debian else '/repodata/repomd.xml.key')) }}
  # A URL may hold a password.
  repo_mode: "{{ '0600' if repo_url is secret or key_url is secret else omit }}"
  is_debian: "{{ ansible_os_family == 'Debian' }}"
  exact_version: "{{ version.lstrip('v') }}"
  minor_version: "{{ exact_version.split('.')[:2] | join('.') }}"
  keyring: "/etc/apt/keyrings/kubernetes-v{{ minor_version }}.asc"
  version_suffix: "={{ exact_version }}{{ '-*' if is_debian else '' }}"

tasks:
  - name: Check the Kubernetes version
    check_variables:
      rules: { version: '^v?[0-9]+[.][0-9]+[.][0-9]+$' }

  - name: Fetch the Kubernetes repository's key
    apt_keyring:
      url: "{{ key_url }}"
      path: "{{ keyring }}"
    when: is_debian and repo_url != '' and key_url != ''

  # The whole file, so that the line of another minor version does not stay beside this one.
  - name: Add the Kubernetes apt repository
    copy:
      dest: /etc/apt/sources.list.d/kubernetes.list
      content: |
        deb [{{ 'signed-by=' ~ keyring if key_url else 'trusted=yes' }}] {{ repo_url }} /
      mode: "{{ repo_mode }}"
      follow: true
    when: is_debian and repo_url != ''

  - name: Add the Kubernetes yum repository
    yum_repository:
      name: kubernetes
      description: Kubernetes
      baseurl: "{{ repo_url }}"
      gpgcheck: "{{ key_url != '' }}"
      gpgkey: "{{ key_url or omit }}"
      mode: "{{ repo_mode }}"
    when: not is_debian and repo_url != ''

  # A repo file from upstream's instructions excludes these packages itself.
  - name: Install the kubelet and kubeadm
    package:
      name: ["kubelet{{ version_suffix }}", "kubeadm{{ version_suffix }}"]
      hold: true
      allow_downgrade: true
      disable_excludes: "{{ 'all' if repo_url == '' else omit }}"

  # It cannot run until the join gives it a configuration.
  - name: Enable the kubelet
    service:
      name: kubelet
      enabled: true
