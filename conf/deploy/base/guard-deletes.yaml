# A protected pool cannot be deleted, and deleting one that is in use warns.
# Deleting a CRD deletes its objects without admission, so the same two rules
# are repeated for the CRDs, with every pool as a parameter.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ippool-ipam-protected-pool
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [ippool-ipam.io]
      apiVersions: ["*"]
      resources: [ippools]
      operations: [DELETE]
  validations:
  # Any value but "false" protects, so that "True" or "yes" is not ignored.
  - expression: oldObject.metadata.?annotations[?'ippool-ipam.io/protected'].orValue('false').lowerAscii() == 'false'
    reason: Forbidden
    messageExpression: >-
      'the pool is protected; to delete it, first run: kubectl annotate ipp ' + oldObject.metadata.name + ' ippool-ipam.io/protected-'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ippool-ipam-protected-pool
spec:
  policyName: ippool-ipam-protected-pool
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ippool-ipam-pool-in-use
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - apiGroups: [ippool-ipam.io]
      apiVersions: ["*"]
      resources: [ippools]
      operations: [DELETE]
  validations:
  - expression: oldObject.?status.?pods.orValue(0) == 0 && oldObject.?status.?addressesUsed.orValue(0) == 0
    messageExpression: >-
      'pool ' + oldObject.metadata.name + ' is in use. Its pods keep their addresses; to list them, run: ippoolctl pools ' + oldObject.metadata.name
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ippool-ipam-pool-in-use
spec:
  policyName: ippool-ipam-pool-in-use
  validationActions: [Warn]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ippool-ipam-protected-crds
spec:
  # Without the CRD of pools the policy cannot run, and has nothing to protect.
  failurePolicy: Ignore
  paramKind: {apiVersion: ippool-ipam.io/v1alpha1, kind: IPPool}
  matchConstraints:
    resourceRules:
    - apiGroups: [apiextensions.k8s.io]
      apiVersions: [v1]
      resources: [customresourcedefinitions]
      operations: [DELETE]
  matchConditions:
  - name: of-this-project
    expression: oldObject.spec.group == 'ippool-ipam.io'
  validations:
  - expression: params.metadata.?annotations[?'ippool-ipam.io/protected'].orValue('false').lowerAscii() == 'false'
    reason: Forbidden
    messageExpression: >-
      'pool ' + params.metadata.name + ' is protected, and needs this CRD; to delete it, first run: kubectl annotate ipp ' +
      params.metadata.name + ' ippool-ipam.io/protected-'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ippool-ipam-protected-crds
spec:
  policyName: ippool-ipam-protected-crds
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ippool-ipam-crds-in-use
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: ippool-ipam.io/v1alpha1, kind: IPPool}
  matchConstraints:
    resourceRules:
    - apiGroups: [apiextensions.k8s.io]
      apiVersions: [v1]
      resources: [customresourcedefinitions]
      operations: [DELETE]
  matchConditions:
  - name: of-this-project
    expression: oldObject.spec.group == 'ippool-ipam.io'
  validations:
  - expression: params.?status.?pods.orValue(0) == 0 && params.?status.?addressesUsed.orValue(0) == 0
    message: pools are in use, and their pods need the objects of this CRD for their routes; retire the pools first
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ippool-ipam-crds-in-use
spec:
  policyName: ippool-ipam-crds-in-use
  paramRef: {selector: {}, parameterNotFoundAction: Allow}
  validationActions: [Warn]
