description: Set up the site's package repositories, and install the packages that a node needs.

params:
  yum_sources: { setting: yum_repos }
  apt_sources: { setting: apt_repos }
  move_patterns: { setting: stock_repo_patterns, default: [] }
  copy_files: { setting: repo_files }
  copy_from: { setting: repo_files_from }
  extra_packages: { setting: base_packages }
  package_files: { setting: local_packages }

vars:
  is_debian: "{{ ansible_os_family == 'Debian' }}"
  # What kubeadm and the kubelet need. curl pulls the images, and every Red Hat host already has it.
  family_packages:
    Debian: [ca-certificates, conntrack, curl, ethtool, iproute2, iptables, kmod, socat]
    RedHat: [ca-certificates, conntrack-tools, ethtool, iproute, iptables, kmod, socat]
  node_packages: "{{ enlist_settings.required_packages | default(family_packages[ansible_os_family]) }}"
  repo_folder: "{{ '/etc/apt/sources.list.d' if is_debian else '/etc/yum.repos.d' }}"
  backup_folder: "{{ enlist_settings.stock_repo_backup | default(repo_folder ~ '/bak') }}"
  own_yum_sources: "{{ [] if is_debian else yum_sources }}"
  own_apt_sources: "{{ apt_sources if is_debian else [] }}"
  # The repo files that the templates write. A wide pattern must not move them on the next run.
  own_repo_files:
    - [kubernetes.list, container-runtime.list, nvidia-container-toolkit.list]
    - [kubernetes.repo, container-runtime.repo, nvidia-container-toolkit.repo]
    - "{{ own_apt_sources | map(attribute='name') | map('regex_replace', '$', '.list') | list }}"
    - "{{ own_yum_sources | map(attribute='name') | map('regex_replace', '$', '.repo') | list }}"
    - "{{ copy_files }}"
  package_folder: /var/cache/enlist/packages
  own_package_files: "{{ package_files | select('search', '[.]deb$' if is_debian else '[.]rpm$') | list }}"

tasks:
  - name: Check the repositories
    check_settings:
      variables: { yum_sources: yum_repos, apt_sources: apt_repos }

  - name: Check the package settings
    assert:
      that: item.holds
      fail_msg: "{{ item.otherwise }}"
      quiet: true
    loop:
      - holds: "{{ ansible_os_family in family_packages }}"
        otherwise: "The OS family {{ ansible_os_family }} is not supported. Only Debian and RedHat are."
      - holds: "{{ package_files | reject('search', '[.](deb|rpm)$') | list | length == 0 }}"
        otherwise: Each file in `local_packages` must end in .deb or .rpm.
      - holds: "{{ copy_files | length == 0 or copy_from != '' }}"
        otherwise: There is no host to copy `repo_files` from. List one in `nodes`, or set `repo_files_from`.
    loop_control:
      label: setting

  - name: Install the CA certificates that apt needs for HTTPS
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
      excludes: "{{ own_repo_files | flatten }}"
    when: move_patterns | length > 0

  - name: Copy the repo files of that node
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
      # A file that is copied from a node would come back in each run.
      exclusive: "{{ copy_files | length == 0 }}"
      renew_keys: true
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
      verify: true
      # The next install refreshes the lists, once for all repositories.
      update_cache: false
    loop: "{{ own_apt_sources }}"
    loop_control:
      label: "{{ item.name }}"

  - name: Install the base packages
    package:
      name: "{{ node_packages + extra_packages }}"

  - name: Copy and install the local packages
    when: own_package_files | length > 0
    block:
      - name: Create a directory for the local packages
        file:
          path: "{{ package_folder }}"
          state: directory
          mode: "0755"
          follow: true

      - name: Copy the local packages
        copy:
          src: "{{ item }}"
          dest: "{{ package_folder }}/{{ item | basename }}"
          follow: true
        loop: "{{ own_package_files }}"

      - name: Install the local packages
        package:
          name: "{{ own_package_files | map('basename') | map('regex_replace', '^', package_folder ~ '/') | list }}"
