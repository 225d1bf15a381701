apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: DaemonSet, name: ippool-ipam}
  patch: |
    - op: replace
      path: /spec/template/spec/initContainers/0/args
      value: [uninstall]
    # The agent idles, and with no network to serve would never be ready.
    - op: remove
      path: /spec/template/spec/containers/0/readinessProbe
