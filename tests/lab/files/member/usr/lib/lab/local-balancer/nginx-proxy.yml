apiVersion: v1
kind: Pod
metadata:
  name: nginx-proxy
  namespace: kube-system
  labels:
    k8s-app: kube-nginx
spec:
  hostNetwork: true
  dnsPolicy: ClusterFirstWithHostNet
  priorityClassName: system-node-critical
  containers:
    - name: nginx-proxy
      image: docker.io/library/nginx:lab
      readinessProbe:
        httpGet: { path: /healthz, port: 8081 }
      volumeMounts:
        - { name: etc-nginx, mountPath: /etc/nginx, readOnly: true }
  volumes:
    - name: etc-nginx
      hostPath: { path: /etc/nginx }
