# The controller may run on any node, and RBAC cannot keep it from deleting the
# extra blocks of the others, whose addresses would then be given twice.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ippool-ipam-controller-blocks
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [ippool-ipam.io]
      apiVersions: ["*"]
      resources: [ipblocks]
      operations: [CREATE, UPDATE, DELETE]
  matchConditions:
  - name: from-the-controller
    expression: request.userInfo.username == 'system:serviceaccount:kube-system:ippool-ipam-controller'
  variables:
  - name: block
    expression: "request.operation == 'CREATE' ? object : oldObject"
  - name: podCIDR
    expression: variables.block.metadata.?labels[?'ippool-ipam.io/pod-cidr'].orValue('') == 'true'
  validations:
  - expression: request.operation != 'CREATE' || variables.podCIDR
    reason: Forbidden
    message: the controller may create only the blocks of podCIDRs
  - expression: request.operation != 'DELETE' || variables.podCIDR || variables.block.spec.node == '(retained)'
    reason: Forbidden
    message: the controller may delete only the blocks of podCIDRs and retained addresses
  # Changing any of these could get the block deleted, or keep it for ever.
  - expression: >-
      request.operation != 'UPDATE' ||
      ['ippool-ipam.io/node', 'ippool-ipam.io/pod-cidr'].all(key, object.metadata.?labels[?key] == oldObject.metadata.?labels[?key]) &&
      object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
      object.metadata.?finalizers == oldObject.metadata.?finalizers
    reason: Forbidden
    message: the controller may not change whom a block belongs to
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ippool-ipam-controller-blocks
spec:
  policyName: ippool-ipam-controller-blocks
  validationActions: [Deny]
