---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: ipblocks.ippool-ipam.io
spec:
  group: ippool-ipam.io
  names:
    kind: IPBlock
    listKind: IPBlockList
    plural: ipblocks
    shortNames:
    - ipb
    singular: ipblock
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cidr
      name: CIDR
      type: string
    - jsonPath: .spec.node
      name: Node
      type: string
    - jsonPath: .spec.pool
      name: Pool
      type: string
    - jsonPath: .spec.holder.pod
      name: Holder
      type: string
    - jsonPath: .status.attachment.node
      name: Attached To
      type: string
    - jsonPath: .status.expires
      name: Expires
      type: string
    - jsonPath: .spec.holder.network
      name: Network
      priority: 1
      type: string
    - jsonPath: .spec.holder.interface
      name: Interface
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          IPBlock records that one node holds a part of a pool's subnet, or that one pod
          holds an address of a pool with retain. It is named after its CIDR, so that
          the API server lets only one claim to it succeed.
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
            description: IPBlockSpec says who holds which addresses.
            properties:
              cidr:
                description: CIDR is the block, in canonical form and without host
                  bits.
                maxLength: 43
                type: string
                x-kubernetes-validations:
                - message: must be a CIDR in canonical form without host bits, such
                    as 192.168.32.0/26
                  rule: isCIDR(self) && self == string(cidr(self).masked())
              holder:
                description: Holder is set if the block is an address of a pool with
                  retain.
                properties:
                  interface:
                    description: Interface is the name of the interface inside the
                      pod.
                    maxLength: 15
                    type: string
                  network:
                    description: Network is the name of the CNI network.
                    maxLength: 255
                    type: string
                  pod:
                    description: Pod is NAMESPACE/NAME, or the container's ID if the
                      runtime named no pod.
                    maxLength: 1024
                    minLength: 1
                    type: string
                required:
                - interface
                - network
                - pod
                type: object
              node:
                description: |-
                  Node is the name of the Node that holds the block. It is "(retained)" for an
                  address of a pool with retain, whose node is in status.attachment.
                maxLength: 253
                minLength: 1
                type: string
              pool:
                description: Pool is the name of the pool that the block was cut from.
                maxLength: 253
                minLength: 1
                type: string
            required:
            - cidr
            - node
            - pool
            type: object
            x-kubernetes-validations:
            - message: a block cannot be changed, only deleted
              rule: self == oldSelf
            - message: a block has a holder if, and only if, its node is (retained)
              rule: has(self.holder) == (self.node == '(retained)')
            - message: a block with a holder must be a single address
              rule: '!has(self.holder) || self.cidr.endsWith(self.cidr.contains('':'')
                ? ''/128'' : ''/32'')'
          status:
            description: |-
              IPBlockStatus says where a retained address is in use, or when it was released.
              A node's block has no status. It is not a subresource, so that an address can be
              created and attached in one write.
            properties:
              attachment:
                description: |-
                  Attachment names the one pod sandbox that may use the address. It is unset
                  after a release.
                properties:
                  bootID:
                    description: BootID tells the machine from a copy of its disk,
                      and from its next boot.
                    maxLength: 64
                    type: string
                  containerID:
                    description: ContainerID is the sandbox's ID.
                    maxLength: 1024
                    type: string
                  dataDir:
                    description: DataDir is the ipam.dataDir that has the sandbox's
                      lease.
                    maxLength: 4096
                    type: string
                  node:
                    description: Node is the name of the Node on which the sandbox
                      runs.
                    maxLength: 253
                    minLength: 1
                    type: string
                  nodeUID:
                    description: NodeUID tells that Node from a later one of the same
                      name.
                    maxLength: 64
                    type: string
                  token:
                    description: |-
                      Token is new for each ADD. It changes the block's resourceVersion, so that
                      a release that was sent before that ADD cannot succeed after it.
                    maxLength: 64
                    type: string
                required:
                - node
                type: object
              expires:
                description: Expires is released plus keptFor, or "never". It is only
                  for display.
                maxLength: 32
                type: string
              keptFor:
                description: |-
                  KeptFor is how long the address is kept for its holder after a release. Only a
                  StatefulSet's pod has it. It is a copy of the pool's retain, and the pool's
                  current value is the one that counts.
                maxLength: 32
                type: string
              released:
                description: Released is when the address was detached.
                format: date-time
                type: string
              verified:
                description: |-
                  Verified says that the address was found to overlap no other block. Until
                  it is set, each node that attaches the address checks that for itself.
                type: boolean
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name must be spec.cidr with a dash for each dot, colon and
            slash, such as 192-168-32-0-26
          rule: 'self.metadata.name == (self.spec.cidr.startsWith('':'') ? ''0'' +
            self.spec.cidr : self.spec.cidr).replace(''.'', ''-'').replace('':'',
            ''-'').replace(''/'', ''-'')'
    selectableFields:
    - jsonPath: .spec.node
    - jsonPath: .spec.pool
    - jsonPath: .status.attachment.node
    served: true
    storage: true
    subresources: {}
