web_default: default
over_default: default
ansible_user: default
