"""cluster-autoscaler's gRPC expander: which node group to grow."""
