# A pod that lists an unbound claim twice needs a second volume, or room to provision one.
args: {}
objects:
- apiVersion: v1
  kind: Namespace
  metadata:
    name: red
    labels: {}
- apiVersion: v1
  kind: Node
  metadata:
    name: n15
    labels: {topology.kubernetes.io/zone: west-1-a, rack: r1, disk: ssd, gen: x, kubernetes.io/hostname: n15, topology.kubernetes.io/region: west-1,
      topology.ebs.csi.aws.com/zone: west-1-a}
  spec: {}
  status:
    allocatable: {cpu: '16', memory: 64Gi, pods: '110', hugepages-2Mi: 1Gi}
    capacity: {cpu: '16', memory: 64Gi, pods: '110', hugepages-2Mi: 1Gi}
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata: {name: tracked}
  provisioner: lvm.example.com
  volumeBindingMode: WaitForFirstConsumer
- apiVersion: storage.k8s.io/v1
  kind: CSIDriver
  metadata: {name: lvm.example.com}
  spec: {storageCapacity: true}
- apiVersion: v1
  kind: PersistentVolume
  metadata:
    name: volume-8
    labels: {speed: slow}
  spec:
    capacity: {storage: 10248Mi}
    accessModes: [ReadWriteOnce, ReadWriteMany]
    storageClassName: tracked
    gcePersistentDisk: {pdName: vol-2}
    nodeAffinity:
      required:
        nodeSelectorTerms:
        - matchExpressions:
          - key: topology.kubernetes.io/zone
            operator: In
            values: [east-1-a, east-1-b]
        - matchExpressions:
          - key: gen
            operator: In
            values: [x, '2']
  status: {phase: Available}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata:
    name: claim-38
    namespace: red
    annotations: {}
  spec:
    accessModes: [ReadWriteOnce]
    resources:
      requests: {storage: 500Mi}
    storageClassName: tracked
- apiVersion: v1
  kind: Pod
  metadata: {name: case-064, namespace: red}
  spec:
    containers:
    - name: main-0
      image: tiny:1
      resources:
        requests: {cpu: '1', memory: 64Mi}
        limits: {}
    volumes:
    - name: v0
      persistentVolumeClaim: {claimName: claim-38}
- apiVersion: v1
  kind: Pod
  metadata: {name: case-069, namespace: red}
  spec:
    containers:
    - name: main-0
      image: app
      resources:
        requests: {cpu: 333m, memory: 512Mi}
        limits: {}
    - name: main-1
      image: app
      resources:
        requests: {cpu: 100m, memory: 1Gi}
        limits: {}
    - name: main-2
      image: registry:5000/tool:latest
      resources:
        limits: {cpu: '1'}
    volumes:
    - name: v0
      persistentVolumeClaim: {claimName: claim-38}
    - name: v1
      persistentVolumeClaim: {claimName: claim-38}
