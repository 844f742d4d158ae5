description: Make the operators' account.

params:
  login:
    type: string
    default: "{{ site_operator | default('support') }}"
    description: The account's name.
  keys:
    type: list
    default: "{{ site_operator_keys | default([]) }}"
    description: The public keys that may log in.

tasks:
  - name: Make the operators' account
    user: { name: "{{ login }}", shell: /bin/bash }

  - name: Let the operators' keys in
    authorized_key: { user: "{{ login }}", key: "{{ item }}" }
    loop: "{{ keys }}"
