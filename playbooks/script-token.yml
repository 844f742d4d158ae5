# `enlist script` runs this once its script is ready, and sets the token's two halves and its end.

- name: Let the script join
  hosts: control_plane[0]
  reach: { cluster: [kube_object] }
  gather_facts: false
  tasks:
    - name: Make a join token that lasts until {{ bootstrap_ends }}
      kube_object:
        kind: Secret
        namespace: kube-system
        name: bootstrap-token-{{ bootstrap_id }}
        definition:
          type: bootstrap.kubernetes.io/token
          stringData:
            description: Made by enlist for the script of {{ scripted_host }}
            token-id: "{{ bootstrap_id }}"
            token-secret: "{{ bootstrap_password }}"
            expiration: "{{ bootstrap_ends }}"
            usage-bootstrap-authentication: "true"
            auth-extra-groups: system:bootstrappers:kubeadm:default-node-token
