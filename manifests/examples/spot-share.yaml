# 70% of each workload's replicas on spot nodes. Everything else is as in the default chain.
apiVersion: bursar.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: spot-share}
spec:
  adjustScores:
    - {name: SpotShare, weight: 10, args: {spotPercent: 70}}
