apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
# Lets the kubelet go on when it may not raise its limits or read the kernel log.
featureGates:
  KubeletInUserNamespace: true
# As in 3.11, which has no Leases.
nodeStatusReportFrequency: 10s
# The disk is the machine's, and may be nearly full.
imageGCHighThresholdPercent: 100
evictionHard:
  nodefs.available: 0%
  nodefs.inodesFree: 0%
  imagefs.available: 0%
