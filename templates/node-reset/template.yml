description: Stop the kubelet of a host that is not in the cluster, and delete what a join left there. Packages and settings stay.

exports: [node_reset]

params:
  keeps_okd_dns:
    type: bool
    default: false
    description: Keep OKD's list of upstream name servers, for a host that will join again.
  keep_paths: { setting: clear_keep_paths }

tasks:
  - name: Reset the node
    kube_reset: { links: [cni0, flannel.1] }
    register: node_reset

  - name: Delete the node's state and credentials
    kube_wipe: { keep: "{{ keep_paths }}" }

  - name: Delete OKD's list of upstream name servers
    wipe: { paths: [/etc/origin/node/resolv.conf], keep: "{{ keep_paths }}" }
    when: not keeps_okd_dns
