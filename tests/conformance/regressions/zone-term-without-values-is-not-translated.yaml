# A migrated volume's zone key becomes its driver's only if the node affinity names some zone.
args: {}
objects:
- apiVersion: v1
  kind: Namespace
  metadata:
    name: blue
    labels: {env: test}
- apiVersion: v1
  kind: Node
  metadata:
    name: n6
    labels: {topology.kubernetes.io/zone: east-1-a, rack: r4, gen: '1', topology.kubernetes.io/region: east-1, topology.ebs.csi.aws.com/zone: east-1-a}
  spec: {}
  status:
    allocatable: {cpu: '64', memory: 33554431Ki, pods: '110', ephemeral-storage: 100G, hugepages-2Mi: 64Mi}
    capacity: {cpu: '64', memory: 33554431Ki, pods: '110', ephemeral-storage: 100G, hugepages-2Mi: 64Mi}
    images: []
- apiVersion: storage.k8s.io/v1
  kind: CSINode
  metadata:
    name: n6
    annotations: {storage.alpha.kubernetes.io/migrated-plugins: 'kubernetes.io/azure-disk,kubernetes.io/cinder'}
  spec:
    drivers:
    - {name: lvm.example.com, nodeID: n6}
- apiVersion: v1
  kind: PersistentVolume
  metadata:
    name: volume-42
    labels: {speed: slow}
    deletionTimestamp: '2025-01-01T00:00:00Z'
  spec:
    capacity: {storage: 2090Mi}
    accessModes: [ReadWriteOnce]
    storageClassName: zonal
    cinder: {volumeID: vol-1}
    nodeAffinity:
      required:
        nodeSelectorTerms:
        - matchExpressions:
          - {key: topology.kubernetes.io/zone, operator: Exists}
    claimRef: {namespace: blue, name: claim-41}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    name: claim-41
    namespace: blue
    annotations: {pv.kubernetes.io/bind-completed: 'yes'}
  spec:
    accessModes: [ReadWriteMany]
    resources:
      requests: {storage: 1Gi}
    storageClassName: zonal
    volumeName: volume-42
- apiVersion: v1
  kind: Pod
  metadata:
    name: case-026
    namespace: blue
    labels: {app: web, tier: back, rev: '2'}
    ownerReferences:
    - {apiVersion: apps/v1, kind: ReplicaSet, name: workload-0, uid: any, controller: true}
  spec:
    containers:
    - name: main-0
      image: registry:5000/tool:latest
      resources:
        requests: {cpu: 1500u, memory: 100M}
        limits: {}
    volumes:
    - name: v0
      persistentVolumeClaim: {claimName: claim-41}
