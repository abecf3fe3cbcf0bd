# A policy that calls an existing extender, for the pods that ask for its resource.
apiVersion: bursar.dev/v1alpha1
kind: SchedulingPolicy
metadata: {name: shared-gpus}
spec:
  extenders:
    - urlPrefix: http://gpu-extender.kube-system.svc:8080/scheduler
      filterVerb: filter
      bindVerb: bind
      nodeCacheCapable: true
      managedResources:
        - {name: example.com/gpu-memory, ignoredByScheduler: true}
