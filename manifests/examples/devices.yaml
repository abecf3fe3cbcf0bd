# Each replica gets two GPUs of at least 40Gi on one PCIe root, or else one GPU of any size.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: gpus}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          firstAvailable:
            - name: large
              deviceClassName: gpu.nvidia.com
              count: 2
              selectors:
                - cel:
                    expression: device.capacity["gpu.nvidia.com"].memory.compareTo(quantity("40Gi")) >= 0
            - name: any
              deviceClassName: gpu.nvidia.com
      constraints:
        - {requests: [gpu/large], matchAttribute: resource.kubernetes.io/pcieRoot}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: inference}
spec:
  selector: {matchLabels: {app: inference}}
  template:
    metadata: {labels: {app: inference}}
    spec:
      schedulerName: bursar
      resourceClaims: [{name: gpus, resourceClaimTemplateName: gpus}]
      containers:
        - name: main
          image: inference
          resources: {requests: {cpu: "2"}, claims: [{name: gpus}]}
