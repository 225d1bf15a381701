# The top quarter of node-1's podCIDR, 10.244.1.0/24, is for the payments
# namespace alone. Without nodeMaskSize the pool needs no routes of its own.
apiVersion: ippool-ipam.io/v1alpha1
kind: IPPool
metadata:
  name: payments
spec:
  nodeSelector: kubernetes.io/hostname=node-1
  priority: 20
  namespaces: [payments]
  subnets:
  - cidr: 10.244.1.192/26
