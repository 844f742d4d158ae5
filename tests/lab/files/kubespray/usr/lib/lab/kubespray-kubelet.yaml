authentication:
  anonymous:
    enabled: false
  webhook:
    enabled: true
  x509:
    clientCAFile: /etc/kubernetes/ssl/ca.crt
authorization:
  mode: Webhook
staticPodPath: /etc/kubernetes/manifests
containerRuntimeEndpoint: unix:///var/run/containerd/containerd.sock
clusterDomain: cluster.local
healthzPort: 10248
kubeletCgroups: /system.slice/kubelet.service
protectKernelDefaults: true
rotateCertificates: true
resolvConf: /etc/resolv.conf
