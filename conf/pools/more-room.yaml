# More addresses for every node. The priority is below that of the podCIDRs, so
# a node takes a block of this subnet only when its own podCIDR is full.
apiVersion: ippool-ipam.io/v1alpha1
kind: IPPool
metadata:
  name: more-room
spec:
  priority: -10
  subnets:
  - cidr: 100.64.0.0/16
    nodeMaskSize: 26
