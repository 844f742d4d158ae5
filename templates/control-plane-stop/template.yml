description: Stop a control-plane host's API server, and remove its etcd member. Each step is refused if it would lose the quorum.

params:
  name:
    type: string
    description: The node's name.
  dead:
    type: bool
    default: false
    description: The host is gone for good.
  successor:
    type: string
    default: ""
    description: A node that joins earlier in the same run.

tasks:
  # An API server that has lost its etcd member would go on taking requests, and answer none.
  - name: Stop the API server
    kube_control_plane_leave: { name: "{{ name }}", state: stopped, successor: "{{ successor or omit }}" }
    when: not dead

  - name: Remove the etcd member
    kube_control_plane_leave: { name: "{{ name }}", state: absent, dead: "{{ dead }}", successor: "{{ successor or omit }}" }
