image:
  repository: ippool-ipam
  # Empty means the chart's appVersion. It may end in a digest: v1.2.3@sha256:...
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in kube-system.
  pullSecrets: []

# Where the nodes keep their CNI files: standard, debian (for Debian's own
# containerd), gke, k3s or kind. See platforms.yaml.
platform: standard

# Each of these that is not empty overrides the platform's.
directories:
  # The runtime's plugins.
  bin: ""
  # The runtime's networks.
  conf: ""
  # The network's dataDir. It cannot change on a node that has pods.
  data: ""

# More of the host's directories for install and the agent, such as the dataDir
# of a second network: [{path: /var/lib/cni/storage, readOnly: false}]
extraHostPaths: []

# Where hosts reach the API server, if no kube-proxy serves the kubernetes Service.
apiServer:
  host: ""
  port: 6443

# Keys of the network's ipam object, such as {podSubnet: 10.244.0.0/16, cooldown: 1m}.
ipam: {}

# The flags of ippoolctl install, which its --help describes.
install:
  # Never write a network, but wait for a provider's. The platform k3s implies it.
  switchOnly: false
  # Write a network even if another DaemonSet may be about to.
  noProvider: false
  # Hide the pods of a new network behind the node's address.
  masquerade: false
  # The CNI version of a new network. 1.1.0 needs containerd 2.
  cniVersion: ""
  # Main plugins to accept, though they are not known to work.
  allowPlugins: []
  extraArgs: []
  resources:
    requests: {cpu: 10m, memory: 40Mi}

agent:
  # Route podCIDRs as well as extra blocks. The nodes must share a segment.
  routes: false
  # The port on each node for metrics and health.
  port: 9765
  extraArgs: []
  # No CPU limit: a throttled agent would keep ADDs waiting for the store's lock.
  resources:
    requests: {cpu: 10m, memory: 40Mi}
    limits: {memory: 128Mi}
  # A node that no longer matches these keeps the plugin, so run ippoolctl uninstall there first.
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
  - operator: Exists
  # How many nodes are upgraded at a time.
  maxUnavailable: 10%

controller:
  # Give Nodes their podCIDRs from pools. For clusters with --allocate-node-cidrs=false.
  assignPodCIDRs: false
  # Keep new pods off a node that has no address for them.
  taintExhausted: false
  # Each needs a node of its own.
  replicas: 1
  extraArgs: []
  # GOMEMLIMIT. Keep it at about 70% of the memory limit.
  goMemLimit: 180MiB
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 256Mi}
  # These two also place the Jobs of helm uninstall.
  nodeSelector:
    kubernetes.io/os: linux
  tolerations:
  - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
  - {key: node.kubernetes.io/network-unavailable, operator: Exists, effect: NoSchedule}
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
  - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists, effect: NoSchedule}
  - {key: CriticalAddonsOnly, operator: Exists}
  - {key: ippool-ipam.io/exhausted, operator: Exists, effect: NoSchedule}

# The IPPools of Baidu Cloud's container engine.
cce:
  enabled: false
  # CRDs that accept them. Never on a cluster that CCE runs, which has its own.
  installCRDs: false
  namespace: default
  nodeMaskSize: 26

monitoring:
  # A PodMonitor and a PrometheusRule. Both need the Prometheus Operator's CRDs.
  podMonitor: false
  alerts: false
  # A ConfigMap with the label grafana_dashboard, for Grafana's sidecar.
  dashboard: false
  # Labels for all three, such as those that your Prometheus selects by.
  labels: {}

uninstall:
  # How long each of the two steps of helm uninstall waits for the nodes. Keep
  # it below helm's --timeout, so that the step can say which nodes are late.
  timeout: 4m
