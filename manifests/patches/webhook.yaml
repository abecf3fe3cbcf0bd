# For kustomize or `kubectl patch deployment`: turns on the listener that manifests/optional/webhook.yaml calls.
apiVersion: apps/v1
kind: Deployment
metadata: {name: bursar, namespace: bursar-system}
spec:
  template:
    spec:
      containers:
        - name: bursar
          env:
            - {name: BURSAR_ADMISSION_ADDRESS, value: "0.0.0.0:8443"}
