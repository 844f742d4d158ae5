description: Set up the operator's package repositories, and install what a node needs.

params:
  yum_sources:
    type: list
    default: "{{ yum_repos | default([]) }}"
    description: >-
      Repositories for Red Hat hosts, each with `name` and any of `description`, `baseurl`, `mirrorlist`,
      `metalink`, `enabled`, `gpgcheck`, `gpgkey`, `exclude`, `priority`, `sslverify`.
  apt_sources:
    type: list
    default: "{{ apt_repos | default([]) }}"
    description: >-
      Repositories for Debian hosts, each with `name`, `repo` and perhaps `key_url`. The key goes to `key_file`, by
      default `/etc/apt/keyrings/NAME.asc`; name that in the line's `signed-by`.
  move_patterns:
    type: list
    default: "{{ stock_repo_patterns | default([]) }}"
    description: >-
      Files in `yum.repos.d` or `sources.list.d` to move aside, such as `C*`. Files that the templates write are
      left.
  copy_files:
    type: list
    default: "{{ repo_files | default([]) }}"
    description: Names of repo files to copy from an existing node, such as `all.repo`.
  copy_from:
    type: string
    default: "{{ repo_files_from | default(groups.nodes | default([]) | first | default('')) }}"
    description: That node, which is only read.
  extra_packages:
    type: list
    default: "{{ base_packages | default([]) }}"
    description: The operator's own packages.
  package_files:
    type: list
    default: "{{ local_packages | default([]) }}"
    description: >-
      RPM and deb files on the controller, relative to the working folder. A host gets those of its own kind, and
      keeps them in `/var/cache/enlist/packages`.

vars:
  # Where the stock repo files go.
  backup_folder: "{{ stock_repo_backup | default(repo_folder ~ '/bak') }}"
  # What kubeadm and the kubelet need, and the curl that pulls images. Every Red Hat host has that.
  node_packages: "{{ required_packages | default(family_packages[ansible_os_family]) }}"
  is_debian: "{{ ansible_os_family == 'Debian' }}"
  repo_folder: "{{ '/etc/apt/sources.list.d' if is_debian else '/etc/yum.repos.d' }}"
  family_packages:
    Debian: [ca-certificates, conntrack, curl, ethtool, iproute2, iptables, kmod, socat]
    RedHat: [ca-certificates, conntrack-tools, ethtool, iproute, iptables, kmod, socat]
  yum_keys: [name, description, baseurl, mirrorlist, metalink, enabled, gpgcheck, gpgkey, exclude, priority, sslverify]
  apt_keys: [name, repo, key_url, key_file]
  stray_keys: >-
    {{ yum_sources | map('list') | flatten | difference(yum_keys)
       + apt_sources | map('list') | flatten | difference(apt_keys) }}
  own_yum_sources: "{{ [] if is_debian else yum_sources }}"
  own_apt_sources: "{{ apt_sources if is_debian else [] }}"
  # A wide pattern must not move, on the next run, what this run writes.
  own_repo_files: >-
    {{ copy_files + ['kubernetes.list', 'kubernetes.repo', 'container-runtime.list', 'container-runtime.repo',
                     'nvidia-container-toolkit.list', 'nvidia-container-toolkit.repo']
       + own_yum_sources | map(attribute='name') | map('regex_replace', '$', '.repo') | list
       + own_apt_sources | map(attribute='name') | map('regex_replace', '$', '.list') | list }}
  package_folder: /var/cache/enlist/packages
  own_package_files: "{{ package_files | select('search', '[.]deb$' if is_debian else '[.]rpm$') | list }}"

tasks:
  - name: Check the package settings
    assert:
      that: item.holds
      fail_msg: "{{ item.otherwise }}"
      quiet: true
    loop:
      - holds: "{{ ansible_os_family in family_packages }}"
        otherwise: "{{ ansible_os_family }} is neither the Debian nor the Red Hat family."
      - holds: "{{ stray_keys | length == 0 }}"
        otherwise: "yum_repos and apt_repos do not take {{ stray_keys | join(', ') }}."
      - holds: "{{ package_files | reject('search', '[.](deb|rpm)$') | list | length == 0 }}"
        otherwise: Each of local_packages must end in .deb or .rpm.
      - holds: "{{ copy_files | length == 0 or copy_from != '' }}"
        otherwise: repo_files needs a host in `nodes`, or repo_files_from.
    loop_control:
      label: setting

  - name: Let apt speak HTTPS
    apt:
      name: ca-certificates
    when: own_apt_sources | to_json is search('https://')

  - name: Read the repo files of an existing node
    slurp:
      src: "{{ repo_folder }}/{{ item }}"
    loop: "{{ copy_files }}"
    delegate_to: "{{ copy_from }}"
    register: repo_files_read
    when: copy_files | length > 0

  - name: Move the stock repo files aside
    move_files:
      path: "{{ repo_folder }}"
      dest: "{{ backup_folder }}"
      patterns: "{{ move_patterns }}"
      excludes: "{{ own_repo_files }}"
    when: move_patterns | length > 0

  - name: Copy those repo files
    copy:
      content: "{{ item.content | b64decode }}"
      dest: "{{ repo_folder }}/{{ item.item }}"
      mode: "{{ '0600' if item.private is defined or item.content | b64decode is secret else '0644' }}"
      follow: true
    loop: "{{ repo_files_read.results if copy_files else [] }}"
    loop_control:
      label: "{{ item.item }}"

  - name: Add the yum repositories
    yum_repository:
      name: "{{ item.name }}"
      description: "{{ item.description | default(item.name) }}"
      baseurl: "{{ item.baseurl | default(omit) }}"
      mirrorlist: "{{ item.mirrorlist | default(omit) }}"
      metalink: "{{ item.metalink | default(omit) }}"
      enabled: "{{ item.enabled | default(omit) }}"
      gpgcheck: "{{ item.gpgcheck | default(omit) }}"
      gpgkey: "{{ item.gpgkey | default(omit) }}"
      exclude: "{{ item.exclude | default(omit) }}"
      priority: "{{ item.priority | default(omit) }}"
      sslverify: "{{ item.sslverify | default(omit) }}"
    loop: "{{ own_yum_sources }}"
    loop_control:
      label: "{{ item.name }}"

  - name: Fetch the apt repositories' keys
    apt_keyring:
      url: "{{ item.key_url }}"
      path: "{{ item.key_file | default('/etc/apt/keyrings/' ~ item.name ~ '.asc') }}"
    loop: "{{ own_apt_sources | selectattr('key_url', 'defined') | list }}"
    loop_control:
      label: "{{ item.name }}"

  - name: Add the apt repositories
    apt_repository:
      repo: "{{ item.repo }}"
      filename: "{{ item.name }}"
    loop: "{{ own_apt_sources }}"
    loop_control:
      label: "{{ item.name }}"

  - name: Install the base packages
    package:
      name: "{{ node_packages + extra_packages }}"

  - name: Send and install the local packages
    when: own_package_files | length > 0
    block:
      - name: Make a folder for the local packages
        file:
          path: "{{ package_folder }}"
          state: directory
          mode: "0755"
          follow: true

      - name: Send the local packages
        copy:
          src: "{{ item }}"
          dest: "{{ package_folder }}/{{ item | basename }}"
          follow: true
        loop: "{{ own_package_files }}"

      - name: Install the local packages
        package:
          name: "{{ own_package_files | map('basename') | map('regex_replace', '^', package_folder ~ '/') | list }}"
