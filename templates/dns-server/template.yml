description: Let other hosts query this host's DNS server. It opens port 53 and restarts nothing.

params:
  sources:
    type: list
    description: The subnets that may send queries, in CIDR notation.

tasks:
  - name: Open port 53 to the nodes
    firewall_port:
      port: 53
      protocols: [udp, tcp]
      sources: "{{ sources }}"
