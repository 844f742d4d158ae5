description: Stop the kubelet of a host that is no member, and delete what a join left there. Packages and settings stay.

params:
  keeps_okd_dns:
    type: bool
    default: false
    description: Keep OKD's list of upstream name servers, for a host that is to join again.

vars:
  okd_join_files: [certificates, pods, node.kubeconfig, bootstrap.kubeconfig, client-ca.crt, node-config.yaml]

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
        - "{{ omit if keeps_okd_dns else '/etc/origin/node' }}"

  - name: Delete the node's OKD credentials
    wipe: { paths: "{{ okd_join_files | map('regex_replace', '^', '/etc/origin/node/') | list }}" }
    when: keeps_okd_dns
