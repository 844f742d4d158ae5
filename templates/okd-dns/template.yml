description: OKD's DNS layout. The host and its pods ask a dnsmasq on the host, which forwards to the upstreams.

params:
  upstreams:
    type: list
    description: Their addresses. Empty keeps the servers that the host has now.
  search:
    type: list
    default: "{{ dns_search | default([]) }}"
    description: Search domains to put after the cluster's.
  domain:
    type: string
    description: The cluster's DNS domain.

vars:
  upstreams_file: /etc/origin/node/resolv.conf
  present: >-
    {{ ansible_dns.nameservers | default([]) | reject('match', '127[.]|::1$')
       | reject('in', ansible_all_ipv4_addresses + ansible_all_ipv6_addresses) | list }}
  # Once the host asks its own dnsmasq, only that file remembers whom it asked before.
  remembered: "{{ okd_upstreams_read.content | default('') | b64decode | regex_findall('(?m)^nameserver +(\\S+)') }}"
  chosen: "{{ upstreams or (present or remembered)[:3] }}"

tasks:
  - when: not upstreams and not present
    block:
      - name: Look for the upstreams of an earlier run
        stat: { path: "{{ upstreams_file }}", get_checksum: false }
        register: okd_upstreams_file

      - name: Read those upstreams
        slurp: { src: "{{ upstreams_file }}" }
        register: okd_upstreams_read
        when: okd_upstreams_file.stat.exists

      - name: Check that there is an upstream
        assert:
          that: remembered | length > 0
          fail_msg: This host has no name server but itself. Set dns_servers, or list a host in `dns`.
          quiet: true

  - name: Make the node's folders
    file: { path: "{{ item }}", state: directory, mode: "0700", follow: true }
    loop: [/etc/origin, /etc/origin/node]

  - name: Name the upstreams for the node's own DNS service
    copy:
      dest: "{{ upstreams_file }}"
      content: "{% for server in chosen %}nameserver {{ server }}\n{% endfor %}"
      mode: "0644"
      follow: true

  - name: Make a folder for dnsmasq's drop-ins
    file: { path: /etc/systemd/system/dnsmasq.service.d, state: directory, mode: "0755", follow: true }

  - name: Let dnsmasq open a socket for each query
    copy:
      dest: /etc/systemd/system/dnsmasq.service.d/override.conf
      content: "[Service]\nLimitNOFILE=65535\n"
      mode: "0644"
      follow: true
    notify: Reload systemd

  - meta: flush_handlers

  - use: dns-client
    with:
      servers: "{{ chosen }}"
      node_local: true
      search: "{{ [domain] + search }}"
      more_settings:
        origin-dns.conf: |
          # Written by enlist. The SDN tells dnsmasq over D-Bus where the cluster's names are.
          enable-dbus
          domain-needed
          no-negcache
          max-cache-ttl=1
          dns-forward-max=10000
          cache-size=10000
          min-port=1024

handlers:
  - name: Reload systemd
    service: { daemon_reload: true }
