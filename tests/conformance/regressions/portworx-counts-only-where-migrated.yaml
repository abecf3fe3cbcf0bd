# An in-tree Portworx volume counts towards a limit only on a node whose CSINode says that it is migrated.
args: {}
objects:
- apiVersion: v1
  kind: Node
  metadata:
    name: n0
    labels: {topology.kubernetes.io/zone: east-1-a, rack: '', disk: ssd, gen: x, kubernetes.io/hostname: n0, topology.ebs.csi.aws.com/zone: east-1-a}
  spec: {}
  status:
    allocatable: {cpu: 3900m, memory: 7500M, pods: '110', example.com/gpu: '8', hugepages-2Mi: 64Mi}
    capacity: {cpu: 3900m, memory: 7500M, pods: '110', example.com/gpu: '8', hugepages-2Mi: 64Mi}
- apiVersion: storage.k8s.io/v1
  kind: CSINode
  metadata: {name: n0}
  spec:
    drivers:
    - name: disk.example.com
      nodeID: n0
      allocatable: {count: 3}
    - name: lvm.example.com
      nodeID: n0
      allocatable: {count: 1}
    - name: pd.csi.storage.gke.io
      nodeID: n0
      allocatable: {count: 0}
    - name: pxd.portworx.com
      nodeID: n0
      allocatable: {count: 0}
- apiVersion: v1
  kind: Pod
  metadata: {name: case-035, namespace: default}
  spec:
    containers:
    - name: main-0
      image: db:5
      resources:
        requests: {memory: 512Mi}
        limits: {}
    volumes:
    - name: v0
      portworxVolume: {volumeID: vol-2}
