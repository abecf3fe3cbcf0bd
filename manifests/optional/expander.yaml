# Where cluster-autoscaler reaches bursar's expander. The Deployment also needs manifests/patches/expander.yaml.
apiVersion: v1
kind: Service
metadata: {name: bursar-expander, namespace: bursar-system}
spec:
  selector: {app.kubernetes.io/name: bursar}
  ports:
    - {name: grpc, port: 7000, targetPort: 7000}
---
# cluster-autoscaler sends no client certificate, so only this keeps other pods from calling the expander.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: bursar-expander, namespace: bursar-system}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: bursar}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: 7000}
      from:
        # As its example manifests label it.
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: {app: cluster-autoscaler}
        # As its Helm chart does, with the cloud's name in front.
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchExpressions:
              - key: app.kubernetes.io/name
                operator: In
                values:
                  - cluster-autoscaler
                  - aws-cluster-autoscaler
                  - azure-cluster-autoscaler
                  - gce-cluster-autoscaler
                  - clusterapi-cluster-autoscaler
    # A policy closes what it does not open, so this keeps the other listeners as they were. Metrics and the webhook
    # are named too, for network plugins that know no ranges.
    - ports:
        - {port: 8080}
        - {port: 8443}
        - {port: 1, endPort: 6999}
        - {port: 7001, endPort: 65535}
