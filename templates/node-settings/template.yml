description: >-
  Give a working kubeadm node the inventory's settings for its kubelet, runtime, registries, proxy and kernel. It applies
  none of the scale-up's defaults, so a node that another tool has set up stays as it is.

params:
  cluster:
    type: map
    description: The result of `kube_cluster`.

exports: [node_subnet]

vars:
  route: "{{ ansible_default_ipv4 or ansible_default_ipv6 }}"
  listed: "{{ enlist_settings.registries | map(attribute='name') | list }}"
  adopted: "{{ adopted_file.content | b64decode | from_json if adopted_state.stat.exists else [] }}"
  containerd_extra: "{{ enlist_settings.containerd_settings }}"

tasks:
  - when: cluster.flavour == 'kubeadm'
    block:
      - name: Record the host's subnet
        set_fact:
          node_subnet: "{{ route.network | default(route.address) }}/{{ route.prefix }}"

      - use: node-proxy
        with: { cluster: "{{ cluster }}", domain: "{{ cluster.dns_domain }}" }

      - use: kernel-settings
        with: { modules: [], needed_settings: {} }

      - name: Find the container runtime
        runtime_info: { runtime: "{{ enlist_settings.container_runtime }}" }
        register: runtimes

      - name: Find the runtime's files
        runtime_config:
          runtime: "{{ runtimes.runtime }}"
          cgroup_driver: "{{ cluster.cgroup_driver }}"
          cni_bin_dir: "{{ enlist_settings.cni_bin_dir }}"
        register: config

      - when: config.uses_containerd
        vars:
          # What the last import with a CRI table says is in force, so it gets the plugins' settings too.
          for_the_file: "{{ containerd_extra if item == config.containerd_files[0] else {'plugins': containerd_extra.plugins} if 'plugins' in containerd_extra else {} }}"
        block:
          - name: Take back containerd's settings that the inventory has dropped
            config_revert: &containerd { path: "{{ item.path }}", format: toml, settings: "{{ for_the_file }}" }
            loop: "{{ config.containerd_files }}"
            loop_control: { label: "{{ item.path }}" }
            notify: Restart the runtime

          - name: Merge the inventory's settings for containerd
            config_merge: *containerd
            loop: "{{ config.containerd_files }}"
            loop_control: { label: "{{ item.path }}" }
            when: for_the_file | length > 0
            notify: Restart the runtime

      - when: runtimes.runtime == 'docker'
        block:
          - name: Take back Docker's settings that the inventory has dropped
            config_revert: &docker { path: /etc/docker/daemon.json, settings: "{{ enlist_settings.docker_settings }}" }
            notify: Restart the runtime

          - name: Merge the inventory's settings for Docker
            config_merge: *docker
            when: enlist_settings.docker_settings | length > 0
            notify: Restart the runtime

      - name: Look for the registries that the node has adopted
        stat: { path: /etc/enlist/adopted-registries.json }
        register: adopted_state

      - name: Read the registries that the node has adopted
        slurp: { src: /etc/enlist/adopted-registries.json }
        register: adopted_file
        when: adopted_state.stat.exists

      - name: Configure the image registries
        registries:
          registries: "{{ enlist_settings.registries + adopted | rejectattr('name', 'in', listed) | list }}"
          runtimes: "{{ config.daemons }}"
          containerd_files: "{{ config.containerd_files | map(attribute='path') | list }}"
          auth_files: "{{ ['/var/lib/kubelet/config.json'] + (['/.docker/config.json'] if config.uses_cri_dockerd else []) }}"
        notify: Restart the runtime

      - name: Sync the kubelet's flags
        kube_kubelet_flags: { arguments: "{{ enlist_settings.kubelet_extra_args }}" }

      - meta: flush_handlers

handlers:
  - name: Restart the runtime
    service: { name: "{{ item }}", state: restarted, daemon_reload: true }
    loop: "{{ config.units }}"
