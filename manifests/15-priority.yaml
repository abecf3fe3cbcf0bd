# GKE admits a system-cluster-critical pod outside kube-system only where a quota names that class.
apiVersion: v1
kind: ResourceQuota
metadata: {name: bursar-critical-pods, namespace: bursar-system}
spec:
  hard: {pods: "100"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical]}
---
# Renewing the Lease must not queue behind bursar's own binds. kube-scheduler's gets the same level.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: bursar-leader-election}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 200
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: bursar, namespace: bursar-system}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [kube-system]
          verbs: [get, create, update]
