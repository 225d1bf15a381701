# For nodes on one segment: the agent keeps the routes between them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
sortOptions:
  order: fifo
resources:
- ../base
components:
- ../components/routes
