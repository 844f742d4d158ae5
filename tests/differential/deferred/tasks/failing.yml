- block: [{name: first, fail: {}}]
  rescue: [{name: second, command: "false"}]
  always: [{set_fact: {trail: "{{ trail + ['always'] }}"}}]
- set_fact: {trail: "{{ trail + ['never'] }}"}
