# Beside conf/rbac, install must be able to ask for the plugin's token, and to
# look for a network provider among the DaemonSets.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: kube-system
  name: ippool-ipam-install
rules:
- apiGroups: [""]
  resources: [serviceaccounts/token]
  resourceNames: [ippool-ipam-agent]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  namespace: kube-system
  name: ippool-ipam-install
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: ippool-ipam-install
subjects:
- kind: ServiceAccount
  namespace: kube-system
  name: ippool-ipam-agent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: ippool-ipam-install
rules:
# It may be left out if install has --switch-only or --no-provider.
- apiGroups: [apps]
  resources: [daemonsets]
  verbs: [list]
# Uninstall keeps the plugin while any of Multus's networks uses it.
- apiGroups: [k8s.cni.cncf.io]
  resources: [network-attachment-definitions]
  verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: ippool-ipam-install
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: ippool-ipam-install
subjects:
- kind: ServiceAccount
  namespace: kube-system
  name: ippool-ipam-agent
