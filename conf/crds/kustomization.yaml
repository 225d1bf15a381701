# The CRDs are generated from pkg/apis: edit the Go types and run make generate.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ippool-ipam.io_ipblocks.yaml
- ippool-ipam.io_ippools.yaml
