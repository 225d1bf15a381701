apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: kube-system
  name: ippool-ipam-agent
---
# What the agent needs beside the role ippool-ipam-node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ippool-ipam-agent
rules:
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch]
# Pools with a namespaceSelector, a podSelector or retain need this rule. Without such
# pools you may leave it out, but address annotations are then ignored wherever the
# runtime does not pass them on, as under Multus or flannel.
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ippool-ipam-agent
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ippool-ipam-agent
subjects:
- kind: ServiceAccount
  namespace: kube-system
  name: ippool-ipam-agent
