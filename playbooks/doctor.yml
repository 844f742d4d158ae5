# `enlist doctor` runs this playbook, and so does a scale-up that has failed. It changes nothing.
# Both set `examined`, which has the `hosts` to log in to, and the `nodes` and the `namespace` to look at.

- name: Examine the cluster
  hosts: control_plane[0]
  reach: {}
  gather_facts: false
  tasks:
    - name: Examine the cluster
      diagnose_cluster:
        nodes: "{{ examined.nodes }}"
        namespace: "{{ examined.namespace or omit }}"
      register: cluster_diagnosis
      ignore_errors: true
    # The hosts are examined even if this fails, as it does for a cluster that enlist cannot add nodes to.
    - name: Read the cluster
      kube_cluster:
      register: cluster_info
      failed_when: false
      when: examined.hosts | length > 0

- name: Find the DNS hosts' addresses
  hosts: "{{ examined.dns_hosts }}"
  reach: {}
  gather_subset: [network]

- name: Examine the nodes
  hosts: "{{ examined.hosts }}"
  reach: {}
  become: true
  gather_facts: false
  vars:
    dns_addresses: "{{ examined.dns_hosts | map('extract', hostvars) | map(attribute='ansible_default_ipv4.address') | select('defined') }}"
  tasks:
    - name: Examine the node
      diagnose_host:
        dns_servers: "{{ [] if inventory_hostname in groups.dns else enlist_settings.dns_servers | default(dns_addresses) }}"
        role: "{{ 'new' if 'new_nodes' in group_names or 'new_control_plane' in group_names else 'member' if 'nodes' in group_names else omit }}"
      register: host_diagnosis
    - use: host-checks # registers host_faults
      with: { stage: doctor, cluster: "{{ hostvars[groups.control_plane[0]].cluster_info | default({}) }}" }
