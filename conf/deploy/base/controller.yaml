# The controller keeps the status of pools and posts their Events. Pods start without it.
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: kube-system
  name: ippool-ipam-controller
  labels:
    app.kubernetes.io/name: ippool-ipam
    app.kubernetes.io/component: controller
spec:
  # More replicas are safe. Each needs a node of its own, because of the host port.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: ippool-ipam
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: ippool-ipam
        app.kubernetes.io/component: controller
    spec:
      serviceAccountName: ippool-ipam-controller
      priorityClassName: system-cluster-critical
      # It must run where there is no pod network yet, or no address left.
      hostNetwork: true
      nodeSelector:
        kubernetes.io/os: linux
      # If it tolerated every taint, it would come back to a node that is being drained.
      tolerations:
      - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoSchedule}
      - {key: node.kubernetes.io/network-unavailable, operator: Exists, effect: NoSchedule}
      - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists, effect: NoSchedule}
      - {key: CriticalAddonsOnly, operator: Exists}
      - {key: ippool-ipam.io/exhausted, operator: Exists, effect: NoSchedule}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: controller
        image: ippool-ipam:latest
        imagePullPolicy: IfNotPresent
        args:
        - controller
        - --status-only
        env:
        # This makes Go collect garbage before the memory limit is reached.
        - {name: GOMEMLIMIT, value: 180MiB}
        ports:
        - {name: health, containerPort: 9766}
        livenessProbe:
          httpGet: {host: 127.0.0.1, path: /healthz, port: health}
          periodSeconds: 30
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {host: 127.0.0.1, path: /readyz, port: health}
          periodSeconds: 5
          timeoutSeconds: 5
        terminationMessagePolicy: FallbackToLogsOnError
        resources:
          requests:
            cpu: 10m
            memory: 64Mi
          # Enough for 5,000 Nodes and 150,000 Pods.
          limits:
            memory: 256Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
