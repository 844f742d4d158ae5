# `enlist script` runs this playbook once its script is ready. It sets the token's id, secret and expiry.

- name: Let the script join
  hosts: control_plane[0]
  reach: { cluster: [kube_object] }
  gather_facts: false
  tasks:
    - name: Create a join token that lasts until {{ bootstrap_ends }}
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
