description: Set up the repositories that an OKD node needs, and install the node's packages at one version.

params:
  extra_packages:
    type: list
    default: "{{ base_packages | default([]) }}"
    description: The operator's own packages.
  version:
    type: string
    description: The version, such as 3.11.0.
  vault_url:
    type: string
    default: "{{ centos_vault_url | default('https://vault.centos.org/7.9.2009') }}"
    description: Where CentOS 7 is kept, now that its mirrors are gone.
  use_vault:
    type: bool
    default: >-
      {{ centos_use_vault | default(ansible_distribution == 'CentOS' and ansible_distribution_major_version == '7'
         and not (repo_files | default([]) or yum_repos | default([]))) }}
    description: Put the vault in place of CentOS's own repo files. By default, unless the inventory brings repositories.
  origin_key_url:
    type: string
    default: "{{ okd_repo_key_url | default('https://www.centos.org/keys/RPM-GPG-KEY-CentOS-SIG-PaaS') }}"
    description: The signing key of OKD's repository. Empty if it is not signed.
  vault_key_url:
    type: string
    default: "{{ centos_vault_key_url | default('file:///etc/pki/rpm-gpg/RPM-GPG-KEY-CentOS-7') }}"
    description: The same for the vault.

vars:
  # OKD's repository. Empty if the host has it already.
  origin_url: "{{ okd_repo_url | default(vault_url.rstrip('/') ~ '/paas/$basearch/openshift-origin311/') }}"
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
        {{ yum_repos | default([]) + ([origin_repo] if origin_url else [])
           + (vault_repos | map('combine', vault_signing) | list if use_vault else []) }}
      move_patterns: "{{ stock_repo_patterns | default(['CentOS-*.repo'] if use_vault else []) }}"
      extra_packages: "{{ ['openssl'] + extra_packages }}"

  # OKD's excluder package hides these from yum between upgrades.
  - name: Install the node's packages
    package:
      name: "{{ node_parts | map('regex_replace', '$', '=' ~ version) | list }}"
      allow_downgrade: true
      disable_excludes: all
