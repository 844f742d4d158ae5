description: Resolve names through the cluster's DNS host, with a dnsmasq on the node that forwards only to it.

params:
  servers:
    type: list
    description: The addresses of one to three DNS hosts.
  node_local: { setting: dns_node_local }
  node_address: { setting: dns_node_address }
  upstream_file: { setting: dns_upstream_file }
  search: { setting: dns_search }
  keep_other_servers: { setting: dns_keep_other_servers }
  test_name: { setting: dns_test_name }
  forwarder:
    type: bool
    default: true
    description: Also set up dnsmasq. Turn this off until the host's package repositories work.
  more_settings:
    type: map
    default: {}
    description: Other files for /etc/dnsmasq.d, by name.

vars:
  own_addresses: "{{ ansible_all_ipv4_addresses + ansible_all_ipv6_addresses + ['127.0.0.1', '::1'] }}"

tasks:
  - name: Check that the node is not its own DNS host
    assert:
      that: servers | intersect(own_addresses) | length == 0
      fail_msg: >-
        {{ servers | join(', ') }} includes this host, whose dnsmasq would forward to itself.
        The DNS host cannot also be a DNS client.
      quiet: true

  # This comes first because only the DNS host may know the package mirror's name.
  - name: Resolve names through the DNS host
    resolver:
      nameservers: "{{ servers }}"
      search: "{{ search }}"
      exclusive: "{{ node_local or not keep_other_servers }}"
      test_name: "{{ test_name }}"
      unless_served_by: "{{ node_address if node_local else omit }}"

  - when: forwarder
    block:
      # Debian starts dnsmasq as it installs it, so its settings go in before the package.
      - name: Create dnsmasq's directory
        file:
          path: /etc/dnsmasq.d
          state: directory
          mode: "0755"
          follow: true

      - name: List dnsmasq's upstream servers
        template:
          src: upstream.conf.j2
          dest: "{{ upstream_file }}"
          mode: "0644"
          follow: true
        notify: Restart dnsmasq

      - name: Keep dnsmasq from asking any other server
        template:
          src: forwarder.conf.j2
          dest: /etc/dnsmasq.d/enlist-forwarder.conf
          mode: "0644"
          follow: true
        notify: Restart dnsmasq

      - name: Write dnsmasq's other settings
        copy:
          content: "{{ item.value }}"
          dest: /etc/dnsmasq.d/{{ item.key }}
          mode: "0644"
          follow: true
        loop: "{{ more_settings | dict2items }}"
        loop_control:
          label: "{{ item.key }}"
        notify: Restart dnsmasq

      - name: Install dnsmasq
        package:
          name: dnsmasq

      - name: Start and enable dnsmasq
        service:
          name: dnsmasq
          state: started
          enabled: true

      - meta: flush_handlers

      - name: Resolve names through the node's own dnsmasq
        resolver:
          nameservers: ["{{ node_address }}"]
          search: "{{ search }}"
          exclusive: true
          test_name: "{{ test_name }}"
        when: node_local

      - name: Check that the DNS host answers
        dns_query:
          server: "{{ item }}"
          name: "{{ test_name }}"
        loop: "{{ servers }}"

      - name: Check that the node's dnsmasq answers
        dns_query:
          server: "{{ node_address if node_local else '127.0.0.1' }}"
          name: "{{ test_name }}"

handlers:
  # A failed check stops the host here, and the running dnsmasq keeps its old settings.
  - name: Check dnsmasq's settings
    command: dnsmasq --test --conf-dir=/etc/dnsmasq.d,.dpkg-dist,.dpkg-old,.dpkg-new,.rpmnew,.rpmsave,.rpmorig
    listen: Restart dnsmasq

  - name: Restart dnsmasq on its new settings
    service:
      name: dnsmasq
      state: restarted
    listen: Restart dnsmasq
