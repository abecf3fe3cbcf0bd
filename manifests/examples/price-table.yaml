# Prices from a table, then from rates for the nodes that it does not know. Nodes labelled capacity=reserved fill first.
apiVersion: v1
kind: ConfigMap
metadata: {name: prices, namespace: bursar-system}
data:
  prices.csv: |
    instance type,region,capacity type,price
    m5.large,,on-demand,0.096
    m5.large,eu-west-1,on-demand,0.107
    m5.large,,spot,0.035
    g5.xlarge,,,1.006
---
apiVersion: bursar.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: bursar}
spec:
  pricing:
    sources:
      - table: {configMap: prices, key: prices.csv}
      - rates:
          cpu: 0.031611
          memoryGiB: 0.004237
          resources: {nvidia.com/gpu: 0.95}
          spot: {cpu: 0.006655, memoryGiB: 0.000892}
    adjustments:
      - {nodeSelector: {capacity: reserved}, prepaid: true}
      - {nodeSelector: {kubernetes.io/os: windows}, surchargePercent: 90}
