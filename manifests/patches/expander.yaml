# For kustomize or `kubectl patch deployment`: turns on the listener that manifests/optional/expander.yaml points to.
apiVersion: apps/v1
kind: Deployment
metadata: {name: bursar, namespace: bursar-system}
spec:
  template:
    spec:
      containers:
        - name: bursar
          env:
            - {name: BURSAR_EXPANDER_ADDRESS, value: "0.0.0.0:7000"}
