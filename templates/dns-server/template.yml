description: Let other hosts query this host's DNS server. Opens port 53 and restarts nothing.

params:
  sources:
    type: list
    description: The subnets that may ask, as CIDRs.

tasks:
  - name: Open port 53 to the nodes
    firewall_port:
      port: 53
      protocols: [udp, tcp]
      sources: "{{ sources }}"
