# Lets a cluster that CCE does not run accept CCE's IPPool manifests. Do not
# apply it to a CCE cluster, which has its own.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ippools.cce.io
spec:
  group: cce.io
  scope: Namespaced
  names: {kind: IPPool, listKind: IPPoolList, plural: ippools, singular: ippool}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - {name: Priority, type: integer, jsonPath: .spec.priority}
    - {name: Selector, type: string, jsonPath: .spec.nodeSelector}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            # Every field is listed, so that kubectl refuses a misspelt one.
            type: object
            properties:
              nodeSelector: {type: string}
              priority: {type: integer, format: int32}
              creationSource: {type: string}
              podSubnets: &strings {type: array, items: {type: string}}
              eni:
                type: object
                properties:
                  subnets: *strings
                  vpcID: {type: string}
                  availabilityZone: {type: string}
                  securityGroups: *strings
                  enterpriseSecurityGroups: *strings
              ipv4Ranges: &ranges
                type: array
                items:
                  type: object
                  required: [cidr]
                  properties:
                    version: {type: integer}
                    cidr: {type: string}
                    rangeStart: {type: string}
                    rangeEnd: {type: string}
                    excludes: *strings
                    gateway: {type: string}
                    vlanID: {type: integer}
                    routes:
                      type: array
                      items:
                        type: object
                        properties:
                          dst: {type: string}
                          gw: {type: string}
              ipv6Ranges: *ranges
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
