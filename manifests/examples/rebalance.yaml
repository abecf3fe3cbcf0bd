# Every half hour, empty the nodes whose pods fit elsewhere. It also needs manifests/optional/rebalancer.yaml.
apiVersion: bursar.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: bursar}
spec:
  rebalance: {interval: 30m, maxMoves: 50, minSaving: 0.05}
