# Adds the hosts in `new_nodes` to the cluster. Each `use` is a folder under templates/.
# A host that is a member already is checked and labelled, and is otherwise left alone.

- name: Check the new nodes
  hosts: new_nodes
  become: true
  gather_subset: [network]
  tasks:
    - name: Read the cluster
      kube_cluster:
      run_once: true
      register: cluster_info
    - use: preflight # registers node_info
      with: { allows_swap: "{{ cluster_info.allows_swap }}" }

- name: Let the new nodes query the DNS host
  id: dns_open
  hosts: dns
  become: true
  gather_subset: [network]
  vars:
    new_subnets: "{{ groups.new_nodes | map('extract', hostvars) | map(attribute='node_subnet') | select('defined') | unique }}"
  tasks:
    - use: dns-server
      with: { sources: "{{ dns_allowed_subnets | default(new_subnets) }}" }
      when: new_subnets | length > 0

- name: Prepare and join the new nodes
  hosts: new_nodes
  needs: [dns_open]
  become: true
  gather_facts: false
  vars:
    dns_addresses: "{{ groups.dns | map('extract', hostvars, ['ansible_default_ipv4', 'address']) }}"
  tasks:
    - when: not node_info.member
      block:
        - use: dns-client
          with: { servers: "{{ dns_servers | default(dns_addresses) }}" }
          when: groups.dns | length > 0
        - use: base-packages
        - use: host-settings
        - use: kernel-settings
        - use: container-runtime
          with: { cgroup_driver: "{{ cluster_info.cgroup_driver }}", sandbox_image: "{{ cluster_info.sandbox_image }}" }
        - use: kubernetes-packages
          with: { version: "{{ cluster_info.version }}" }
        - use: kubeadm-join
          with: { name: "{{ node_info.name }}" }
    - use: node-ready
      with: { name: "{{ node_info.name }}" }
