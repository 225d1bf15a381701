{{- /*
What conf/deploy installs, with the workloads made from the values.

Helm sorts documents by kind, and would create a role before the admission
policy that confines it. So both go in Lists, since Helm reorders neither the
Lists nor their items.

The CRDs outlive the release, since deleting one deletes every pool or block.
So do the policies, which guard those and must outlast the roles.
*/}}
{{- if ne .Release.Namespace "kube-system" }}
  {{- fail (printf "the namespace is %q, but the chart's roles and admission policies name service accounts in kube-system; pass --namespace kube-system" .Release.Namespace) }}
{{- end }}

{{- $documents := include "ippool-ipam.kustomization" (dict "files" .Files "dir" "conf/deploy/base") }}
{{- if and .Values.cce.enabled .Values.cce.installCRDs }}
  {{- $documents = print (include "ippool-ipam.kustomization" (dict "files" .Files "dir" "conf/cce")) $documents }}
{{- end }}

{{- $keep := dict "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- $label := dict "labels" (dict "app.kubernetes.io/name" "ippool-ipam") }}
{{- $early := dict "annotations" (dict "argocd.argoproj.io/sync-wave" "-1" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false") }}
{{- $policies := list }}
{{- $access := list }}
{{- range regexSplit "(?m)^---$" $documents -1 }}
  {{- $object := fromYaml . }}
  {{- if $object.Error }}
    {{- fail $object.Error }}
  {{- else if not $object }}
  {{- else if eq $object.kind "CustomResourceDefinition" }}
    {{- $_ := merge $object.metadata (deepCopy $label) (deepCopy $early) $keep }}
---
{{ toYaml $object }}
  {{- else if hasPrefix "admissionregistration.k8s.io/" $object.apiVersion }}
    {{- $_ := merge $object.metadata $label $early }}
    {{- $policies = append $policies $object }}
  {{- else if ne $object.apiVersion "apps/v1" }}
    {{- $access = append $access $object }}
  {{- end }}
{{- end }}
---
apiVersion: v1
kind: List
metadata: {{ merge (dict "name" "policies") $keep | toJson }}
items: {{- toYaml $policies | nindent 0 }}
---
apiVersion: v1
kind: List
metadata: {name: roles-and-workloads}
items: {{- toYaml $access | nindent 0 }}
- {{- include "ippool-ipam.daemonSet" . | indent 2 }}
- {{- include "ippool-ipam.deployment" . | indent 2 }}
