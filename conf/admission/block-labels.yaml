# A claim finds the blocks that overlap it by their prefix labels, and reads all
# blocks that have none. Wrong labels would hide a block, so nobody may set them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ippool-ipam-block-labels
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [ippool-ipam.io]
      apiVersions: ["*"]
      resources: [ipblocks]
      operations: [CREATE, UPDATE]
  matchConditions:
  - name: sets-labels
    expression: >-
      request.operation == 'CREATE' ||
      object.metadata.?labels.orValue({}) != oldObject.metadata.?labels.orValue({})
  variables:
  - name: labels
    expression: object.metadata.?labels.orValue({})
  - name: given
    expression: >-
      variables.labels.filter(key, key == 'ippool-ipam.io/cidr' || key.startsWith('ippool-ipam.io/in-'))
      .map(key, key + '=' + variables.labels[key])
  - name: enclosing
    expression: >-
      (object.spec.cidr.contains(':') ? [48, 56, 64, 72, 80, 88, 96, 104, 112, 120] : [16, 24])
      .filter(bits, bits < cidr(object.spec.cidr).prefixLength())
      .map(bits, string(cidr(object.spec.cidr.split('/')[0] + '/' + string(bits)).masked()))
  - name: wanted
    expression: >-
      ['ippool-ipam.io/cidr=' + string(object.metadata.name)] + variables.enclosing.map(prefix,
      'ippool-ipam.io/in-' + prefix.split('/')[1] + (prefix.startsWith(':') ? '=0' : '=') +
      prefix.replace('.', '-').replace(':', '-').replace('/', '-'))
  validations:
  - expression: size(variables.given) == 0 || sets.equivalent(variables.given, variables.wanted)
    reason: Forbidden
    messageExpression: >-
      'the prefix labels do not match spec.cidr; set exactly ' + variables.wanted.join(' ')
  # A block that lost them in the middle of a claim would be in none of its lists.
  - expression: >-
      request.operation == 'CREATE' || size(variables.given) > 0 ||
      !oldObject.metadata.?labels[?'ippool-ipam.io/cidr'].hasValue()
    reason: Forbidden
    message: the prefix labels cannot be removed; keep ippool-ipam.io/cidr and every ippool-ipam.io/in-* label
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ippool-ipam-block-labels
spec:
  policyName: ippool-ipam-block-labels
  validationActions: [Deny]
