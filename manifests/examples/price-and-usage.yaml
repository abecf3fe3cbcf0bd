# The node with the least price plus measured usage, and none that is over 85% busy. Needs metrics-server.
apiVersion: bursar.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: price-and-usage}
spec:
  filters:
    - {name: UsageCeiling, args: {cpuPercent: 85}}
  filterDeadline: 2m
  adjustScores:
    - {name: MarginalCost, enabled: false}
    - {name: ReplicaSpread, enabled: false}
    - {name: CheapestNode, weight: 1}
    - {name: LeastUsage, weight: 1}
