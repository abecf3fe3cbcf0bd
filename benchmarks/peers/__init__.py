"""One workload under the real Karpenter and the real cluster-autoscaler, with and without bursar."""
