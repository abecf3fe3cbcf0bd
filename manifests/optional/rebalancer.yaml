# Lets the operator move pods. Only a policy that turns on rebalancing, and `bursar rebalance --apply`, need this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: bursar-rebalancer}
rules:
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # Releasing a pod from its ReplicaSet, so that its replacement starts before it is evicted.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: bursar-rebalancer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: bursar-rebalancer}
subjects: [{kind: ServiceAccount, name: bursar, namespace: bursar-system}]
