# Lets the operator ask an autoscaler for nodes. Only rebalance.replace and --replace need this, beside rebalancer.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: bursar-replacer}
rules:
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: bursar-replacer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: bursar-replacer}
subjects: [{kind: ServiceAccount, name: bursar, namespace: bursar-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: bursar-replacer, namespace: bursar-system}
rules:
  # Placeholders for cluster-autoscaler.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: bursar-replacer, namespace: bursar-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bursar-replacer}
subjects: [{kind: ServiceAccount, name: bursar, namespace: bursar-system}]
