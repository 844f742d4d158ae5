description: Stop the kubelet of a host that is not in the cluster, and delete what a join left there. Packages and settings stay.

exports: [node_reset]

params:
  keeps_okd_dns:
    type: bool
    default: false
    description: Keep OKD's list of upstream name servers, for a host that will join again.
  control_plane:
    type: bool
    default: false
    description: The host has left the control plane, whose files and etcd data go too.
  has_successor:
    type: bool
    default: false
    description: A host has joined the control plane with this one's files, so it has the encryption keys too.
  keep_paths: { setting: clear_keep_paths }

tasks:
  - name: Reset the node
    kube_reset: { links: [cni0, flannel.1], control_plane: "{{ control_plane }}" }
    register: node_reset

  - name: Delete the node's state and credentials
    kube_wipe: { keep: "{{ keep_paths }}", control_plane: "{{ control_plane }}", has_successor: "{{ has_successor }}" }

  - name: Delete OKD's list of upstream name servers
    wipe: { paths: [/etc/origin/node/resolv.conf], keep: "{{ keep_paths }}" }
    when: not keeps_okd_dns
