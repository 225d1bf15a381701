# Puts every node back on host-local. When it has rolled out, delete conf/deploy.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
sortOptions:
  order: fifo
resources:
- ../base
components:
- ../components/uninstall
