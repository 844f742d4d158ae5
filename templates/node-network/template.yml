description: >-
  Open the ports that the cluster reaches a node on, let the pods' traffic through the firewall, keep
  NetworkManager off the CNI's interfaces, and test the connection to the API server.

params:
  plugins:
    type: list
    description: The network plugins that the cluster runs.
  node_ports:
    type: string
    description: The cluster's NodePort range, such as 30000-32767. If it is empty, the range stays closed.
  more_tcp_ports:
    type: list
    default: []
    description: TCP ports to open besides the usual ones.
  pod_subnets:
    type: list
    default: []
    description: The cluster's pod ranges. Those of Calico and Cilium are added.
  allowed_pod_subnets: { setting: node_pod_subnets }
  tcp_ports: { setting: node_tcp_ports }
  udp_ports: { setting: node_udp_ports }
  sources: { setting: node_port_sources }

vars:
  plugin_ports:
    calico: { tcp: [179, 5473], udp: [4789] } # BGP, Typha, VXLAN
    flannel: { tcp: [], udp: [8472] } # VXLAN
    cilium: { tcp: [4240, 4244], udp: [8472, 6081, 51871] } # health checks, Hubble, VXLAN, Geneve, WireGuard
    openshift-sdn: { tcp: [], udp: [4789] } # VXLAN
  # 10250 is the kubelet's, and 10256 the health check of kube-proxy or of what replaces it.
  usual_ports:
    tcp: "{{ ([10250, 10256, node_ports] + more_tcp_ports + plugins | map('extract', plugin_ports, 'tcp') | flatten) | select | unique }}"
    udp: "{{ ([node_ports] + plugins | map('extract', plugin_ports, 'udp') | flatten) | select | unique }}"
  # These count only with that plugin, because a VPN may also be called tun0.
  sdn_interfaces: "{{ ['tun0', 'vxlan_sys_*', 'ovs-system'] if 'openshift-sdn' in plugins else [] }}"
  # NetworkManager would take a pod's veth out of its bridge, unless a rule of udev's forbids that.
  cni_interfaces: [cni0, "veth????????", flannel*, cali*, tunl*, vxlan.calico, vxlan-v6.calico, cilium_*, lxc*]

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

  - name: Read the network plugin's pod ranges
    kube_pod_network: { plugins: "{{ plugins }}", subnets: "{{ pod_subnets }}" }
    register: pod_network

  - name: Let the pods' traffic through the firewall
    firewall_subnet:
      subnets: "{{ pod_network.subnets if allowed_pod_subnets is none else allowed_pod_subnets }}"
      ip_in_ip: "{{ pod_network.ip_in_ip }}"
      sources: "{{ sources or omit }}"

  - name: Look for NetworkManager
    find_service: { names: [NetworkManager] }
    register: network_manager

  # `+=` adds to the devices that other files leave unmanaged.
  - name: Keep NetworkManager off the CNI's interfaces
    copy:
      dest: /etc/NetworkManager/conf.d/90-enlist-cni.conf
      content: |
        [keyfile]
        unmanaged-devices+={{ (cni_interfaces + sdn_interfaces) | map('regex_replace', '^', 'interface-name:') | join(';') }}
      mode: "0644"
      follow: true
    when: network_manager.name != ''
    notify: Reload NetworkManager

  - meta: flush_handlers

  - name: Test the cluster's endpoint
    kube_endpoint:

handlers:
  # It is reloaded only if it is running, because starting it could take over the link that SSH uses.
  - name: Reload NetworkManager
    shell: if systemctl is-active --quiet NetworkManager; then systemctl reload NetworkManager; fi
