# kubectl apply -k conf/deploy
#
# The manifests are in base because kustomize lets no overlay refer to a
# directory that contains it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
sortOptions:
  order: fifo
resources:
- base
