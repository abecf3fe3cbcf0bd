# Lets the operator evict pods. Only a policy that turns on rebalancing needs this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: bursar-rebalancer}
rules:
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: bursar-rebalancer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: bursar-rebalancer}
subjects: [{kind: ServiceAccount, name: bursar, namespace: bursar-system}]
