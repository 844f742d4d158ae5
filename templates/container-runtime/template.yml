description: Install containerd, CRI-O or Docker, configure it for the kubelet, and check the running daemon.

params:
  cgroup_driver:
    type: string
    choices: [systemd, cgroupfs]
    description: The kubelet's cgroup driver.
  sandbox_image:
    type: string
    default: ""
    description: The pause image. If it is empty, the runtime keeps its own.
  runtime: { setting: container_runtime }
  image_registries: { setting: registries }
  auth_file:
    type: path
    default: /var/lib/kubelet/config.json
    description: Where the kubelet looks for the registries' logins.
  cni_folder: { setting: cni_bin_dir }
  containerd_extra: { setting: containerd_settings }
  docker_extra: { setting: docker_settings }

vars:
  chosen: "{{ runtimes_before.runtime }}"
  must_install: "{{ not runtimes_before[chosen] }}"
  is_debian: "{{ ansible_os_family == 'Debian' }}"
  # The package of each runtime. The first of `systems` that has a row decides.
  packages:
    Debian: { containerd: containerd, crio: cri-o, docker: docker.io }
    Fedora: { containerd: containerd, crio: cri-o, docker: moby-engine }
    Amazon: { containerd: containerd, crio: cri-o, docker: docker }
    EL7: { containerd: containerd.io, crio: cri-o, docker: docker }
    EL: { containerd: containerd.io, crio: cri-o, docker: docker-ce }
  systems: ["{{ ansible_os_family }}", "{{ ansible_distribution }}", "EL{{ ansible_distribution_major_version }}", EL]
  system_packages: "{{ packages[systems | select('in', packages) | first] }}"
  package_name: "{{ enlist_settings.container_runtime_package | default(system_packages[chosen]) }}"
  # No distribution has these RPMs, so they come from Docker's own repository.
  docker_rpms: [containerd.io, docker-ce]
  docker_site: https://download.docker.com/linux/centos
  default_repo_url: "{{ docker_site ~ '/$releasever/$basearch/stable' if package_name in docker_rpms and not is_debian else '' }}"
  repo_url: "{{ enlist_settings.container_runtime_repo_url | default(default_repo_url) }}"
  key_in_repo: "{{ repo_url.rstrip('/') }}/{{ 'Release.key' if is_debian else 'repodata/repomd.xml.key' }}"
  key_url: "{{ enlist_settings.container_runtime_repo_key_url | default(key_in_repo if is_debian or chosen == 'crio' else docker_site ~ '/gpg') }}"
  containerd_file: "{{ config.containerd_files[0].path }}"
  # A URL may contain a password.
  repo_mode: "{{ '0600' if repo_url is secret or key_url is secret else omit }}"

tasks:
  - name: Look for a container runtime
    runtime_info:
      runtime: "{{ runtime }}"
    register: runtimes_before

  - name: Add the runtime's yum repository
    yum_repository:
      name: container-runtime
      description: Container runtime
      baseurl: "{{ repo_url }}"
      gpgcheck: "{{ key_url != '' }}"
      gpgkey: "{{ key_url or omit }}"
      mode: "{{ repo_mode }}"
      exclusive: true
      renew_keys: true
    when: must_install and not is_debian and repo_url != ''

  - name: Add the runtime's apt repository
    apt_source:
      filename: container-runtime
      url: "{{ repo_url }}"
      suite: "{{ enlist_settings.container_runtime_repo_suite }}"
      key_url: "{{ key_url }}"
      keyring: /etc/apt/keyrings/container-runtime.asc
      mode: "{{ repo_mode }}"
    when: must_install and is_debian and repo_url != ''

  - name: Install the container runtime
    package:
      name: "{{ package_name }}"
    when: must_install

  # Every Docker package depends on a containerd, except EL7's `docker`.
  - name: Work out the runtime's configuration
    runtime_config:
      runtime: "{{ chosen }}"
      cgroup_driver: "{{ cgroup_driver }}"
      sandbox_image: "{{ sandbox_image }}"
      cni_bin_dir: "{{ cni_folder }}"
      installs_containerd: "{{ must_install and package_name != 'docker' }}"
    register: config

  - name: Keep automatic updates off the runtime
    runtime_hold:
      runtimes: "{{ config.daemons }}"
      packages: "{{ package_name }}"
    when: enlist_settings.hold_runtime

  - name: Configure containerd
    when: config.uses_containerd
    block:
      - name: Check the version of containerd's settings
        assert:
          that: config.containerd_config_version >= 2
          fail_msg: "{{ containerd_file }} uses version 1 of the format. Convert it to version 2, or move it away."
          quiet: true

      - name: Take back containerd's settings that the inventory has dropped
        config_revert:
          path: "{{ item.path }}"
          format: toml
          settings: "{{ inventory_settings if item.path == containerd_file else {'plugins': inventory_settings.plugins} if 'plugins' in inventory_settings else {} }}"
          defaults: "{{ item.settings }}"
        vars: { inventory_settings: "{{ enlist_settings.containerd_settings }}" }
        loop: "{{ config.containerd_files }}"
        loop_control: { label: "{{ item.path }}" }
        notify: Restart containerd

      - name: Merge containerd's settings
        config_merge:
          path: "{{ containerd_file }}"
          format: toml
          settings: "{{ config.containerd | combine(containerd_extra, recursive=true) }}"
          remove_from_lists: &cri_disabled
            disabled_plugins: [cri, io.containerd.grpc.v1.cri, io.containerd.cri.v1.images, io.containerd.cri.v1.runtime]
        notify: Restart containerd

      # What the last import with a CRI table says is in force. containerd 1.x ignores the earlier tables altogether.
      - name: Repeat the settings in the imported file that overrides them
        config_merge:
          path: "{{ config.containerd_files[-1].path }}"
          format: toml
          settings: "{{ config.containerd_files[-1].settings | combine({'plugins': containerd_extra.plugins | default({})}, recursive=true) }}"
        when: config.containerd_files | length > 1
        notify: Restart containerd

      - name: Enable CRI in the imported files that disable it
        config_merge: { path: "{{ item }}", format: toml, remove_from_lists: *cri_disabled }
        loop: "{{ config.containerd_cri_disabled_in }}"
        notify: Restart containerd

      - name: Restart a containerd whose CRI plugin has not loaded
        service: { name: containerd, state: restarted }
        when: config.containerd_cri_has_failed

  - name: Configure Docker
    when: chosen == 'docker'
    block:
      - name: Take back Docker's settings that the inventory has dropped
        config_revert: { path: /etc/docker/daemon.json, settings: "{{ enlist_settings.docker_settings }}", defaults: "{{ config.docker }}" }
        notify: Restart docker

      - name: Merge Docker's settings
        config_merge:
          path: /etc/docker/daemon.json
          settings: "{{ config.docker | combine(docker_extra, recursive=true) }}"
        notify: Restart docker

      - name: Set the cgroup driver in Docker's environment files
        replace:
          path: "{{ item }}"
          regexp: native[.]cgroupdriver=[a-z]+
          replace: native.cgroupdriver={{ cgroup_driver }}
        loop: "{{ config.docker_driver_files }}"
        notify: Restart docker

      - name: Override the cgroup driver in Docker's unit
        when: config.docker_command != ''
        block:
          - name: Create a directory for Docker's drop-ins
            file:
              path: /etc/systemd/system/docker.service.d
              state: directory
              mode: "0755"
              follow: true

          - name: Write Docker's command with the kubelet's cgroup driver
            copy:
              dest: /etc/systemd/system/docker.service.d/zz-cgroup-driver.conf
              content: |
                [Service]
                ExecStart=
                ExecStart={{ config.docker_command }}
              mode: "0644"
              follow: true
            notify: Restart docker

  - name: Give cri-dockerd the sandbox image
    when: config.cri_dockerd_command != ''
    block:
      - name: Create a directory for cri-dockerd's drop-ins
        file: { path: /etc/systemd/system/cri-docker.service.d, state: directory, mode: "0755", follow: true }

      - name: Write cri-dockerd's command with the sandbox image
        copy:
          dest: /etc/systemd/system/cri-docker.service.d/zz-sandbox-image.conf
          content: |
            [Service]
            ExecStart=
            ExecStart={{ config.cri_dockerd_command }}
          mode: "0644"
          follow: true
        notify: Restart cri-dockerd

  # With cgroupfs, an older CRI-O rejects its own default for conmon, which is a systemd slice.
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

  # cri-dockerd pulls the sandbox image itself, and looks for the login in /.docker.
  - name: Configure the image registries
    registries:
      registries: "{{ image_registries }}"
      runtimes: "{{ config.daemons }}"
      containerd_files: "{{ config.containerd_files | map(attribute='path') | list }}"
      auth_files: "{{ [auth_file] + (['/.docker/config.json'] if config.uses_cri_dockerd else []) }}"
    notify: [Restart containerd, Restart CRI-O, Restart docker, Restart cri-dockerd]

  - meta: flush_handlers

  - name: Start the container runtime
    service:
      name: "{{ item }}"
      state: started
      enabled: true
    loop: "{{ config.units }}"

  - name: Check the running daemon
    runtime_check:
      runtime: "{{ item }}"
      cgroup_driver: "{{ cgroup_driver }}"
      containerd_file: "{{ containerd_file }}"
    loop: "{{ config.daemons }}"

handlers:
  - name: Restart containerd
    service:
      name: containerd
      state: restarted
    when: config.uses_containerd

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
    when: config.uses_cri_dockerd
