description: Add the package repository of one release of Kubernetes.

params:
  version:
    type: string
    pattern: '^v?[0-9]+[.][0-9]+([.][0-9]+)?$'
    description: The version, such as 1.34.3 or 1.34.
  adds:
    type: bool
    default: true
    description: If this is false, it only sets `kubernetes_repository`, with the `url` and the `key_url`.

exports: [kubernetes_repository]

vars:
  default_repo_url: https://pkgs.k8s.io/core:/stable:/v{{ minor_version }}/{{ 'deb' if is_debian else 'rpm' }}/
  repo_url: "{{ enlist_settings.kubernetes_repo_url | default(default_repo_url) }}"
  key_in_repo: "{{ repo_url.rstrip('/') }}/{{ 'Release.key' if is_debian else 'repodata/repomd.xml.key' }}"
  key_url: "{{ enlist_settings.kubernetes_repo_key_url | default(key_in_repo) }}"
  # A URL may contain a password.
  repo_mode: "{{ '0600' if repo_url is secret or key_url is secret else omit }}"
  is_debian: "{{ ansible_os_family == 'Debian' }}"
  minor_version: "{{ version.lstrip('v').split('.')[:2] | join('.') }}"

tasks:
  # This writes the whole file, so that no line for another minor version stays in it.
  - name: Add the Kubernetes apt repository
    apt_source:
      filename: kubernetes
      url: "{{ repo_url }}"
      key_url: "{{ key_url }}"
      keyring: /etc/apt/keyrings/kubernetes-v{{ minor_version }}.asc
      mode: "{{ repo_mode }}"
    when: adds and is_debian and repo_url != ''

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
    when: adds and not is_debian and repo_url != ''

  # These may be lists only for yum, which needs no key to list a repository.
  - name: Work out the repository
    set_fact:
      kubernetes_repository:
        url: "{{ [repo_url] | flatten | first }}"
        key_url: "{{ key_url if is_debian and repo_url != '' else '' }}"
    when: not adds
