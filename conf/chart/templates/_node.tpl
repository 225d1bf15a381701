{{/*
The DaemonSet of conf/deploy/base/daemonset.yaml, which gives the reasons for
its settings. test/release holds the two equal.
*/}}
{{- define "ippool-ipam.daemonSet" }}
{{- $host := include "ippool-ipam.host" . | fromYaml }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  namespace: kube-system
  name: ippool-ipam
  labels: {{- include "ippool-ipam.labels" "agent" | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "ippool-ipam.labels" "agent" | nindent 6 }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: {{ toJson .Values.agent.maxUnavailable }}
  template:
    metadata:
      labels: {{- include "ippool-ipam.labels" "agent" | nindent 8 }}
    spec:
      {{- include "ippool-ipam.nodePod" (merge (dict "command" (list "install")) .) | indent 6 }}
      containers:
      - name: agent
        {{- include "ippool-ipam.image" . | nindent 8 }}
        args:
        - agent
        - --listen=[$(HOST_IP)]:{{ .Values.agent.port }}
        {{- if .Values.agent.routes }}
        - --routes
        {{- end }}
        {{- if ne $host.conf $host.standard.conf }}
        - {{ print "--conf-dir=" $host.conf | quote }}
        {{- end }}
        {{- include "ippool-ipam.args" .Values.agent.extraArgs | indent 8 }}
        env:
        - name: HOST_IP
          valueFrom:
            fieldRef:
              fieldPath: status.hostIP
        {{- if ne $host.conf $host.standard.conf }}
        - {name: IPPOOLCTL_CONF, value: {{ quote $host.conf }}}
        {{- end }}
        {{- include "ippool-ipam.apiServerEnv" . | indent 8 }}
        ports:
        - {name: metrics, containerPort: {{ .Values.agent.port }}}
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          periodSeconds: 30
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 5
          timeoutSeconds: 5
        terminationMessagePolicy: FallbackToLogsOnError
        resources: {{ toJson .Values.agent.resources }}
        {{- include "ippool-ipam.securityContext" (list "NET_ADMIN") | nindent 8 }}
        volumeMounts:
        - {name: flannel, mountPath: /run/flannel, readOnly: true}
        - {name: conf, mountPath: {{ quote $host.conf }}}
        - {name: data, mountPath: {{ quote $host.data }}}
        - {name: run, mountPath: /run/ippool-ipam}
        {{- include "ippool-ipam.extraMounts" . | indent 8 }}
{{- end }}

{{/*
All but the containers of a pod that installs or uninstalls its node. Beside the
chart's context it takes the command, as a list.
*/}}
{{- define "ippool-ipam.nodePod" }}
{{- $host := include "ippool-ipam.host" . | fromYaml }}
serviceAccountName: ippool-ipam-agent
priorityClassName: system-node-critical
hostNetwork: true
nodeSelector: {{ toJson .Values.agent.nodeSelector }}
tolerations: {{ toJson .Values.agent.tolerations }}
{{- include "ippool-ipam.pullSecrets" . }}
securityContext:
  runAsUser: 0
  seLinuxOptions:
    type: spc_t
  seccompProfile:
    type: RuntimeDefault
initContainers:
- name: install
  {{- include "ippool-ipam.image" . | nindent 2 }}
  args:
  {{- include "ippool-ipam.args" .command | indent 2 }}
  - --node-name=$(NODE_NAME)
  - --wait=5m
  {{- include "ippool-ipam.installFlags" . | indent 2 }}
  env:
  - name: NODE_NAME
    valueFrom:
      fieldRef:
        fieldPath: spec.nodeName
  {{- include "ippool-ipam.apiServerEnv" . | indent 2 }}
  terminationMessagePolicy: FallbackToLogsOnError
  resources: {{ toJson .Values.install.resources }}
  {{- include "ippool-ipam.securityContext" (list "DAC_OVERRIDE") | nindent 2 }}
  volumeMounts:
  - {name: bin, mountPath: {{ quote $host.bin }}}
  - {name: conf, mountPath: {{ quote $host.conf }}}
  - {name: data, mountPath: {{ quote $host.data }}, readOnly: {{ has "install" .command }}}
  - {name: flannel, mountPath: /run/flannel, readOnly: true}
  {{- include "ippool-ipam.extraMounts" . | indent 2 }}
volumes:
- name: bin
  hostPath: {path: {{ quote $host.bin }}, type: DirectoryOrCreate}
- name: flannel
  hostPath: {path: /run/flannel, type: DirectoryOrCreate}
- name: conf
  hostPath: {path: {{ quote $host.conf }}, type: DirectoryOrCreate}
- name: data
  hostPath: {path: {{ quote $host.data }}, type: DirectoryOrCreate}
- name: run
  hostPath: {path: /run/ippool-ipam, type: DirectoryOrCreate}
{{- range $i, $extra := concat $host.extraHostPaths .Values.extraHostPaths }}
- name: extra-{{ $i }}
  hostPath: {path: {{ quote $extra.path }}, type: DirectoryOrCreate}
{{- end }}
{{- end }}

{{- define "ippool-ipam.extraMounts" }}
{{- range $i, $extra := concat (include "ippool-ipam.host" . | fromYaml).extraHostPaths .Values.extraHostPaths }}
- {name: extra-{{ $i }}, mountPath: {{ quote $extra.path }}, readOnly: {{ $extra.readOnly | default false }}}
{{- end }}
{{- end }}

{{- define "ippool-ipam.installFlags" }}
{{- $host := include "ippool-ipam.host" . | fromYaml }}
{{- $install := .Values.install }}
{{- $flags := list }}
{{- range $dir := list "bin" "conf" }}
  {{- if ne (get $host $dir) (get $host.standard $dir) }}
    {{- $flags = append $flags (printf "--%s-dir=%s" $dir (get $host $dir)) }}
  {{- end }}
{{- end }}
{{- if and $install.noProvider $install.switchOnly }}
  {{- fail "install.switchOnly and install.noProvider contradict each other; set only one" }}
{{- else if $install.noProvider }}
  {{- $flags = append $flags "--no-provider" }}
{{- else if or $install.switchOnly $host.switchOnly }}
  {{- $flags = append $flags "--switch-only" }}
{{- end }}
{{- if $install.masquerade }}
  {{- $flags = append $flags "--masquerade" }}
{{- end }}
{{- with $install.cniVersion }}
  {{- $flags = append $flags (print "--cni-version=" .) }}
{{- end }}
{{- range $install.allowPlugins }}
  {{- $flags = append $flags (print "--allow-plugin=" .) }}
{{- end }}

{{- $ipam := deepCopy .Values.ipam }}
{{- /* podCIDRs from pools need not lie in kubeadm's pod subnet. */}}
{{- if and .Values.controller.assignPodCIDRs (not (hasKey $ipam "podSubnet")) }}
  {{- $_ := set $ipam "podSubnet" "" }}
{{- end }}
{{- if ne $host.data $host.standard.data }}
  {{- $_ := set $ipam "dataDir" $host.data }}
{{- end }}
{{- if .Values.cce.enabled }}
  {{- $_ := set $ipam "cceNamespace" .Values.cce.namespace }}
  {{- $_ := set $ipam "cceNodeMaskSize" .Values.cce.nodeMaskSize }}
{{- end }}
{{- range $key, $value := $ipam }}
  {{- $flags = append $flags (printf "--set=%s=%s" $key (kindIs "string" $value | ternary $value (toJson $value))) }}
{{- end }}
{{- include "ippool-ipam.args" (concat $flags $install.extraArgs) }}
{{- end }}
