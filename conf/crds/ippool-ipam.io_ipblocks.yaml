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
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          IPBlock records that one node holds a part of a pool's subnet. It is named
          after its CIDR, so that the API server lets only one claim to it succeed.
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
            description: IPBlockSpec says which node holds which addresses.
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
              node:
                description: Node is the name of the Node that holds the block.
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
    served: true
    storage: true
    subresources: {}
