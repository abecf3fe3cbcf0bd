# Four workers that start together or not at all. A PodGroup named "training" could stand in for the annotation.
apiVersion: batch/v1
kind: Job
metadata: {name: training}
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      labels: {scheduling.x-k8s.io/pod-group: training}
      annotations: {bursar.dev/gang-size: "4"}
    spec:
      schedulerName: bursar
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox
          command: [sleep, "60"]
          resources: {requests: {cpu: 500m, memory: 64Mi}}
