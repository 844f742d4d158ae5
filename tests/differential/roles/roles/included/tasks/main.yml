- set_fact: {trail: "{{ trail + [passed, private] }}"}
  changed_when: true
  notify: included
