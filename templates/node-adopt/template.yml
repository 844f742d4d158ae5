description: >-
  Give a new host what the cluster's nodes need in order to work, and name its other differences from the reference
  node. It writes the files, and registers `adopted`, with the settings for the templates that follow.

params:
  cluster:
    type: map
    description: The result of `kube_cluster`.
  endpoint:
    type: string
    default: ""
    description: The address at which the node joins. If it is empty, that is the one that the cluster publishes.
  skipped_parts: { setting: adopt_skip }

exports: [adopted]

tasks:
  - name: Adopt what the cluster's nodes need
    kube_adopt:
      endpoint: "{{ endpoint or omit }}"
      kube_proxy_server: "{{ cluster.kube_proxy_server | default(omit, true) }}"
      subnets: "{{ cluster.service_subnets + cluster.pod_subnets }}"
      images: "{{ [cluster.sandbox_image] | select | list + cluster.kube_proxy_images + cluster.daemon_images }}"
      node_ip: "{{ enlist_settings.node_ip or omit }}"
      node_ip6: "{{ enlist_settings.node_ip6 or omit }}"
      kubelet_arguments: "{{ enlist_settings.kubelet_extra_args }}"
      registries: "{{ enlist_settings.registries | map(attribute='name') | list }}"
      containerd_settings: "{{ enlist_settings.containerd_settings }}"
      cni_bin_dir: "{{ enlist_settings.cni_bin_dir }}"
      has_proxy: "{{ enlist_settings.https_proxy != '' }}"
      skip: "{{ skipped_parts }}"
    register: adopted
