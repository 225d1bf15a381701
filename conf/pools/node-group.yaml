# Pods on nodes labelled app=video take their addresses from a subnet of their
# own, which a firewall can recognize. Each node gets /26 blocks of it.
apiVersion: ippool-ipam.io/v1alpha1
kind: IPPool
metadata:
  name: video
spec:
  nodeSelector: app=video
  priority: 10
  subnets:
  - cidr: 10.50.0.0/16
    nodeMaskSize: 26
    exclude: [10.50.0.0/24]
