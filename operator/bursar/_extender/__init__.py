"""kube-scheduler's extender protocol, from both ends."""
