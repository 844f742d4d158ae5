description: >-
  Move the router, the registry, monitoring and logging to their pools, and wait until their pods run there.
  Their other settings and tolerations stay. It follows `infra-labels`.

params:
  seconds: { setting: infra_move_timeout }

vars:
  place: "{{ infra.places[component] }}"
  selector: { node-role.kubernetes.io/infra: "", infra-role: "{{ place.pool }}" }
  toleration: { key: node-role.kubernetes.io/infra, value: reserved, effect: NoSchedule }
  tolerations: "{{ [toleration] if place.tainted else omit }}"
  placement: { nodeSelector: "{{ selector }}", tolerations: "{{ tolerations }}" }
  loki_parts: [compactor, distributor, gateway, indexGateway, ingester, querier, queryFrontend, ruler]

tasks:
  - name: Move the router
    kube_object:
      api_version: operator.openshift.io/v1
      kind: IngressController
      namespace: openshift-ingress-operator
      name: default
      <<: &keeping { state: patched, lists: extend, exact: [nodeSelector, matchLabels] }
      definition:
        spec:
          nodePlacement:
            nodeSelector: { matchLabels: "{{ selector }}" }
            tolerations: "{{ tolerations }}"
    vars: { component: router }
    when: component in infra.places

  - name: Move the registry
    kube_object:
      api_version: imageregistry.operator.openshift.io/v1
      kind: Config
      name: cluster
      <<: *keeping
      definition: { spec: "{{ placement }}" }
    vars: { component: registry }
    when: component in infra.places

  - name: Move monitoring
    kube_object:
      kind: ConfigMap
      namespace: openshift-monitoring
      name: cluster-monitoring-config
      <<: *keeping
      state: present
      yaml_data:
        config.yaml: "{{ dict(infra_found.monitoring | product([placement])) }}"
    vars: { component: monitoring }
    when: component in infra.places

  - name: Move Elasticsearch and Kibana
    kube_object:
      api_version: logging.openshift.io/v1
      kind: ClusterLogging
      namespace: openshift-logging
      name: instance
      <<: *keeping
      definition:
        spec:
          logStore: "{{ {'elasticsearch': placement} if infra_found.elasticsearch else omit }}"
          visualization: "{{ {'kibana': placement} if infra_found.kibana else omit }}"
    vars: { component: logging }
    when: component in infra.places and (infra_found.elasticsearch or infra_found.kibana)

  - name: Move Loki
    kube_object:
      api_version: loki.grafana.com/v1
      kind: LokiStack
      namespace: openshift-logging
      name: logging-loki
      <<: *keeping
      definition:
        spec: { template: "{{ dict(loki_parts | product([placement])) }}" }
    vars: { component: logging }
    when: component in infra.places and infra_found.loki

  - name: Check where each pod runs
    kube_pods:
      namespace: "{{ infra_workloads[component].namespace }}"
      workloads: "{{ infra_workloads[component].names }}"
      node_labels: "{{ selector }}"
      timeout: "{{ seconds }}"
    loop: "{{ infra.places | list }}"
    loop_control: { loop_var: component }
