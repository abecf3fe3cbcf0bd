# The default chain, but content with two zones, and with at most half of a workload's replicas on spot nodes.
apiVersion: bursar.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: two-zones}
spec:
  adjustScores:
    - {name: Availability, args: {zones: 2, spotPercent: 50}}
