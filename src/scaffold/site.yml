# yaml-language-server: $schema=../schemas/playbook.schema.json

# A playbook of your own: `enlist apply playbooks/site.yml -i inventory.toml`.
# To add steps to the scale-up, fill a hook: `enlist templates eject before-join`.
- name: Greet whoever logs in
  hosts: new_nodes
  become: true
  gather_facts: false
  tasks:
    - use: motd
      with: { text: "Welcome to {{ inventory_hostname }}" }
