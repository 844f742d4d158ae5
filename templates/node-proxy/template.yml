description: >-
  Send the host's downloads, its runtime and its kubelet through the site's proxy, and make it trust
  the site's certificate authorities. If neither is set, it removes what an earlier run wrote.

params:
  http: { setting: http_proxy }
  https: { setting: https_proxy }
  direct: { setting: no_proxy }
  authorities: { setting: ca_certificates }
  cluster:
    type: map
    default: {}
    description: The result of `kube_cluster`. The cluster's ranges and endpoint are reached directly.
  domain:
    type: string
    default: cluster.local
    description: The cluster's DNS domain.
  runtime: { setting: container_runtime }
  node_unit:
    type: string
    default: kubelet
    description: The kubelet's unit.

vars:
  # What is reached without the proxy. No other host is named, so adding one changes nothing on the rest.
  exceptions:
    - [localhost, 127.0.0.1, "::1", .svc, ".{{ domain }}"]
    - "{{ cluster.endpoint | default('') | regex_replace(':[0-9]+$', '') | trim('[]') }}"
    - "{{ node_subnet | default('') }}"
    - "{{ enlist_settings.node_ip }}"
    - "{{ cluster.pod_subnets | default([]) }}"
    - "{{ cluster.service_subnets | default([]) }}"
  daemons: "{{ ['containerd', 'docker'] if runtimes.runtime == 'docker' else [runtimes.runtime] }}"

tasks:
  - name: Find the runtime that will use the proxy
    runtime_info:
      runtime: "{{ runtime }}"
    register: runtimes

  - name: Trust the site's CA certificates
    ca_certificates:
      certificates: "{{ authorities }}"
    notify: Restart the installed runtime

  # This comes before the packages, so that each daemon has the proxy from its first start.
  - name: Set the proxy
    proxy:
      http_proxy: "{{ http }}"
      https_proxy: "{{ https }}"
      no_proxy: "{{ exceptions | flatten + direct }}"
      units: "{{ daemons + [node_unit] }}"
    notify: [Reload the units, Restart the installed runtime]

  - meta: flush_handlers

handlers:
  - name: Reload the units
    service: { daemon_reload: true }

  # A daemon reads its environment and the trusted certificates only once.
  - name: Restart the installed runtime
    service: { name: "{{ item }}", state: restarted }
    loop: "{{ daemons }}"
    when: runtimes[item]
