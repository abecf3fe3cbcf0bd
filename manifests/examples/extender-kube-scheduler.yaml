# For `kube-scheduler --config`, not for kubectl. It calls the Service of extender.yaml.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
percentageOfNodesToScore: 100  # or the cheapest node may not be among those offered
extenders:
  # A kube-scheduler on the host's network does not use the cluster's DNS: give it the Service's IP address.
  - urlPrefix: http://bursar-extender.bursar-system.svc:9000/scheduler
    filterVerb: filter  # `best` lets bursar's scores decide outright
    prioritizeVerb: prioritize
    weight: 5
    nodeCacheCapable: true
    httpTimeout: 5s
    ignorable: true  # pods, the extender's own among them, are scheduled while it is down
