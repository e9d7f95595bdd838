apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://${STATE}/containerd.sock
podLogsDir: ${STATE}/logs/pods
clusterDomain: cluster.local
clusterDNS: ["${NODE_ADDRESS}"]
resolvConf: ""

# The kubelet's port exists only in the node's own network.
authentication:
  anonymous: {enabled: true}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}

# The node is a guest: it neither divides the machine's resources nor evicts pods for its sake.
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
evictionHard: {imagefs.available: 0%, nodefs.available: 0%, nodefs.inodesFree: 0%}
failSwapOn: false
imageGCHighThresholdPercent: 100
oomScoreAdj: 0
