web_default: default
over_default: default
ansible_ssh_user: default
