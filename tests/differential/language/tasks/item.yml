- {command: "echo {{ word }}", register: said, changed_when: false}
- block:
    - {fail: {msg: no}, when: said.stdout == 'b'}
    - shell: echo "kept {{ said.stdout }}" >>/out/log
  rescue:
    - shell: echo "rescued {{ word }}" >>/out/log
- {include_tasks: letter.yml, loop: "{{ (said.stdout * 2) | list }}"}
