- hosts: lab
  gather_subset: ["!all"]
  tasks:
    - {ping: {data: there}, register: answered}
    - {group_by: {key: "os {{ ansible_os_family }}", parents: [systems]}, register: by_fact}
    - {group_by: key=first, when: inventory_hostname == 'one', register: by_name}
    - {group_by: key=lab, register: again}
    - {command: "echo {{ inventory_hostname }}", register: said}
    - group_by: {key: "said_{{ said.stdout }}"}
    - copy:
        dest: /out/groups
        content: "{{ group_names }} {{ groups.systems | sort }} {{ groups.first }} {{ groups.said_two }} {{ groups | list | sort }} {{ level }} {{ hostvars.one.level }}"

- hosts: os-Debian:!first
  gather_facts: false
  tasks:
    - copy: {dest: /out/others, content: "{{ ansible_play_hosts_all }} {{ ansible_play_hosts }} {{ level }}"}

- hosts: said_o*
  gather_facts: false
  tasks:
    - {copy: {dest: /out/once, content: "{{ inventory_hostname }}"}, run_once: true}

- hosts: os-RedHat
  gather_facts: false
  tasks:
    - fail:

- hosts: lab
  gather_facts: false
  become: true
  vars: {ports__web: [80], ports__ssh: [22], opts_a: {x: [1], y: 1}, opts_b: {x: [2]}}
  tasks:
    - template: {src: brackets.j2, dest: /out/brackets, variable_start_string: "[[", variable_end_string: "]]", lstrip_blocks: true, setype: etc_t, unsafe_writes: true, validate: "  test -s %s\n"}
    - {template: {src: "{{ item }}.j2", dest: "/out/{{ item }}"}, loop: [base, middle, child]}
    - copy: {src: templates/base.j2, dest: /out/copied, decrypt: false, local_follow: true}
    - copy: {content: a, dest: /out/checked, checksum: 86f7e437faa5a7fce15d1ddcb9eaeaea377667b8}
    - {copy: {content: b, dest: /out/unchecked, checksum: 86f7e437faa5a7fce15d1ddcb9eaeaea377667b8}, ignore_errors: true}
    - {include_vars: {dir: "{{ playbook_dir }}/group_vars", depth: 1, extensions: [yml], ignore_files: ['s.yml', 'lab.*'], name: chosen}, register: read}
    - {copy: {dest: /out/undumped, content: a, attributes: +d}, changed_when: false}
    - {shell: "lsattr /out/undumped | cut -d' ' -f1 | tr -cd d", changed_when: false, register: attributes}
    - copy:
        dest: /out/merged
        content: >-
          {{ lookup('community.general.merge_variables', '^ports__', initial_value=[1]) }}
          {{ lookup('community.general.merge_variables', 'opts_', pattern_type='prefix') }}
          {{ lookup('community.general.merge_variables', '^ansible_hos[t]_none', initial_value=[], groups=['lab']) }}
          {% for test in 'ip ipv4 ipv6 ip_address ipv4_address ipv6_address ipv4_netmask ipv4_hostmask loopback multicast unspecified public private'.split() %}
          {{ test }} {{ ['10.0.0.1', '10.0.0.0/8', '10.0.0.1/8', '8.8.8.8', '255.255.0.0', '0.0.0.255', '127.0.0.1', '224.0.0.1', '100.64.0.1', '::', 'fe80::1', '2600::/32', '12', 'host'] | select('ansible.utils.' ~ test) }}
          {% endfor %}
          {{ '10.1.0.0/16' is ansible.utils.subnet_of('10.0.0.0/8') }} {{ '10.1.0.0/16' is ansible.utils.supernet_of('10.0.0.0/8') }}
          {{ '10.0.0.1' is ansible.utils.in_network('10.0.0.0/8') }} {{ '10.0.0.1' is ansible.utils.in_one_network(['10.0.0.0/8', '10.0.0.0/9']) }}
          {{ '10.0.0.1' is ansible.utils.in_any_network(['10.0.0.0/8', '10.0.0.0/9']) }}
