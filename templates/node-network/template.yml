description: Open the ports that the cluster reaches a node on, and keep NetworkManager off the CNI's interfaces.

params:
  plugins:
    type: list
    description: The network plugins that the cluster runs.
  node_ports:
    type: string
    description: The cluster's NodePort range, such as 30000-32767.
  tcp_ports:
    type: list
    default: "{{ node_tcp_ports | default(omit) }}"
    description: In place of the kubelet's, the NodePort range and the plugins'.
  udp_ports:
    type: list
    default: "{{ node_udp_ports | default(omit) }}"
    description: In place of the NodePort range and the plugins'.
  sources:
    type: list
    default: "{{ node_port_sources | default([]) }}"
    description: The subnets to open them to. Empty is every address.

vars:
  plugin_ports:
    calico: { tcp: [179, 5473], udp: [4789] } # BGP, Typha, VXLAN
    flannel: { tcp: [], udp: [8472] } # VXLAN
    cilium: { tcp: [4240], udp: [8472, 6081] } # health checks, VXLAN, Geneve
  usual_ports:
    tcp: "{{ [10250, node_ports] + plugins | map('extract', plugin_ports, 'tcp') | flatten }}"
    udp: "{{ [node_ports] + plugins | map('extract', plugin_ports, 'udp') | flatten }}"
  cni_interfaces: [cni0, flannel*, cali*, tunl*, vxlan.calico, vxlan-v6.calico, cilium_*, lxc*]

tasks:
  - name: Open the node's ports
    firewall_port:
      port: "{{ item.ports }}"
      protocols: "{{ item.protocol }}"
      sources: "{{ sources or omit }}"
    loop:
      - { protocol: tcp, ports: "{{ usual_ports.tcp if tcp_ports is none else tcp_ports }}" }
      - { protocol: udp, ports: "{{ usual_ports.udp if udp_ports is none else udp_ports }}" }
    loop_control: { label: "{{ item.protocol }}" }
    when: item.ports | length > 0

  - name: Look for NetworkManager
    find_service: { names: [NetworkManager] }
    register: network_manager

  # `+=` adds to the devices that other files leave unmanaged.
  - name: Keep NetworkManager off the CNI's interfaces
    copy:
      dest: /etc/NetworkManager/conf.d/90-enlist-cni.conf
      content: |
        [keyfile]
        unmanaged-devices+={{ cni_interfaces | map('regex_replace', '^', 'interface-name:') | join(';') }}
      mode: "0644"
      follow: true
    when: network_manager.name != ''
    notify: Reload NetworkManager

  - meta: flush_handlers

handlers:
  # Only if it runs: starting it could take over the link that SSH uses.
  - name: Reload NetworkManager
    shell: if systemctl is-active --quiet NetworkManager; then systemctl reload NetworkManager; fi
