# An incoming pod's namespaceSelector of only NotIn and DoesNotExist covers every namespace, even one that it excludes.
args: {}
objects:
- apiVersion: v1
  kind: Namespace
  metadata:
    name: red
    labels: {team: a, env: test}
- apiVersion: v1
  kind: Node
  metadata:
    name: n8
    labels: {topology.kubernetes.io/zone: east-1-b, rack: r2, disk: ssd, gen: '1', kubernetes.io/hostname: n8, topology.kubernetes.io/region: east-1,
      topology.ebs.csi.aws.com/zone: east-1-b}
  spec: {}
  status:
    allocatable: {cpu: 3900m, memory: 16Gi, pods: '5', ephemeral-storage: 10Gi, example.com/gpu: '2'}
    capacity: {cpu: 3900m, memory: 16Gi, pods: '5', ephemeral-storage: 10Gi, example.com/gpu: '2'}
- apiVersion: v1
  kind: Pod
  metadata:
    name: old-022
    namespace: red
    labels: {app: queue, tier: front, rev: '1'}
  spec:
    containers:
    - name: main-0
      image: db:6
      resources:
        requests: {cpu: 10m}
        limits: {}
    nodeName: n8
- apiVersion: v1
  kind: Pod
  metadata: {name: case-020, namespace: default}
  spec:
    containers:
    - name: main-0
      image: registry:5000/tool:latest
      resources:
        limits: {cpu: '0', memory: 1500m}
    affinity:
      podAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: disk
          namespaceSelector:
            matchExpressions:
            - {key: env, operator: DoesNotExist}
          labelSelector:
            matchLabels: {tier: front}
          matchLabelKeys: [rev]
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 78
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            namespaces: [red, default]
            labelSelector:
              matchLabels: {app: auth}
            matchLabelKeys: [rev]
        - weight: 71
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            namespaceSelector:
              matchLabels: {team: a}
            labelSelector:
              matchLabels: {app: batch}
            matchLabelKeys: [rev]
