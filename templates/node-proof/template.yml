description: >-
  Prove a Ready node that is still held, and lift its taint. Of any other node, only report the
  DaemonSets that do not run. It follows `node-ready`.

params:
  cluster:
    type: map
    description: What `kube_cluster` registered.
  node:
    type: map
    description: What `kube_preflight` registered. With `unfinished`, a released node still counts as new.
  unproven:
    type: bool
    default: "{{ skip_proof | default(false) }}"
    description: Release a held node without any check.
  image:
    type: string
    default: "{{ probe_image | default('') }}"
    description: An image with a shell. Empty takes those that the cluster has.
  pod_namespace:
    type: string
    default: "{{ probe_namespace | default('') }}"
    description: Where the probe pod runs. Empty is kube-system, or openshift-node on OKD.
  resolve:
    type: string
    default: "{{ probe_dns_name | default('') }}"
    description: The name that the pod resolves. Empty is the API's Service.
  skipped_checks:
    type: list
    default: "{{ probe_skip | default([]) }}"
    description: Any of dns, pod_network and logs.
  ignored_daemon_sets:
    type: list
    default: "{{ proof_ignored_daemonsets | default([]) }}"
    description: DaemonSets that need not run, as `namespace/name`.
  patience:
    type: int
    default: "{{ probe_patience | default(30) }}"
    description: For how many seconds a failing check is repeated.
  seconds:
    type: int
    default: "{{ node_ready_timeout | default(300) }}"
    description: How long to wait for the DaemonSets' pods, and for the probe to start.

vars:
  is_new: "{{ node.held or not node.member or node.unfinished | default(false) }}"
  domain: "{{ cluster.dns_domain | default(node.dns_domain, true) | default('cluster.local', true) }}"

tasks:
  - name: Wait for the node's DaemonSet pods
    kube_daemons: &daemons
      name: "{{ node.name }}"
      ignore: "{{ ignored_daemon_sets }}"
      required: "{{ is_new }}"
      timeout: "{{ seconds }}"
    when: not unproven

  # OKD's other projects force a node selector on their pods, which the node may not match.
  - name: Prove the node and release it
    kube_release:
      name: "{{ node.name }}"
      prove: "{{ not unproven }}"
      image: "{{ image }}"
      sandbox_image: "{{ cluster.sandbox_image | default(omit, true) }}"
      namespace: "{{ pod_namespace or ('openshift-node' if cluster.flavour == 'okd3' else 'kube-system') }}"
      resolve: "{{ resolve or 'kubernetes.default.svc.' ~ domain }}"
      skip: "{{ skipped_checks }}"
      patience: "{{ patience }}"
      timeout: "{{ seconds }}"

  - name: Wait for the DaemonSets that the taint kept off
    kube_daemons: *daemons
    when: is_new and not unproven
