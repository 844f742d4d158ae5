description: >-
  Check that each component can be moved, before anything is changed. It registers `infra`, with the pools' `nodes`
  and each component's `places`, and sets `infra_workloads` and `infra_found`.

params:
  pools: { setting: infra_pools }
  may_empty_registry: { setting: infra_accept_registry_loss }

exports: [infra, infra_workloads, infra_found]

vars:
  # Each workload's key in cluster-monitoring-config. The cluster's version decides which of them exist.
  monitoring_keys:
    alertmanager-main: alertmanagerMain
    grafana: grafana
    kube-state-metrics: kubeStateMetrics
    metrics-server: metricsServer
    monitoring-plugin: monitoringPlugin
    openshift-state-metrics: openshiftStateMetrics
    prometheus-adapter: k8sPrometheusAdapter
    prometheus-k8s: prometheusK8s
    prometheus-operator: prometheusOperator
    telemeter-client: telemeterClient
    thanos-querier: thanosQuerier
  elasticsearch: "{{ cluster_logging.object.spec.logStore.elasticsearch | default(none) }}"

tasks:
  - name: List each component's workloads
    set_fact:
      infra_workloads:
        router: { namespace: openshift-ingress, names: router-default }
        registry: { namespace: openshift-image-registry, names: image-registry }
        monitoring: { namespace: openshift-monitoring, names: "{{ monitoring_keys | join('|') }}" }
        logging: { namespace: openshift-logging, names: "elasticsearch-(cdm|cd|cm|d|m)-.*|kibana|logging-loki-.*" }

  - name: Check the pools
    kube_pools: { pools: "{{ pools }}", components: "{{ infra_workloads | list }}" }
    register: infra

  - name: Find the pools' nodes
    kube_node: { name: "{{ item.name }}", cluster_only: true }
    loop: "{{ infra.nodes }}"
    loop_control: { label: "{{ item.name }}" }

  - name: Check that each pool has room
    kube_pods:
      namespace: "{{ infra_workloads[item].namespace }}"
      workloads: "{{ infra_workloads[item].names }}"
      room: "{{ infra.places[item].size }}"
    loop: "{{ infra.places | list }}"
    register: running

  - when: "'registry' in infra.places"
    block:
      - name: Read the registry's settings
        kube_info: { api_version: imageregistry.operator.openshift.io/v1, kind: Config, name: cluster }
        register: registry

      - name: Check that the registry keeps its images
        assert:
          that: >-
            may_empty_registry or registry.object.spec.storage.emptyDir is not defined
            or registry.object.spec.nodeSelector | default({}) == {'node-role.kubernetes.io/infra': '', 'infra-role': pool}
            and (not infra.places.registry.tainted or 'node-role.kubernetes.io/infra' in tolerated)
          fail_msg: >-
            The registry keeps its images on emptyDir, so moving it deletes them all. Give it storage first, or
            accept the loss with `-e infra_accept_registry_loss=true`.
          quiet: true
        vars:
          pool: "{{ infra.places.registry.pool }}"
          tolerated: "{{ registry.object.spec.tolerations | default([]) | map(attribute='key', default='') | list }}"

  - when: "'logging' in infra.places"
    block:
      - name: Read the logging settings
        kube_info: { api_version: logging.openshift.io/v1, kind: ClusterLogging, namespace: openshift-logging, name: instance }
        register: cluster_logging

      - name: Read Loki's settings
        kube_info: { api_version: loki.grafana.com/v1, kind: LokiStack, namespace: openshift-logging, name: logging-loki }
        register: loki

      # Each of Elasticsearch's nodes is a Deployment of its own.
      - name: Check that the pool has room for Elasticsearch
        assert:
          that: elasticsearch.nodeCount | default(1) <= infra.places.logging.size
          fail_msg: >-
            The pool is too small: Elasticsearch has {{ elasticsearch.nodeCount | default(1) }} nodes, and the pool has
            {{ infra.places.logging.size }}.
          quiet: true
        when: elasticsearch is not none

  - name: List the parts that the cluster has
    set_fact:
      infra_found:
        monitoring: >-
          {{ running.results | selectattr('item', 'eq', 'monitoring') | map(attribute='workloads') | flatten
             | map('extract', monitoring_keys) | list }}
        elasticsearch: "{{ elasticsearch is not none }}"
        kibana: "{{ cluster_logging.object.spec.visualization.kibana is defined }}"
        loki: "{{ loki.found | default(false) }}"
