# Lets the operator resize pods. Only a policy that has `resize` needs this. To move pods when one must grow on a full
# node, it also needs rebalancer.yaml, and to launch a node for them, replacer.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: bursar-resizer}
rules:
  # The size that a pod was made with is kept in an annotation.
  - apiGroups: [""]
    resources: [pods, pods/resize]
    verbs: [patch]
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
  # Which requests may change.
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list, watch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: bursar-resizer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: bursar-resizer}
subjects: [{kind: ServiceAccount, name: bursar, namespace: bursar-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: bursar-resizer, namespace: bursar-system}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames:
      - bursar-sizes
      - bursar-usage-0
      - bursar-usage-1
      - bursar-usage-2
      - bursar-usage-3
      - bursar-usage-4
      - bursar-usage-5
      - bursar-usage-6
      - bursar-usage-7
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: bursar-resizer, namespace: bursar-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bursar-resizer}
subjects: [{kind: ServiceAccount, name: bursar, namespace: bursar-system}]
---
# bursar fills these in: each workload's size and back-off, and the summary of usage from metrics.k8s.io.
{apiVersion: v1, kind: ConfigMap, metadata: {name: bursar-sizes, namespace: bursar-system}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: bursar-usage-0, namespace: bursar-system}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: bursar-usage-1, namespace: bursar-system}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: bursar-usage-2, namespace: bursar-system}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: bursar-usage-3, namespace: bursar-system}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: bursar-usage-4, namespace: bursar-system}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: bursar-usage-5, namespace: bursar-system}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: bursar-usage-6, namespace: bursar-system}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: bursar-usage-7, namespace: bursar-system}}
