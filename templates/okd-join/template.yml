description: Give a prepared host OKD's node service and its credentials, and wait until it has registered.

params:
  name:
    type: string
    description: The node's name.
  group:
    type: string
    description: The node group, a ConfigMap in the namespace openshift-node.
  version:
    type: string
    description: The cluster's version.
  hold:
    type: list
    default: []
    description: Taints that the kubelet registers with.
  log_level: { setting: okd_log_level }
  serving_names: { setting: okd_serving_names }

vars:
  registry_trust: /etc/docker/certs.d/docker-registry.default.svc:5000
  system_trust: /etc/pki/ca-trust/source/anchors

tasks:
  - name: Create the node service's directories
    file: { path: "{{ item }}", state: directory, follow: true }
    loop:
      - /etc/origin/node/pods
      - /etc/origin/node/certificates
      - /etc/sysconfig
      - /etc/tmpfiles.d
      - /var/lib/origin
      - "{{ registry_trust }}"
      - "{{ system_trust }}"

  - name: Write the node service
    template: { src: "{{ item.src }}", dest: "{{ item.dest }}", mode: "{{ item.mode }}", follow: true }
    loop:
      - { src: launcher.j2, dest: /usr/local/bin/openshift-node, mode: "0500" }
      - { src: sysconfig.j2, dest: /etc/sysconfig/origin-node, mode: "0644" }
      - { src: origin-node.service.j2, dest: /etc/systemd/system/origin-node.service, mode: "0644" }
      - { src: cleanup-cni.conf.j2, dest: /etc/tmpfiles.d/cleanup-cni.conf, mode: "0644" }
    loop_control: { label: "{{ item.dest }}" }

  - name: Copy the node's configuration from the cluster
    okd_bootstrap: { group: "{{ group }}" }

  - name: Trust the cluster's registry
    file: { path: "{{ item }}/node-client-ca.crt", src: /etc/origin/node/client-ca.crt, state: link, follow: false }
    loop: ["{{ registry_trust }}", "{{ system_trust }}"]
    notify: Rebuild the trusted certificates

  - meta: flush_handlers

  - name: Approve the node's client certificate
    okd_client_csr: { name: "{{ name }}" }

  # This comes before the start, because a rerun skips a host that has registered.
  - name: Enable the node service
    service: { name: origin-node, enabled: true, daemon_reload: true }

  - name: Join the OKD cluster
    okd_join: { name: "{{ name }}" }

  - name: Approve a serving certificate that the registration waits for
    okd_serving_csr: { name: "{{ name }}", other_names: "{{ serving_names }}", until_registered: true }

  # The node is not Ready until its SDN pod runs, so no other pod starts there before the taints are set.
  - name: Wait until the node has registered
    kube_node:
      name: "{{ name }}"
      taints: "{{ enlist_settings.node_taints }}"
      timeout: "{{ enlist_settings.node_ready_timeout }}"

handlers:
  - name: Rebuild the trusted certificates
    command: update-ca-trust extract
