"""Dynamic resource allocation, which bursar does not do."""

from bursar.framework import Args, Cluster, NodeFilter, Pod, Unschedulable


class DynamicResources(NodeFilter[Args]):
    """Keeps a pod with `resourceClaims` pending: bursar cannot allocate devices, and will not place it blindly."""

    def filter(self, pod: Pod, cluster: Cluster) -> None:
        if pod.spec.has_resource_claims:
            raise Unschedulable("bursar does not support resourceClaims; give this pod to the default scheduler")
