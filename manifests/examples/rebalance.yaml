# On weekday nights, empty the nodes whose pods fit elsewhere. It also needs manifests/optional/rebalancer.yaml.
apiVersion: bursar.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: bursar}
spec:
  rebalance:
    interval: 30m
    maxMoves: 50
    minSaving: 0.05
    maxDisruptionsPerHour: 60
    windows:
      - {days: [Mon, Tue, Wed, Thu, Fri], start: "22:00", end: "06:00", timeZone: Europe/Berlin}
    namespaceSelector:
      matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}]
