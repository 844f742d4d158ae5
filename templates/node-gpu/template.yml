description: Install NVIDIA's container toolkit, and make its runtime the default. It follows `container-runtime`.

params:
  cgroup_driver:
    type: string
    choices: [systemd, cgroupfs]
    description: The kubelet's cgroup driver.
  toolkit_url: { setting: gpu_toolkit_repo_url }
  toolkit_key_url: { setting: gpu_toolkit_repo_key_url }

vars:
  is_debian: "{{ ansible_os_family == 'Debian' }}"
  nvidia_url: https://nvidia.github.io/libnvidia-container/stable/{{ 'deb/$(ARCH)' if is_debian else 'rpm/$basearch' }}
  repo_url: "{{ nvidia_url if toolkit_url is none else toolkit_url }}"
  has_key: "{{ repo_url != '' and toolkit_key_url != '' }}"
  # A URL may contain a password.
  repo_mode: "{{ '0600' if repo_url is secret or toolkit_key_url is secret else omit }}"
  program: /usr/bin/nvidia-container-runtime
  daemon: "{{ runtimes.serves_kubelet }}"
  for_containerd:
    containerd:
      default_runtime_name: nvidia
      runtimes:
        nvidia:
          runtime_type: io.containerd.runc.v2
          options:
            BinaryName: "{{ program }}"
            SystemdCgroup: "{{ cgroup_driver == 'systemd' }}"
  runtime_files:
    crio:
      path: /etc/crio/crio.conf.d/99-enlist-nvidia.conf
      settings:
        crio:
          runtime:
            default_runtime: nvidia
            runtimes: { nvidia: { runtime_path: "{{ program }}", runtime_type: oci } }
    docker:
      path: /etc/docker/daemon.json
      settings: { default-runtime: nvidia, runtimes: { nvidia: { path: "{{ program }}" } } }

tasks:
  - block:
      - name: Add the toolkit's apt repository
        apt_source:
          filename: nvidia-container-toolkit
          url: "{{ repo_url }}"
          key_url: "{{ toolkit_key_url }}"
          keyring: /etc/apt/keyrings/nvidia-container-toolkit.asc
          mode: "{{ repo_mode }}"
        when: is_debian and repo_url != ''

      # NVIDIA signs the repository's metadata, but not every package.
      - name: Add the toolkit's yum repository
        yum_repository:
          name: nvidia-container-toolkit
          description: NVIDIA Container Toolkit
          baseurl: "{{ repo_url }}"
          gpgcheck: false
          repo_gpgcheck: "{{ has_key }}"
          gpgkey: "{{ toolkit_key_url or omit }}"
          mode: "{{ repo_mode }}"
          exclusive: true
        when: not is_debian and repo_url != ''

      - name: Install the container toolkit
        package: { name: nvidia-container-toolkit }
    rescue:
      - name: Explain why the toolkit did not install
        fail:
          msg: >-
            NVIDIA's container toolkit could not be installed. The failure above has the details. Let the host reach
            its repository, or set `gpu_toolkit_repo_url` to a mirror.

  - name: Find the runtime that will use the GPU
    runtime_info:
      runtime: "{{ enlist_settings.container_runtime }}"
    register: runtimes

  - name: Make NVIDIA's runtime the default
    config_merge:
      path: "{{ runtime_files[daemon].path }}"
      format: "{{ 'json' if daemon == 'docker' else 'toml' }}"
      settings: "{{ runtime_files[daemon].settings }}"
    when: daemon != 'containerd'
    notify: Restart the runtime for the GPU

  - name: Make NVIDIA's runtime containerd's default
    config_merge:
      path: "{{ item.path }}"
      format: toml
      settings: "{{ {'plugins': {item.cri_plugin: for_containerd}} }}"
    loop: "{{ runtimes.containerd_files if daemon == 'containerd' else [] }}"
    loop_control: { label: "{{ item.path }}" }
    notify: Restart the runtime for the GPU

  - meta: flush_handlers

handlers:
  - name: Restart the runtime for the GPU
    service: { name: "{{ daemon }}", state: restarted }
