apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: Deployment, name: ippool-ipam-controller}
  patch: |
    - op: test
      path: /spec/template/spec/containers/0/args/1
      value: --status-only
    - op: replace
      path: /spec/template/spec/containers/0/args/1
      value: --status-only=false
# podCIDRs from pools need not lie in kubeadm's pod subnet, so podSubnet is left
# unset. A node is then installed only once it has its podCIDRs. This flag comes
# first, so that an overlay's own --set overrides it.
- target: {kind: DaemonSet, name: ippool-ipam}
  patch: |
    - op: add
      path: /spec/template/spec/initContainers/0/args/1
      value: --set=podSubnet=
