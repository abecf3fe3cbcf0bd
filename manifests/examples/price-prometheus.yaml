# Prices that OpenCost or Kubecost exports to Prometheus. Rates cover a new node until its series appears.
apiVersion: bursar.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: bursar}
spec:
  pricing:
    interval: 2m
    sources:
      - prometheus: {url: "http://prometheus.monitoring:9090"}
      - rates: {cpu: 0.031611, memoryGiB: 0.004237}
