description: >-
  Prove a Ready node that still has the taint `enlist/unproven`, and remove the taint. For any other node, only
  report the DaemonSets that do not run on it. It follows `node-ready`.

params:
  cluster:
    type: map
    description: The result of `kube_cluster`.
  node:
    type: map
    description: The result of `kube_preflight`. If `unfinished` is true in it, a proven node still counts as new.
  again:
    type: bool
    default: false
    description: Prove a node that has been released before, as a rollout does.
  unproven: { setting: skip_proof }
  image: { setting: probe_image }
  pod_namespace: { setting: probe_namespace }
  resolve: { setting: probe_dns_name }
  skipped_checks: { setting: probe_skip }
  ignored_daemon_sets: { setting: proof_ignored_daemonsets }
  patience: { setting: probe_patience }
  seconds: { setting: node_ready_timeout }

vars:
  is_new: "{{ again or node.held or not node.member or node.unfinished | default(false) }}"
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
      again: "{{ again or omit }}"
      image: "{{ image }}"
      sandbox_image: "{{ cluster.sandbox_image | default(omit, true) }}"
      namespace: "{{ pod_namespace or cluster.probe_namespace }}"
      resolve: "{{ resolve or 'kubernetes.default.svc.' ~ domain }}"
      service_subnets: "{{ cluster.service_subnets | default(omit, true) }}"
      skip: "{{ skipped_checks }}"
      patience: "{{ patience }}"
      timeout: "{{ seconds }}"

  - name: Wait for the DaemonSets that the taint kept off
    kube_daemons: *daemons
    when: is_new and not unproven and not again
