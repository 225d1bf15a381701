# For a cluster with --allocate-node-cidrs=false: podCIDRs come from pools.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
sortOptions:
  order: fifo
resources:
- ../base
components:
- ../components/controller
