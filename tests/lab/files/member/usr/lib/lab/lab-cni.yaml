apiVersion: v1
kind: ServiceAccount
metadata: { namespace: kube-system, name: lab-cni }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: lab-cni }
rules: [{ apiGroups: [""], resources: [nodes], verbs: [list, watch] }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: lab-cni }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lab-cni }
subjects: [{ kind: ServiceAccount, namespace: kube-system, name: lab-cni }]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: { namespace: kube-system, name: lab-cni }
spec:
  selector: { matchLabels: { app: lab-cni } }
  template:
    metadata: { labels: { app: lab-cni } }
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      serviceAccountName: lab-cni
      terminationGracePeriodSeconds: 1
      tolerations: [{ operator: Exists }]
      containers:
        - name: lab-cni
          image: registry.lab.test/lab/cni:1
          env:
            - { name: POD_SUBNETS, value: "@POD_SUBNETS@" }
            - { name: NODE_NAME, valueFrom: { fieldRef: { fieldPath: spec.nodeName } } }
          securityContext: { capabilities: { add: [NET_ADMIN, NET_RAW] } }
          startupProbe:
            exec: { command: [/lab/cat, /run/configured] }
            periodSeconds: 1
            timeoutSeconds: 10
            failureThreshold: 300
          volumeMounts: [{ name: networks, mountPath: /etc/cni/net.d }]
      volumes:
        - { name: networks, hostPath: { path: /etc/cni/net.d, type: DirectoryOrCreate } }
