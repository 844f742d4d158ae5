description: Set up OKD's DNS layout, in which the host and its pods ask a dnsmasq on the host that forwards to upstream servers.

params:
  upstreams:
    type: list
    description: The addresses of the upstream servers. If it is empty, the host's current name servers are used.
  search: { setting: dns_search }
  domain:
    type: string
    description: The cluster's DNS domain.

vars:
  upstreams_file: /etc/origin/node/resolv.conf
  chosen: "{{ upstreams or found.servers }}"

tasks:
  - name: Find the host's upstream name servers
    dns_upstreams:
      nameservers: "{{ ansible_dns.nameservers | default([]) }}"
      own_addresses: "{{ ansible_all_ipv4_addresses + ansible_all_ipv6_addresses }}"
      saved_in: "{{ upstreams_file }}"
    register: found
    when: not upstreams

  - name: Create the node's directories
    file: { path: "{{ item }}", state: directory, mode: "0700", follow: true }
    loop: [/etc/origin, /etc/origin/node]

  - name: List the upstream servers for the node's own DNS service
    copy:
      dest: "{{ upstreams_file }}"
      content: "{% for server in chosen %}nameserver {{ server }}\n{% endfor %}"
      mode: "0644"
      follow: true

  - name: Create a directory for dnsmasq's drop-ins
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
