# 70% of each workload's replicas on spot nodes; within each kind, the node that adds least to the bill.
apiVersion: bursar.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: spot-share}
spec:
  scores:
    - {name: SpotShare, weight: 10, args: {spotPercent: 70}}
    - {name: MarginalCost, weight: 5}
    - {name: PodTopologySpread, weight: 2}
