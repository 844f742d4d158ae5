- shell: echo "{{ ansible_parent_role_names }}" >>/out/log
  notify: "{{ ansible_parent_role_names | first }} : Reload"
