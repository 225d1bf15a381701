---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: ippools.ippool-ipam.io
spec:
  group: ippool-ipam.io
  names:
    kind: IPPool
    listKind: IPPoolList
    plural: ippools
    shortNames:
    - ipp
    singular: ippool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .spec.subnets[0].cidr
      name: First Subnet
      type: string
    - jsonPath: .status.matchingNodes
      name: Nodes
      type: integer
    - jsonPath: .status.addressesUsed
      name: Used
      type: integer
    - jsonPath: .status.addressesTotal
      name: Total
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Available')].reason
      name: Status
      type: string
    - jsonPath: .status.blocksUsed
      name: Blocks Used
      priority: 1
      type: integer
    - jsonPath: .status.blocksTotal
      name: Blocks Total
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Valid')].status
      name: Valid
      priority: 1
      type: string
    - jsonPath: .spec.nodeSelector
      name: Selector
      priority: 1
      type: string
    - jsonPath: .spec.namespaceSelector
      name: Namespace Selector
      priority: 1
      type: string
    - jsonPath: .spec.podSelector
      name: Pod Selector
      priority: 1
      type: string
    - jsonPath: .spec.retain
      name: Retain
      priority: 1
      type: string
    - jsonPath: .spec.whenFull
      name: When Full
      priority: 1
      type: string
    - jsonPath: .spec.disabled
      name: Disabled
      priority: 1
      type: boolean
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          IPPool says which pods get which addresses. It matches a pod if all the
          conditions in its spec do. Of the pools that match a pod, those with the highest
          priority win.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: IPPoolSpec says whom a pool serves, and with which addresses.
            properties:
              disabled:
                description: |-
                  Disabled makes the pool behave as if it were full. Running pods keep
                  their addresses.
                type: boolean
              masquerade:
                description: |-
                  Masquerade says whether traffic from the pool's subnets takes the node's
                  address when it leaves the cluster. If unset, the network's own setting
                  holds. The agent carries this out.
                type: boolean
              namespaceSelector:
                description: |-
                  NamespaceSelector, if set, confines the pool to the pods of the namespaces
                  whose labels it matches, and keeps its addresses from all other pods.
                maxLength: 4096
                type: string
                x-kubernetes-validations:
                - message: must be a label selector, such as tier=pci,team in (a,b),!sandbox
                  rule: self.trim() == '' || (self + ',').matches(r'^(\s*(!\s*[-\w./]+|[-\w./]+(\s*(==?|!=|<|>)\s*[-\w.]*|\s+(in|notin)\s*\([-\w.,\s]*\))?)\s*,)+$')
              namespaces:
                description: |-
                  Namespaces, if set, confines the pool to the pods of these namespaces,
                  and keeps its addresses from all other pods.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 256
                type: array
                x-kubernetes-list-type: set
              networks:
                description: |-
                  Networks, if set, confines the pool to the CNI networks of these names.
                  A network that any pool names uses only the pools that name it.
                items:
                  maxLength: 253
                  pattern: ^[a-zA-Z0-9][-a-zA-Z0-9_.]*$
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-list-type: set
              nodeSelector:
                description: |-
                  NodeSelector is a label selector, as for kubectl get nodes -l. An empty
                  one matches every node.
                maxLength: 4096
                type: string
                x-kubernetes-validations:
                - message: must be a label selector, such as app=video,tier in (a,b),!spot
                  rule: self.trim() == '' || (self + ',').matches(r'^(\s*(!\s*[-\w./]+|[-\w./]+(\s*(==?|!=|<|>)\s*[-\w.]*|\s+(in|notin)\s*\([-\w.,\s]*\))?)\s*,)+$')
              podSelector:
                description: |-
                  PodSelector, if set, confines the pool to the pods whose labels it matches,
                  and keeps its addresses from all other pods. Whoever may create a pod may
                  label it, so pair this with namespaces or namespaceSelector for a firewall.
                maxLength: 4096
                type: string
                x-kubernetes-validations:
                - message: must be a label selector, such as app=db,role in (a,b),!canary
                  rule: self.trim() == '' || (self + ',').matches(r'^(\s*(!\s*[-\w./]+|[-\w./]+(\s*(==?|!=|<|>)\s*[-\w.]*|\s+(in|notin)\s*\([-\w.,\s]*\))?)\s*,)+$')
              priority:
                default: 0
                description: |-
                  Priority ranks the pools that match a pod: the highest wins, and tied
                  pools are joined. The node's own podCIDRs have priority 0.
                format: int32
                type: integer
              retain:
                description: |-
                  Retain, if set, makes the pool give single addresses that belong to no node.
                  It is how long a StatefulSet pod's address is kept for it after the pod ends:
                  a period such as 168h or 0s, or "forever". Its value may change, but it
                  cannot be added to a pool or taken off it.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be hours, minutes or seconds, such as 168h for a week
                    or 0s, or forever
                  rule: self.matches(r'^(forever|([0-9]{1,6}(\.[0-9]+)?(h|m|s))+)$')
              routes:
                description: Routes are added inside each pod, beside those of the
                  network.
                items:
                  description: Route is a route inside the pod.
                  properties:
                    dst:
                      description: Dst is the destination, such as 10.60.0.0/16.
                      maxLength: 49
                      type: string
                      x-kubernetes-validations:
                      - message: must be a CIDR, such as 10.60.0.0/16
                        rule: isCIDR(self)
                    gw:
                      description: GW is the next hop. Without it the route uses the
                        pod's gateway.
                      maxLength: 45
                      type: string
                      x-kubernetes-validations:
                      - message: must be an IP address
                        rule: isIP(self)
                  required:
                  - dst
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .gw
                    message: must be of the same IP family as dst
                    rule: '!has(self.gw) || self.gw.contains('':'') == self.dst.contains('':'')'
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
              subnets:
                description: Subnets hold the pool's addresses, and are used in this
                  order.
                items:
                  description: Subnet is one range of a pool's addresses.
                  properties:
                    cidr:
                      description: CIDR is the subnet, such as 10.50.0.0/16. Host
                        bits are ignored.
                      maxLength: 49
                      type: string
                      x-kubernetes-validations:
                      - message: must be a CIDR, such as 10.50.0.0/16 or fd00:50::/56
                        rule: isCIDR(self)
                    exclude:
                      description: |-
                        Exclude lists what is never handed out: addresses, CIDRs, and ranges
                        such as 10.50.1.10-10.50.1.20. It also binds the pools that tie with this
                        one, and those that a pod goes on to when this one is full.
                      items:
                        maxLength: 91
                        type: string
                        x-kubernetes-validations:
                        - message: must be an address, a CIDR, or a range such as
                            10.50.1.10-10.50.1.20
                          rule: isIP(self) || isCIDR(self) || (self.contains('-')
                            && self.split('-', 2).all(end, isIP(end)))
                      maxItems: 256
                      type: array
                      x-kubernetes-list-type: atomic
                    gateway:
                      description: |-
                        Gateway, if set, makes the subnet one flat segment: pods get the
                        subnet's prefix length and this gateway. It needs nodeMaskSize or retain.
                      maxLength: 45
                      type: string
                      x-kubernetes-validations:
                      - message: must be an IP address
                        rule: isIP(self)
                    nodeMaskSize:
                      description: |-
                        NodeMaskSize, if set, cuts the subnet into blocks of this prefix length,
                        each held by one node. Without it, or the pool's retain, a node uses only
                        the part of the subnet that lies inside its own podCIDR.
                      format: int32
                      maximum: 128
                      minimum: 1
                      type: integer
                    zone:
                      description: |-
                        Zone, if set, confines the subnet to nodes whose
                        topology.kubernetes.io/zone label has this value.
                      maxLength: 63
                      type: string
                  required:
                  - cidr
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .nodeMaskSize
                    message: a block cannot be larger than cidr; raise nodeMaskSize
                      to its prefix length or more
                    rule: '!has(self.nodeMaskSize) || !isCIDR(self.cidr) || self.nodeMaskSize
                      >= cidr(self.cidr).prefixLength()'
                  - fieldPath: .nodeMaskSize
                    message: must be at most 16 more than the prefix length of cidr;
                      lower it or use a smaller cidr
                    rule: '!has(self.nodeMaskSize) || !isCIDR(self.cidr) || self.nodeMaskSize
                      <= cidr(self.cidr).prefixLength() + 16'
                  - fieldPath: .nodeMaskSize
                    message: must be at most 30 for IPv4 and 126 for IPv6, or 32 and
                      128 with a gateway
                    rule: '!has(self.nodeMaskSize) || self.nodeMaskSize <= (self.cidr.contains('':'')
                      ? 128 : 32) - (has(self.gateway) ? 0 : 2)'
                  - fieldPath: .cidr
                    message: a subnet with nodeMaskSize needs at least 14 addresses;
                      use a /28 or larger, or for IPv6 a /124
                    rule: '!has(self.nodeMaskSize) || !isCIDR(self.cidr) || cidr(self.cidr).prefixLength()
                      <= (self.cidr.contains('':'') ? 124 : 28)'
                  - fieldPath: .gateway
                    message: must be a host address inside cidr
                    rule: '!has(self.gateway) || !isIP(self.gateway) || !isCIDR(self.cidr)
                      || (cidr(self.cidr).containsIP(self.gateway) && self.gateway
                      != string(cidr(self.cidr).masked().ip()))'
                  - fieldPath: .exclude
                    message: must be of the same IP family as cidr
                    rule: '!has(self.exclude) || self.exclude.all(e, e.contains('':'')
                      == self.cidr.contains('':''))'
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              whenFull:
                default: Fail
                description: |-
                  WhenFull says what becomes of a pod for which the pool has no address. With
                  Fail the pod waits. With NextPriority it goes on to the pools below, if every
                  pool that ties with this one says so too.
                enum:
                - Fail
                - NextPriority
                type: string
            required:
            - subnets
            type: object
            x-kubernetes-validations:
            - fieldPath: .retain
              message: cannot be added to a pool or taken off it; create another pool
              rule: has(self.retain) == has(oldSelf.retain)
            - fieldPath: .subnets
              message: a pool with retain gives single addresses, not blocks; remove
                nodeMaskSize
              rule: '!has(self.retain) || self.subnets.all(s, !has(s.nodeMaskSize))'
            - fieldPath: .subnets
              message: a subnet needs room for a gateway and a pod; use a /30 or larger,
                or for IPv6 a /126
              rule: '!has(self.retain) || self.subnets.all(s, !isCIDR(s.cidr) || cidr(s.cidr).prefixLength()
                <= (s.cidr.contains('':'') ? 126 : 30))'
            - fieldPath: .subnets
              message: a gateway needs nodeMaskSize or retain; without them pods use
                the gateway of the node's podCIDR
              rule: has(self.retain) || self.subnets.all(s, !has(s.gateway) || has(s.nodeMaskSize))
          status:
            description: |-
              IPPoolStatus is kept by the controller, if one runs. Allocation reads only
              nodeAddresses, and whether it is current.
            properties:
              addressesTotal:
                description: |-
                  AddressesTotal is addressesUsed plus the free addresses, including those of
                  the blocks that no node has claimed yet.
                format: int64
                type: integer
              addressesUsed:
                description: |-
                  AddressesUsed counts the addresses that pods have, or that are retained for
                  them. A pod needs one of each IP family, so this and addressesTotal are those
                  of the family that has the fewest left.
                format: int64
                type: integer
              blocksTotal:
                description: |-
                  BlocksTotal counts the blocks that the pool's subnets are cut into, less
                  those that exclusions or nodeAddresses leave unusable.
                format: int64
                type: integer
              blocksUsed:
                description: |-
                  BlocksUsed counts the pool's blocks that any IPBlock or podCIDR overlaps,
                  even another pool's, so the pool is full when it equals blocksTotal.
                format: int64
                type: integer
              conditions:
                description: |-
                  Conditions say what is wrong with the pool, if anything. Available, Valid and
                  PodSubnetKnown should be True. OverlapsNodes and OverlapsPool are True if a
                  subnet overlaps a machine's address or the subnet of a pool for other nodes.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              families:
                description: Families counts the used and total addresses in each
                  IP family of the pool.
                items:
                  description: FamilyUsage counts a pool's addresses of one IP family.
                  properties:
                    family:
                      description: Family is IPv4 or IPv6.
                      type: string
                    total:
                      description: |-
                        Total counts the used and the free addresses, up to 2^53. An IPv6 block counts
                        as 65,536 at most, as the rest of it is given only on request.
                      format: int64
                      type: integer
                    used:
                      description: Used counts the addresses that pods have, or that
                        are retained for them.
                      format: int64
                      type: integer
                  required:
                  - family
                  - total
                  - used
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              matchingNodes:
                description: MatchingNodes counts the nodes that nodeSelector matches.
                format: int32
                type: integer
              nodeAddresses:
                description: |-
                  NodeAddresses are the addresses of Nodes and of the API server that lie in
                  the pool's subnets. No pod gets one, and no routed block covers one.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              nodeAddressesTime:
                description: |-
                  NodeAddressesTime is when the controller last confirmed nodeAddresses. It
                  does so every 5 minutes if there are any, and the pool has a nodeMaskSize or
                  retain. Once it is 15 minutes old, nodes list the Nodes for themselves.
                format: date-time
                type: string
              observedGeneration:
                description: ObservedGeneration is the generation that this status
                  describes.
                format: int64
                type: integer
              pods:
                description: Pods counts the pods that have an address of the pool.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name default is reserved for each node's podCIDRs; choose another
          rule: self.metadata.name != 'default'
    served: true
    storage: true
    subresources:
      status: {}
