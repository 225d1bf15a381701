# One pool with an IPv4 and an IPv6 subnet for each zone. A node uses those of
# the zone in its topology.kubernetes.io/zone label.
apiVersion: ippool-ipam.io/v1alpha1
kind: IPPool
metadata:
  name: zonal
spec:
  nodeSelector: topology.kubernetes.io/zone in (zone-a, zone-b)
  priority: 5
  subnets:
  - {zone: zone-a, cidr: 10.64.0.0/16, nodeMaskSize: 24}
  - {zone: zone-a, cidr: "fd00:64::/56", nodeMaskSize: 64}
  - {zone: zone-b, cidr: 10.65.0.0/16, nodeMaskSize: 24}
  - {zone: zone-b, cidr: "fd00:65::/56", nodeMaskSize: 64}
