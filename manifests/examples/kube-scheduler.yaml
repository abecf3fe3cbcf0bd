# Places pods as kube-scheduler does, with no regard to price: a safe first step, and a baseline to compare against.
# For pods with `schedulerName: kube-scheduler`. Kubernetes' filters always run, so only the scores are listed.
apiVersion: bursar.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: kube-scheduler}
spec:
  scores:
    - {name: TaintToleration, weight: 3}
    - {name: NodeAffinity, weight: 2}
    - {name: NodeResourcesFit, weight: 1}
    - {name: PodTopologySpread, weight: 2}
    - {name: InterPodAffinity, weight: 2}
    - {name: NodeResourcesBalancedAllocation, weight: 1}
    - {name: ImageLocality, weight: 1}
