# bursar fills these in. They are made here, empty, because a right to create cannot be limited to a name.
apiVersion: v1
kind: Secret
metadata: {name: bursar-tls, namespace: bursar-system}  # the certificate of the webhook and the expander
---
apiVersion: v1
kind: ConfigMap
metadata: {name: bursar-activity, namespace: bursar-system}  # when those were last called, for `bursar status`
---
apiVersion: v1
kind: ConfigMap
metadata: {name: bursar-node-groups, namespace: bursar-system}  # the autoscaler's templates, and the nodes that came
---
apiVersion: v1
kind: ConfigMap
metadata: {name: bursar-memory, namespace: bursar-system}  # what rebalancing has learnt: back-offs, and recent demand
