# Lets a cluster that CCE does not run accept CCE's Subnet manifests. Only the
# fields that ippool-ipam reads are checked. Do not apply it to a CCE cluster.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: subnets.cce.io
spec:
  group: cce.io
  scope: Namespaced
  names: {kind: Subnet, listKind: SubnetList, plural: subnets, singular: subnet}
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - {name: CIDR, type: string, jsonPath: .spec.cidr}
    - {name: Zone, type: string, jsonPath: .spec.availabilityZone}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        type: object
        required: [spec]
        properties:
          spec:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            required: [cidr]
            properties:
              cidr: {type: string}
              availabilityZone: {type: string}
              exclusive: {type: boolean}
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
