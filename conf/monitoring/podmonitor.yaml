# For the Prometheus Operator.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  namespace: kube-system
  name: ippool-ipam
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: ippool-ipam
      app.kubernetes.io/component: agent
  podMetricsEndpoints:
  - port: metrics
    relabelings:
    - sourceLabels: [__meta_kubernetes_pod_node_name]
      targetLabel: instance
