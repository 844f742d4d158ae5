description: Install containerd, CRI-O or docker, set it up for the kubelet, and ask the running daemon.

params:
  cgroup_driver:
    type: string
    choices: [systemd, cgroupfs]
    description: The kubelet's cgroup driver.
  sandbox_image:
    type: string
    default: ""
    description: The pause image. Empty leaves the runtime's own.
  runtime:
    type: string
    choices: [containerd, crio, docker, auto]
    default: "{{ container_runtime | default('auto') }}"
    description: The runtime. `auto` is CRI-O or docker where CRI-O or cri-dockerd is installed, and else containerd.
  image_registries:
    type: list
    default: "{{ registries | default([]) }}"
    description: Registries, each with `name` and any of `username`, `password`, `ca`, `insecure` and `mirrors`.
  auth_file:
    type: path
    default: /var/lib/kubelet/config.json
    description: Where the kubelet looks for the registries' logins.
  cni_folder:
    type: path
    default: "{{ cni_bin_dir | default('/opt/cni/bin') }}"
    description: Where the CNI plugins are. The default is where kubernetes-cni puts them.
  containerd_extra:
    type: map
    default: "{{ containerd_settings | default({}) }}"
    description: Settings to merge into containerd's config.toml, on top of these, in the layout of the host's file.
  docker_extra:
    type: map
    default: "{{ docker_settings | default({}) }}"
    description: Settings to merge into docker's daemon.json, on top of these.

vars:
  chosen: "{{ runtimes_before.runtime }}"
  is_debian: "{{ ansible_os_family == 'Debian' }}"
  # The package to install if the runtime is not there under any name.
  package_name: "{{ container_runtime_package | default('cri-o' if chosen == 'crio' else usual_packages[chosen]) }}"
  # A repository for that package. Empty if the host has one.
  repo_url: >-
    {{ container_runtime_repo_url | default(docker_site ~ '/$releasever/$basearch/stable'
       if package_name in ['containerd.io', 'docker-ce'] and not is_debian else '') }}
  # What follows the URL in apt's line, such as `bookworm stable`.
  repo_suite: "{{ container_runtime_repo_suite | default('/') }}"
  # Its signing key. Empty for a repository that is not signed.
  key_url: >-
    {{ container_runtime_repo_key_url | default(repo_url.rstrip('/') ~ '/Release.key' if is_debian
       else repo_url.rstrip('/') ~ '/repodata/repomd.xml.key' if chosen == 'crio' else docker_site ~ '/gpg') }}
  keyring: /etc/apt/keyrings/container-runtime.asc
  # A URL may hold a password.
  repo_mode: "{{ '0600' if repo_url is secret or key_url is secret else omit }}"
  docker_site: https://download.docker.com/linux/centos
  usual_packages: >-
    {{ {'containerd': 'containerd', 'docker': 'docker.io'} if is_debian
       else {'containerd': 'containerd', 'docker': 'moby-engine'} if ansible_distribution == 'Fedora'
       else {'containerd': 'containerd', 'docker': 'docker'} if ansible_distribution == 'Amazon'
       else {'containerd': 'containerd.io',
             'docker': 'docker' if ansible_distribution_major_version == '7' else 'docker-ce'} }}
  must_install: "{{ not runtimes_before[chosen] }}"
  # Every docker but EL7's 1.13 runs on a containerd, which serves the kubelet unless cri-dockerd does.
  uses_containerd: >-
    {{ chosen == 'containerd' or (chosen == 'docker' and not runtimes.cri_dockerd
       and (runtimes.containerd or (must_install and package_name != 'docker'))) }}
  daemons: "{{ (['containerd'] if uses_containerd else []) + ([] if chosen == 'containerd' else [chosen]) }}"
  uses_shim: "{{ chosen == 'docker' and runtimes.cri_dockerd }}"
  sandbox_flag: --pod-infra-container-image
  shim_command: >-
    {{ runtimes.cri_dockerd_command | regex_replace(' ' ~ sandbox_flag ~ '[= ][^ ]*', '') }}
    {{ sandbox_flag }}={{ sandbox_image }}

  # containerd replaces a runtime's table as a whole, so its type must be given too.
  cri_runtimes:
    runtimes:
      runc:
        runtime_type: io.containerd.runc.v2
        options:
          SystemdCgroup: "{{ cgroup_driver == 'systemd' }}"
  containerd_version_2:
    version: 2
    plugins:
      io.containerd.grpc.v1.cri:
        sandbox_image: "{{ sandbox_image or omit }}"
        cni:
          bin_dir: "{{ cni_folder }}"
        containerd: "{{ cri_runtimes }}"
  containerd_version_3:
    plugins:
      io.containerd.cri.v1.images:
        pinned_images:
          sandbox: "{{ sandbox_image or omit }}"
      io.containerd.cri.v1.runtime:
        cni: "{{ {'bin_dirs': [cni_folder]} if runtimes.containerd_has_bin_dirs else {'bin_dir': cni_folder} }}"
        containerd: "{{ cri_runtimes }}"

  driver_option: "native.cgroupdriver={{ cgroup_driver }}"
  driver_pattern: native[.]cgroupdriver=[a-z]+
  driver_in_unit: "{{ runtimes.docker_command is search(driver_pattern) }}"
  # docker refuses to start when a flag and daemon.json both give the option, even if they agree.
  docker_own: >-
    {{ {} if driver_in_unit or runtimes.docker_driver_files
       else {'exec-opts': runtimes.docker_exec_opts | reject('match', driver_pattern) | list + [driver_option]} }}

tasks:
  - name: Look for a container runtime
    runtime_info:
      runtime: "{{ omit if runtime == 'auto' else runtime }}"
    register: runtimes_before

  - name: Add the runtime's yum repository
    yum_repository:
      name: container-runtime
      description: Container runtime
      baseurl: "{{ repo_url }}"
      gpgcheck: "{{ key_url != '' }}"
      gpgkey: "{{ key_url or omit }}"
      mode: "{{ repo_mode }}"
    when: must_install and not is_debian and repo_url != ''

  - when: must_install and is_debian and repo_url != ''
    block:
      - name: Fetch the key of the runtime's repository
        apt_keyring: { url: "{{ key_url }}", path: "{{ keyring }}" }
        when: key_url != ''

      - name: Add the runtime's apt repository
        copy:
          dest: /etc/apt/sources.list.d/container-runtime.list
          content: |
            deb [{{ 'signed-by=' ~ keyring if key_url else 'trusted=yes' }}] {{ repo_url }} {{ repo_suite }}
          mode: "{{ repo_mode }}"
          follow: true

  - name: Install the container runtime
    package:
      name: "{{ package_name }}"
    when: must_install

  - name: See how the runtime takes its settings
    runtime_info:
    register: runtimes

  - name: Set containerd up
    when: uses_containerd
    block:
      - name: Check the version of containerd's settings
        assert:
          that: runtimes.containerd_config_version >= 2
          fail_msg: /etc/containerd/config.toml is in the format of version 1. Convert it, or move it away.
          quiet: true

      - name: Merge containerd's settings
        config_merge:
          path: /etc/containerd/config.toml
          settings: >-
            {{ (containerd_version_2 if runtimes.containerd_config_version == 2 else containerd_version_3)
               | combine(containerd_extra, recursive=true) }}
          remove_from_lists:
            disabled_plugins: [cri, io.containerd.grpc.v1.cri, io.containerd.cri.v1.images, io.containerd.cri.v1.runtime]
        notify: Restart containerd

  - name: Set docker up
    when: chosen == 'docker'
    block:
      - name: Merge docker's settings
        config_merge:
          path: /etc/docker/daemon.json
          settings: "{{ docker_own | combine(docker_extra, recursive=true) }}"
        notify: Restart docker

      - name: Set the cgroup driver among docker's options
        replace:
          path: "{{ item }}"
          regexp: "{{ driver_pattern }}"
          replace: "{{ driver_option }}"
        loop: "{{ runtimes.docker_driver_files }}"
        notify: Restart docker

      - name: Override the cgroup driver in docker's unit
        when: driver_in_unit and driver_option not in runtimes.docker_command
        block:
          - name: Make a folder for docker's drop-ins
            file:
              path: /etc/systemd/system/docker.service.d
              state: directory
              mode: "0755"
              follow: true

          - name: Write docker's command with the wanted cgroup driver
            copy:
              dest: /etc/systemd/system/docker.service.d/zz-cgroup-driver.conf
              content: |
                [Service]
                ExecStart=
                ExecStart={{ runtimes.docker_command | regex_replace(driver_pattern, driver_option) }}
              mode: "0644"
              follow: true
            notify: Restart docker

  - name: Give cri-dockerd the sandbox image
    when: uses_shim and sandbox_image != ''
    block:
      - name: Make a folder for cri-dockerd's drop-ins
        file: { path: /etc/systemd/system/cri-docker.service.d, state: directory, mode: "0755", follow: true }

      - name: Write cri-dockerd's command with the sandbox image
        copy:
          dest: /etc/systemd/system/cri-docker.service.d/zz-sandbox-image.conf
          content: |
            [Service]
            ExecStart=
            ExecStart={{ shim_command }}
          mode: "0644"
          follow: true
        notify: Restart cri-dockerd

  # With cgroupfs, an older CRI-O refuses its own default for the monitor, a systemd slice.
  - name: Merge CRI-O's settings
    config_merge:
      path: /etc/crio/crio.conf.d/90-enlist.conf
      format: toml
      settings:
        crio:
          runtime:
            cgroup_manager: "{{ cgroup_driver }}"
            conmon_cgroup: "{{ omit if cgroup_driver == 'systemd' else 'pod' }}"
          image:
            pause_image: "{{ sandbox_image or omit }}"
          network:
            plugin_dirs: "{{ [cni_folder, '/usr/libexec/cni'] | unique }}"
    when: chosen == 'crio'
    notify: Restart CRI-O

  # cri-dockerd pulls the sandbox image itself, and looks for a login at the root.
  - name: Set the image registries up
    registries:
      registries: "{{ image_registries }}"
      runtimes: "{{ daemons }}"
      auth_files: "{{ [auth_file] + (['/.docker/config.json'] if uses_shim else []) }}"
    notify: [Restart containerd, Restart CRI-O, Restart docker, Restart cri-dockerd]

  - meta: flush_handlers

  - name: Start the container runtime
    service:
      name: "{{ item }}"
      state: started
      enabled: true
    loop: "{{ daemons + (['cri-docker'] if uses_shim else []) }}"

  - name: Ask the running daemon
    runtime_check:
      runtime: "{{ item }}"
      cgroup_driver: "{{ cgroup_driver }}"
    loop: "{{ daemons }}"

handlers:
  - name: Restart containerd
    service:
      name: containerd
      state: restarted
    when: uses_containerd

  - name: Restart CRI-O
    service:
      name: crio
      state: restarted
    when: chosen == 'crio'

  - name: Restart docker
    service:
      name: docker
      state: restarted
      daemon_reload: true
    when: chosen == 'docker'

  - name: Restart cri-dockerd
    service:
      name: cri-docker
      state: restarted
      daemon_reload: true
    when: uses_shim
