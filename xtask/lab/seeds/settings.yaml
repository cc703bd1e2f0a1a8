cgroupDriver: systemd
maxPods: 110
healthzPort: 10248
oomScoreAdj: -999
imageGCHighThresholdPercent: 90
imageGCLowThresholdPercent: 70
evictionHard: {memory.available: 100Mi, nodefs.available: 10%}
evictionMinimumReclaim: {imagefs.available: 1Mi}
kubeReserved: {cpu: 100m, memory: 100Mi}
systemReserved: {ephemeral-storage: 1Mi}
containerLogMaxSize: 10Mi
containerLogMaxFiles: 5
hairpinMode: hairpin-veth
topologyManagerPolicy: best-effort
cpuManagerPolicy: none
shutdownGracePeriod: 30s
runtimeRequestTimeout: 2m
featureGates: {RotateKubeletServerCertificate: true}
logging: {format: text, verbosity: 0}
registerWithTaints: [{key: example.com/new, effect: NoSchedule}]
serializeImagePulls: false
maxParallelImagePulls: 3
tlsMinVersion: VersionTLS12
enforceNodeAllocatable: [pods]
