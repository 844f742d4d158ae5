description: >-
  Find every reason why a host could not join, before any host is changed. It registers `node_info`, with the
  node's `name` and whether it is already a `member`, and sets `node_subnet`.

params:
  allows_swap:
    type: bool
    default: false
    description: Whether the cluster's kubelet starts with swap on.
  cluster:
    type: map
    default: "{{ cluster_info | default({}) }}"
    description: The result of `kube_cluster`. Without it, the checks of the host's past that need it are left out.
  flavour:
    type: string
    choices: [kubeadm, okd3]
    default: kubeadm
    description: Not used, since the distribution is read from the cluster. It is accepted for older playbooks.
  reserved_subnets:
    type: list
    default: []
    description: The cluster's pod and service ranges.
  address: { setting: node_ip }
  resets: { setting: reset_failed }
  node_group: { setting: openshift_node_group_name }
  name:
    type: string
    default: ""
    description: The node's name. If it is empty, that is `node_name`, `node_hostname` or the host's name.
  os_families: { setting: supported_os_families }
  free_mib: { setting: min_free_mib }
  clock_skew: { setting: max_clock_skew }

exports: [node_info, node_subnet]

vars:
  route: "{{ ansible_default_ipv4 or ansible_default_ipv6 }}"
  new_hosts: "{{ groups.new_control_plane | default([]) + groups.new_nodes | default([]) }}"

tasks:
  - name: Wait for cloud-init
    wait_for_cloud_init:

  - name: Read the host's identity
    kube_identity:
      name: "{{ name or omit }}"
      addresses: ["{{ address or route.address | default(omit) }}"]
    register: node_identity

  # This runs once. If each host read every other, the work would grow with the square of their number.
  - name: Compare the new hosts with each other
    kube_lookalikes:
      hosts: >-
        {{ dict(new_hosts | zip(new_hosts | map('extract', hostvars) | map(attribute='node_identity', default={}))) }}
    run_once: true
    register: lookalikes

  - use: host-checks # registers host_faults
    with: { stage: preflight, cluster: "{{ cluster }}", name: "{{ name }}", address: "{{ address }}", resets: "{{ resets }}" }

  - name: Check the host
    kube_preflight:
      name: "{{ node_identity.name }}"
      machine_id: "{{ node_identity.machine_id }}"
      addresses: "{{ node_identity.addresses }}"
      peers: "{{ lookalikes.peers.get(inventory_hostname, {}) }}"
      findings: "{{ host_faults.refusals }}"
      system:
        os_family: "{{ ansible_os_family }}"
        distribution: "{{ ansible_distribution }}"
        service_manager: "{{ ansible_service_mgr }}"
        host_name: "{{ enlist_settings.node_hostname | default(ansible_nodename, true) | string }}"
        has_default_route: "{{ route.address is defined }}"
        addresses: "{{ ansible_all_ipv4_addresses + ansible_all_ipv6_addresses }}"
        supported_os_families: "{{ os_families }}"
        node_ip: "{{ address }}"
      node_group: "{{ node_group }}"
      reserved_subnets: "{{ reserved_subnets }}"
      resets: "{{ resets }}"
      min_free_mib: "{{ free_mib }}"
      max_clock_skew: "{{ clock_skew }}"
      swap: "{{ 'allow' if allows_swap else 'refuse' }}"
      turns_swap_off: "{{ enlist_settings.disable_swap }}"
      resolves_later: "{{ groups.dns | length > 0 or enlist_settings.dns_servers is defined }}"
    register: node_info

  - name: Find the runtime that the host will use
    runtime_info:
      runtime: "{{ enlist_settings.container_runtime }}"
    register: runtimes

  - name: Compare the host with the existing nodes
    kube_compare:
      runtime: "{{ node_info.runtime or runtimes.serves_kubelet }}"
      address: "{{ address or omit }}"
    when: not node_info.member

  - name: Record the host's subnet
    set_fact:
      node_subnet: "{{ route.network | default(route.address) }}/{{ route.prefix }}"
