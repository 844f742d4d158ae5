description: Stop the kubelet of a host that is not in the cluster, and delete what a join left there. Packages and settings stay.

exports: [node_reset]

params:
  keeps_okd_dns:
    type: bool
    default: false
    description: Keep OKD's list of upstream name servers, for a host that will join again.
  keep_paths: { setting: clear_keep_paths }

vars:
  pod_uid: "????????-????-????-????-????????????"
  static_pod_uid: "{{ '[0-9a-f]' * 32 }}"

tasks:
  - name: Reset the node
    kube_reset:
      name: "{{ enlist_settings.node_name | default(enlist_settings.node_hostname) | default(omit) }}"
      unmount_below: [/var/lib/kubelet/pods, /var/lib/kubelet/plugins, /var/lib/origin/openshift.local.volumes]
      links: [cni0, flannel.1]
    register: node_reset

  # Only what kubeadm, the kubelet and the pod network write is listed. A site may keep its own files
  # in any of these directories, and each may be a link to a disk that holds other data.
  - name: Delete the node's state and credentials
    wipe:
      keep: "{{ keep_paths }}"
      within:
        /etc/kubernetes: [kubelet.conf, bootstrap-kubelet.conf, pki/ca.crt, manifests/, tmp/]
        /var/lib/kubelet:
          ["pods/{{ pod_uid }}", "pods/{{ static_pod_uid }}", plugins/kubernetes.io, "plugins/*.sock", "plugins/*/*.sock", plugins/,
           "plugins_registry/*.sock", plugin-containers/, pod-resources/kubelet.sock, "device-plugins/*.sock",
           device-plugins/kubelet_internal_checkpoint, device-plugins/DEPRECATION, image_manager, checkpoints/,
           config.yaml, instance-config.yaml, kubeadm-flags.env, cpu_manager_state, memory_manager_state,
           dra_manager_state, actuated_pods_state, allocated_pods_state, pod_status_manager_state,
           graceful_node_shutdown_state, pki/kubelet.crt, pki/kubelet.key, pki/kubelet-client.key.tmp,
           "pki/kubelet-client-*.pem", "pki/kubelet-server-*.pem"]
        /var/lib/cni:
          [flannel, networks/cbr0, networks/k8s-pod-network, networks/openshift-sdn, networks/antrea, results/, cache/results/]
        /var/lib/dockershim: [sandbox]
        /var/lib/origin: [openshift.local.volumes]
        /etc/origin/openvswitch: [conf.db, .conf.db.~lock~, system-id.conf]
        /etc/origin/node:
          [node.kubeconfig, bootstrap.kubeconfig, client-ca.crt, node-config.yaml, bootstrap-node-config.yaml,
           volume-config.yaml, tmp, pods/, certificates/enlist.key, "certificates/enlist.csr*",
           "certificates/kubelet-client-*.pem", "certificates/kubelet-server-*.pem"]

  - name: Delete OKD's list of upstream name servers
    wipe: { paths: [/etc/origin/node/resolv.conf], keep: "{{ keep_paths }}" }
    when: not keeps_okd_dns
