apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: "@ADDRESS@"
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: "@VERSION@"
# RSA keys take seconds to make.
encryptionAlgorithm: ECDSA-P256
networking:
  podSubnet: 10.244.0.0/16
etcd:
  external:
    endpoints: ["http://127.0.0.1:2379"]
# With one of each, an election only delays the start and ends them under load.
controllerManager:
  extraArgs: [{ name: leader-elect, value: "false" }]
scheduler:
  extraArgs: [{ name: leader-elect, value: "false" }]
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
# Lets the kubelet go on when it may not raise its limits or read the kernel log.
featureGates:
  KubeletInUserNamespace: true
# The disk is the machine's, and may be nearly full.
imageGCHighThresholdPercent: 100
evictionHard:
  nodefs.available: 0%
  nodefs.inodesFree: 0%
  imagefs.available: 0%
