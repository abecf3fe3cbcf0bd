# `kubectl apply -k .`, or a base for your own overlay. docs/operating.md shows one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds/rebalancerequests.yaml
  - crds/schedulingpolicies.yaml
  - manifests/00-namespace.yaml
  - manifests/10-rbac.yaml
  - manifests/15-priority.yaml
  - manifests/15-state.yaml
  - manifests/20-deployment.yaml
  # - manifests/optional/webhook.yaml
  # - manifests/optional/expander.yaml
  # - manifests/optional/reader.yaml
  # - manifests/optional/rebalancer.yaml
  # - manifests/optional/replacer.yaml
  # - manifests/optional/requester.yaml
  # - manifests/optional/resizer.yaml
# patches:
#   - path: manifests/patches/webhook.yaml
#   - path: manifests/patches/expander.yaml
# images:
#   - {name: kube-bursar, newName: registry.example/bursar, newTag: 0.2.0}
