# `enlist upgrade` runs this playbook. `rollout_upgrade` has the `version` and the `control_plane` hosts whose static pods
# may be behind it, and `rollout-check.yml` lists the other variables.
# No kubelet may be newer than an API server, so the whole control plane goes before the first drain.

- import_playbook: rollout-check.yml

- name: Check the upgrade
  hosts: "{{ rollout_hosts }}"
  reach: {}
  become: true
  gather_facts: false
  tasks:
    - name: Look for APIs in use that go away
      kube_removed_apis: { version: "{{ rollout_upgrade.version }}", ignore: "{{ enlist_settings.upgrade_ignored_apis }}" }
      run_once: true
      when: rollout_upgrade.snapshot
    - use: kubernetes-repository # registers kubernetes_repository
      with: { version: "{{ rollout_upgrade.version }}", adds: false }
    - name: Check the host
      kubeadm_upgrade_check:
        name: "{{ rollout_node.name }}"
        version: "{{ rollout_upgrade.version }}"
        url: "{{ kubernetes_repository.url }}"
        key_url: "{{ kubernetes_repository.key_url }}"
        imports_images: "{{ enlist_settings.image_archives | length > 0 }}"
      register: upgrade_info

# A registry that fails here has cost nothing, and no node waits for a pull while it is drained.
- name: Fetch the images
  hosts: "{{ rollout_hosts }}"
  reach:
    hosts: { all: [container_images] }
  become: true
  gather_facts: false
  tasks:
    - use: node-images
      with: { needed: "{{ upgrade_info.images }}", images: [] }

- import_playbook: rollout-start.yml

- name: Upgrade the control plane
  hosts: "{{ rollout_upgrade.control_plane }}"
  serial: 1
  reach: &reach
    hosts: "{{ {'control_plane:nodes:new_*': 'all'} | combine(enlist_settings.rollout_reach) }}"
    cluster: all
  become: true
  gather_facts: false
  vars:
    is_first: "{{ inventory_hostname == rollout_upgrade.control_plane[0] }}"
  tasks:
    - name: Save a snapshot of etcd
      etcd_snapshot: { folder: "{{ enlist_settings.etcd_snapshot_dir }}", label: "before-{{ rollout_upgrade.version }}" }
      when: is_first and rollout_upgrade.snapshot
    - use: kubernetes-repository
      with: { version: "{{ rollout_upgrade.version }}" }
    - use: kubernetes-packages
      with: { version: "{{ rollout_upgrade.version }}", programs: [kubeadm] }
    - name: Check that the control plane can do without the host
      kube_control_plane_spare: { name: "{{ rollout_node.name }}", state: follower, after: "{{ rollout_node.after }}" }
    - name: Upgrade the static pods
      kubeadm_upgrade: &kubeadm
        name: "{{ rollout_node.name }}"
        version: "{{ rollout_upgrade.version }}"
        edits: "{{ upgrade_info.edits }}"
        first: "{{ is_first }}"
        patches: "{{ enlist_settings.kubeadm_patches }}"
        ignore_preflight_errors: "{{ enlist_settings.kubeadm_ignore_preflight_errors }}"
    - name: Wait until the host is part of the control plane
      kube_control_plane_ready: { name: "{{ rollout_node.name }}", timeout: "{{ enlist_settings.node_ready_timeout }}" }
    - use: node-proof
      with: { cluster: "{{ cluster_info }}", node: { name: "{{ rollout_node.name }}", member: true, held: false }, again: true }

- name: Upgrade the kubelets
  hosts: "{{ rollout_hosts }}"
  serial: "{{ rollout_serial }}"
  reach: *reach
  become: true
  gather_facts: false
  tasks:
    - use: node-drain # registers node_maintenance
    - when: not node_maintenance.is_back
      block:
        - use: kubernetes-repository
          with: { version: "{{ rollout_upgrade.version }}" }
          when: inventory_hostname not in rollout_upgrade.control_plane
        - when: not rollout_node.control_plane
          block:
            - use: kubernetes-packages
              with: { version: "{{ rollout_upgrade.version }}", programs: [kubeadm] }
            - name: Upgrade the kubelet's configuration
              kubeadm_upgrade: { <<: *kubeadm, first: false }
        - name: Remove the flags that the new kubelet refuses
          kube_kubelet_flags: { remove: "{{ upgrade_info.dropped_flags }}" }
          when: upgrade_info.dropped_flags | length > 0
        - use: kubernetes-packages
          with: { version: "{{ rollout_upgrade.version }}", programs: "{{ upgrade_info.packages }}" }
    - use: node-return
      with: { version: "{{ rollout_upgrade.version }}" }

- import_playbook: rollout-end.yml
