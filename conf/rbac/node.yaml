# What the plugin needs beside its own Node, which a kubelet may read already.
# Apply it with kubectl apply -k, never without ../admission.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ippool-ipam-node
rules:
- apiGroups: [ippool-ipam.io]
  resources: [ippools]
  verbs: [list]
- apiGroups: [ippool-ipam.io]
  resources: [ipblocks]
  verbs: [list, create, delete]
- apiGroups: [cce.io]
  resources: [ippools, subnets]
  verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ippool-ipam-node
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ippool-ipam-node
# The admission policy confines these subjects. Add any other to it as well.
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: system:nodes
- kind: ServiceAccount
  namespace: kube-system
  name: ippool-ipam-agent
