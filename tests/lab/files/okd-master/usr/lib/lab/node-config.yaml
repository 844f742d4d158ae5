kind: NodeConfig
apiVersion: v1
dnsDomain: cluster.local
dnsRecursiveResolvConf: /etc/origin/node/resolv.conf
masterKubeConfig: node.kubeconfig
servingInfo:
  clientCA: client-ca.crt
kubeletArguments:
  bootstrap-kubeconfig:
  - /etc/origin/node/bootstrap.kubeconfig
  cert-dir:
  - /etc/origin/node/certificates
  cgroup-driver:
  - cgroupfs
  feature-gates:
  - RotateKubeletClientCertificate=true,RotateKubeletServerCertificate=true
  node-labels:
  - node-role.kubernetes.io/@ROLE@=true
  pod-manifest-path:
  - /etc/origin/node/pods
  rotate-certificates:
  - 'true'
