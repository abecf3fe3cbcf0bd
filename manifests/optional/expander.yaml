# Where cluster-autoscaler reaches bursar's expander. The Deployment also needs manifests/patches/expander.yaml.
apiVersion: v1
kind: Service
metadata: {name: bursar-expander, namespace: bursar-system}
spec:
  selector: {app.kubernetes.io/name: bursar}
  ports:
    - {name: grpc, port: 7000, targetPort: 7000}
