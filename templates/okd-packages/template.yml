description: Set up the repositories that an OKD node needs, and install the node's packages at one version.

params:
  extra_packages: { setting: base_packages }
  version:
    type: string
    description: The version, such as 3.11.0.
  vault_url: { setting: centos_vault_url }
  use_vault: { setting: centos_use_vault }
  origin_key_url: { setting: okd_repo_key_url }
  vault_key_url: { setting: centos_vault_key_url }

vars:
  origin_url: "{{ enlist_settings.okd_repo_url | default(vault_url.rstrip('/') ~ '/paas/$basearch/openshift-origin311/') }}"
  origin_repo:
    name: centos-openshift-origin311
    baseurl: "{{ origin_url }}"
    gpgcheck: "{{ origin_key_url != '' }}"
    gpgkey: "{{ origin_key_url or omit }}"
  vault_signing: { gpgcheck: "{{ vault_key_url != '' }}", gpgkey: "{{ vault_key_url or omit }}" }
  vault_repos:
    - { name: centos-vault-os, baseurl: "{{ vault_url.rstrip('/') }}/os/$basearch/" }
    - { name: centos-vault-updates, baseurl: "{{ vault_url.rstrip('/') }}/updates/$basearch/" }
    - { name: centos-vault-extras, baseurl: "{{ vault_url.rstrip('/') }}/extras/$basearch/" }
  node_parts: [origin, origin-hyperkube, origin-node, origin-clients]

tasks:
  - use: base-packages
    with:
      yum_sources: >-
        {{ enlist_settings.yum_repos + ([origin_repo] if origin_url else [])
           + (vault_repos | map('combine', vault_signing) | list if use_vault else []) }}
      move_patterns: "{{ enlist_settings.stock_repo_patterns | default(['CentOS-*.repo'] if use_vault else []) }}"
      extra_packages: "{{ ['openssl'] + extra_packages }}"

  # OKD's excluder package hides these from yum between upgrades.
  - name: Install the node's packages
    package:
      name: "{{ node_parts | map('regex_replace', '$', '=' ~ version) | list }}"
      allow_downgrade: true
      disable_excludes: all
