# Adds the hosts in `new_nodes` and `new_control_plane` to the cluster. Each `use` calls a task template in templates/.
# A host that is already a member is checked and labelled, and its scale-up is finished if an earlier run left it half done.
# `reach` lists everything that a play may change. `scaleup_reach` widens it for a site's hooks.

- name: Check the new nodes
  hosts: new_control_plane:new_nodes
  reach: {}
  become: true
  gather_subset: [network]
  vars:
    # Workers are checked offline only once as long as their tasks do not read their names.
    joins_control_plane: &joins "{{ groups.new_control_plane | default([]) | length > 0 and inventory_hostname in groups.new_control_plane }}"
  tasks:
    - use: site-settings
    - use: edge-settings # registers edge_info
    - name: Read the cluster
      kube_cluster:
      run_once: true
      register: cluster_info
    - use: preflight # registers node_info
      with:
        allows_swap: "{{ cluster_info.allows_swap }}"
        reserved_subnets: "{{ cluster_info.pod_subnets + cluster_info.service_subnets }}"
    - use: edge-settings
      with: { address: "{{ enlist_settings.node_ip or (ansible_default_ipv4 or ansible_default_ipv6).address }}" }
    - use: role-checks
    - name: Check that the host can join the control plane
      kube_control_plane_check:
        name: "{{ node_info.name }}"
        hosts: "{{ groups.new_control_plane | map('extract', hostvars) | map(attribute='node_info') | select('defined') | selectattr('name', 'defined') | list }}"
        address: "{{ enlist_settings.control_plane_address | default(enlist_settings.node_ip or omit) }}"
        replaces: "{{ replaced_node.node | default(omit, true) }}"
        ignore_preflight_errors: "{{ enlist_settings.kubeadm_ignore_preflight_errors }}"
      register: control_plane_info
      when: joins_control_plane

- name: Let the new nodes query the DNS host
  id: dns_open
  hosts: dns
  reach:
    hosts: "{{ {'dns': ['firewall_port']} | combine(enlist_settings.scaleup_reach) }}"
  become: true
  gather_subset: [network]
  vars:
    new_hosts: "{{ groups.new_control_plane | default([]) + groups.new_nodes | default([]) }}"
    new_subnets: "{{ new_hosts | map('extract', hostvars) | map(attribute='node_subnet') | select('defined') | unique }}"
  tasks:
    - use: dns-server
      with: { sources: "{{ enlist_settings.dns_allowed_subnets | default(new_subnets) }}" }
      when: new_subnets | length > 0

- name: Prepare and join the new nodes
  hosts: new_control_plane:new_nodes
  needs: [dns_open]
  serial: "{{ enlist_settings.scaleup_serial }}"
  reach:
    hosts: &new_hosts >-
      {{ {'new_nodes': 'all'} | combine({'new_control_plane': 'all'} if groups.new_control_plane | default([]) else {})
         | combine(enlist_settings.scaleup_reach) }}
    cluster: >-
      {{ ['kube_join', 'kube_serving_csr', 'kube_node', 'kube_hold', 'kube_release', 'okd_bootstrap', 'okd_client_csr', 'okd_serving_csr']
         + (['kube_control_plane_leave', 'kube_leave', 'kube_uploaded_certs'] if groups.new_control_plane | default([]) else []) }}
  become: true
  gather_facts: false
  vars:
    dns_addresses: "{{ groups.dns | map('extract', hostvars, ['ansible_default_ipv4', 'address']) }}"
    joins_control_plane: *joins
  tasks:
    # This comes before the join, so that no failure or kill after it can lose the hook.
    - name: Keep the after-ready hook pending until it has run
      pending_hook:
        name: after-ready
        state: "{{ 'pending' if not node_info.member or node_info.held else omit }}"
      register: after_ready_hook
      when: not enlist_settings.prepare_only
    # Each distribution has its own template. No other task of the scale-up chooses by distribution.
    - use: kubeadm-node
      with:
        <<: &join
          cluster: "{{ cluster_info }}"
          node: "{{ node_info }}"
          name_servers: "{{ enlist_settings.dns_servers | default(dns_addresses) }}"
        control_plane: "{{ control_plane_info if joins_control_plane else {} }}"
      when: cluster_info.flavour == 'kubeadm'
    - use: okd-node
      with: *join
      when: cluster_info.flavour == 'okd3'
    - when: not enlist_settings.prepare_only and not joins_control_plane
      block: &finish
        - use: node-ready
          with: { name: "{{ node_info.name }}" }
        - use: node-proof
          with:
            cluster: "{{ cluster_info }}"
            node: "{{ node_info | combine({'unfinished': after_ready_hook.pending}) }}"
        # The device plugin need not tolerate the taint of an unproven node.
        - name: Wait for the node's GPUs
          gpu_capacity: { name: "{{ node_info.name }}", timeout: "{{ enlist_settings.gpu_capacity_timeout }}" }
          when: enlist_settings.gpu_node
        - when: after_ready_hook.pending
          block:
            - use: after-ready
            - meta: flush_handlers
            - name: Record that the after-ready hook has run
              pending_hook: { name: after-ready, state: done }

# etcd changes by one member at a time. If a host fails, the next ones do not start.
- name: Join the new control-plane hosts
  hosts: new_control_plane
  serial: 1
  reach:
    hosts: *new_hosts
    cluster: "{{ ['etcd_snapshot', 'kube_join', 'kube_serving_csr', 'kube_node', 'kube_hold', 'kube_release'] if groups.new_control_plane | default([]) else [] }}"
  become: true
  gather_facts: false
  tasks:
    - when: not enlist_settings.prepare_only
      block:
        - use: control-plane-join
          with: { node: "{{ node_info }}", control_plane: "{{ control_plane_info }}" }
        - block: *finish
