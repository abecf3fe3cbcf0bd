# Three replicas, no two of them on one physical host.
apiVersion: apps/v1
kind: Deployment
metadata: {name: one-a-host}
spec:
  replicas: 3
  selector:
    matchLabels: {app: one-a-host}
  template:
    metadata:
      labels: {app: one-a-host}
    spec:
      schedulerName: bursar
      affinity:
        nodeAffinity:  # anti-affinity alone would let replicas onto a node that has no label yet
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: alpha.cna.vmware.com/host, operator: Exists}]
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: alpha.cna.vmware.com/host
              labelSelector:
                matchLabels: {app: one-a-host}
      containers:
        - name: app
          image: app
          resources:
            requests: {cpu: 100m, memory: 64Mi}
