description: Check the inventory's variables, and the files that they name, before any host is changed.

tasks:
  - name: Check the settings for proxy and images
    site_check:
      http_proxy: "{{ http_proxy | default('') }}"
      https_proxy: "{{ https_proxy | default('') }}"
      no_proxy: "{{ no_proxy | default([]) }}"
      certificates: "{{ ca_certificates | default([]) }}"
      registries: "{{ registries | default([]) }}"
      archives: "{{ image_archives | default([]) }}"
      pull: "{{ pull_images | default([]) }}"

  - name: Check that repo files have a source
    assert:
      that: repo_files_from | default(groups.nodes | first | default('')) != ''
      fail_msg: repo_files needs a host in `nodes`, or repo_files_from.
    when: repo_files | default([]) | length > 0

  # Later tasks mix these with facts, so they would be found wrong only in the middle of the run.
  - name: Check the other variables
    check_variables:
      rules:
        node_name: kube_node.name
        node_hostname: hostname.name
        node_ip: kube_preflight.addresses
        node_labels: kube_node.labels
        join_labels: kube_join.labels
        node_taints: kube_join.taints
        kubelet_extra_args: kube_join.kubelet_arguments
        kubeadm_ignore_preflight_errors: kube_join.ignore_preflight_errors
        cri_socket: kube_join.cri_socket
        node_tcp_ports: firewall_port.port
        node_udp_ports: firewall_port.port
        okd_tcp_ports: firewall_port.port
        okd_udp_ports: firewall_port.port
        node_port_sources: firewall_port.sources
        dns_allowed_subnets: firewall_port.sources
        dns_servers: resolver.nameservers
        dns_search: resolver.search
        dns_test_name: dns_query.name
        dns_node_address: dns_query.server
        kernel_modules: [modprobe.name]
        kernel_settings: { "*": sysctl.name }
        base_packages: package.name
        required_packages: package.name
        container_runtime_package: package.name
        local_packages: ['^.+[.](deb|rpm)$', copy.src]
        stock_repo_patterns: move_files.patterns
        stock_repo_backup: move_files.dest
        kubernetes_repo_url: yum_repository.baseurl
        kubernetes_repo_key_url: yum_repository.gpgkey
        container_runtime_repo_url: yum_repository.baseurl
        container_runtime_repo_key_url: yum_repository.gpgkey
        gpu_toolkit_repo_url: yum_repository.baseurl
        gpu_toolkit_repo_key_url: yum_repository.gpgkey
        okd_repo_url: yum_repository.baseurl
        okd_repo_key_url: yum_repository.gpgkey
        centos_vault_url: yum_repository.baseurl
        centos_vault_key_url: yum_repository.gpgkey
        okd_serving_names: okd_serving_csr.other_names
        probe_image: kube_release.image
        probe_namespace: kube_release.namespace
        probe_dns_name: kube_release.resolve
        probe_skip: kube_release.skip
        probe_patience: kube_release.patience
        proof_ignored_daemonsets: kube_daemons.ignore
        node_ready_timeout: kube_release.timeout
        gpu_capacity_timeout: gpu_capacity.timeout
        min_free_mib: kube_preflight.min_free_mib
        max_clock_skew: kube_preflight.max_clock_skew
        edge_min_mbit: edge_link.min_mbit
        apt_repos:
          - name: apt_repository.filename
            repo: apt_repository.repo
            key_url?: apt_keyring.url
            key_file?: apt_keyring.path
        yum_repos:
          - name: yum_repository.name
            description?: yum_repository.description
            baseurl?: yum_repository.baseurl
            mirrorlist?: yum_repository.mirrorlist
            metalink?: yum_repository.metalink
            enabled?: yum_repository.enabled
            gpgcheck?: yum_repository.gpgcheck
            gpgkey?: yum_repository.gpgkey
            exclude?: yum_repository.exclude
            priority?: yum_repository.priority
            sslverify?: yum_repository.sslverify
