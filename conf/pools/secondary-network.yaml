# A flat segment for the CNI network named storage, such as a macvlan interface
# that Multus adds. Pods get a /24 address and the segment's own gateway.
apiVersion: ippool-ipam.io/v1alpha1
kind: IPPool
metadata:
  name: storage
spec:
  networks: [storage]
  subnets:
  - cidr: 192.168.50.0/24
    nodeMaskSize: 29
    gateway: 192.168.50.1
    exclude: [192.168.50.1-192.168.50.31]
  routes:
  - dst: 192.168.60.0/24
