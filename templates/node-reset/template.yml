description: Stop the kubelet of a host that is no member, and delete what a join left there. Packages and settings stay.

tasks:
  - name: Reset the node
    kube_reset:
      name: "{{ node_name | default(node_hostname) | default(omit) }}"
      unmount_below: [/var/lib/kubelet, /var/lib/origin, /etc/kubernetes]
      links: [cni0, flannel.1]

  - name: Delete the node's state and credentials
    wipe:
      paths:
        - /var/lib/kubelet
        - /var/lib/cni
        - /var/lib/dockershim
        - /var/lib/origin
        - /etc/kubernetes/bootstrap-kubelet.conf
        - /etc/kubernetes/pki
        - /etc/kubernetes/kubelet.conf
        - /etc/origin/openvswitch
        - /etc/origin/node
