# Will 50 more replicas fit, and what do they add to the bill? This asks, and changes nothing:
#   bursar explain -f manifests/examples/what-if.yaml
apiVersion: apps/v1
kind: Deployment
metadata: {name: what-if}
spec:
  replicas: 50
  selector:
    matchLabels: {app: what-if}
  template:
    metadata:
      labels: {app: what-if}
    spec:
      schedulerName: bursar
      containers:
        - name: main
          image: busybox
          resources:
            requests: {cpu: 250m, memory: 256Mi}
