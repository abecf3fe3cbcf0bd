# What `bursar extender` (manifests/examples/extender.yaml) needs beyond reading. Keep the rules that you use.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: bursar-extender-writer}
rules:
  # --enable-bind
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  # vSphere: the host label, and warnings after a move.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: bursar-extender-writer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: bursar-extender-writer}
subjects: [{kind: ServiceAccount, name: bursar-extender, namespace: bursar-system}]
