# `enlist upgrade --to MAJOR.MINOR` plans this playbook first, to find the newest version of `upgrade_release`.

- import_playbook: overview.yml

- name: Find the version
  hosts: "{{ chosen_hosts[:1] }}"
  reach: {}
  become: true
  gather_subset: [min]
  tasks:
    - use: kubernetes-repository # registers kubernetes_repository
      with: { version: "{{ upgrade_release }}", adds: false }
    - name: Find the release's newest version
      kubeadm_release:
        version: "{{ upgrade_release }}"
        url: "{{ kubernetes_repository.url }}"
        key_url: "{{ kubernetes_repository.key_url }}"
      register: release
