apiVersion: apps/v1
kind: Deployment
metadata:
  name: bursar
  namespace: bursar-system
  labels: {app.kubernetes.io/name: bursar}
spec:
  replicas: 2  # one leads; the other keeps a warm view
  selector:
    matchLabels: {app.kubernetes.io/name: bursar}
  template:
    metadata:
      labels: {app.kubernetes.io/name: bursar}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      serviceAccountName: bursar
      schedulerName: default-scheduler  # bursar cannot place itself
      priorityClassName: system-cluster-critical
      enableServiceLinks: false  # a Service named bursar would add BURSAR_* variables
      nodeSelector: {kubernetes.io/os: linux}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: bursar}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: bursar
          image: kube-bursar:0.2.0
          command: [bursar, run]
          env:
            - {name: BURSAR_HTTP_ADDRESS, value: "0.0.0.0:8080"}
            - {name: BURSAR_CACHE_DIR, value: /tmp/bursar-cache}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 200m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 16Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: bursar, namespace: bursar-system}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: bursar}
