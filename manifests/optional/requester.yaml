# All that `bursar rebalance --apply` needs; with --prices, bursar-reader too. Whoever has it can have the leader evict
# pods in every namespace and launch nodes, within the policies' rules. With bursar-reader, it allows `bursar resize
# --apply`, which sets the requests of the pods that a policy's `resize` selects. Bind it with care:
#   kubectl create clusterrolebinding NAME --clusterrole=bursar-requester --user=USER
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: bursar-requester}
rules:
  - apiGroups: [bursar.dev]
    resources: [rebalancerequests]
    verbs: [create, list, patch, delete]
  # Whether there is a leader.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [bursar]
    verbs: [get]
