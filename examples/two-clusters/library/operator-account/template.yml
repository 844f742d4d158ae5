description: Create the operators' account.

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
  - name: Create the operators' account
    user: { name: "{{ login }}", shell: /bin/bash }

  - name: Authorise the operators' keys
    authorized_key: { user: "{{ login }}", key: "{{ item }}" }
    loop: "{{ keys }}"
