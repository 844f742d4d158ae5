description: >-
  Send the host's downloads, its runtime and its kubelet through the site's proxy, and make it trust
  the site's certificate authorities. With neither set, what an earlier run wrote is taken away.

params:
  http:
    type: string
    default: "{{ http_proxy | default('') }}"
    description: The proxy for HTTP, such as `http://proxy.example.test:3128`.
  https:
    type: string
    default: "{{ https_proxy | default('') }}"
    description: The proxy for HTTPS.
  direct:
    type: list
    default: "{{ no_proxy | default([]) }}"
    description: More names, domains and subnets to reach without it.
  authorities:
    type: list
    default: "{{ ca_certificates | default([]) }}"
    description: CA certificates, each a PEM file on the controller or the PEM itself.
  cluster:
    type: map
    default: {}
    description: What `kube_cluster` registered. Its ranges and its endpoint are reached directly.
  domain:
    type: string
    default: cluster.local
    description: The cluster's DNS domain.
  runtime:
    type: string
    choices: [containerd, crio, docker, auto]
    default: "{{ container_runtime | default('auto') }}"
    description: The runtime, as for `container-runtime`.
  node_unit:
    type: string
    default: kubelet
    description: The kubelet's unit.

vars:
  # Nothing here comes from another host, so a new host changes no other's files.
  exceptions: >-
    {{ ['localhost', '127.0.0.1', '::1', '.svc', '.' ~ domain,
        cluster.endpoint | default('') | regex_replace(':[0-9]+$', '') | trim('[]'),
        node_subnet | default(''), node_ip | default('')]
       + cluster.pod_subnets | default([]) + cluster.service_subnets | default([]) }}
  daemons: "{{ ['containerd', 'docker'] if runtimes.runtime == 'docker' else [runtimes.runtime] }}"

tasks:
  - name: See which runtime is to use the proxy
    runtime_info:
      runtime: "{{ omit if runtime == 'auto' else runtime }}"
    register: runtimes

  - name: Trust the site's authorities
    ca_certificates:
      certificates: "{{ authorities }}"
    notify: Restart the installed runtime

  # Ahead of the packages, so that each daemon has it from its first start.
  - name: Set the proxy
    proxy:
      http_proxy: "{{ http }}"
      https_proxy: "{{ https }}"
      no_proxy: "{{ exceptions + direct }}"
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
