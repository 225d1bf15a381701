# The agent asks for the plugin's token. Left to RBAC alone, it could ask for
# one in another node's name, and a stolen token could renew itself for ever.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: ippool-ipam-own-token
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      resources: [serviceaccounts/token]
      resourceNames: [ippool-ipam-agent]
      operations: [CREATE]
  matchConditions:
  - name: from-the-agent
    expression: request.userInfo.username == 'system:serviceaccount:kube-system:ippool-ipam-agent'
  variables:
  - name: node
    expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
  validations:
  - expression: request.userInfo.?extra[?'authentication.kubernetes.io/pod-name'].hasValue()
    reason: Forbidden
    message: only the agent's pod may ask for a token
  - expression: >-
      object.spec.?boundObjectRef.?kind.orValue('') == 'Node' &&
      variables.node != '' && object.spec.boundObjectRef.name == variables.node
    reason: Forbidden
    message: the token must be bound to the Node that the pod runs on
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: ippool-ipam-own-token
spec:
  policyName: ippool-ipam-own-token
  validationActions: [Deny]
