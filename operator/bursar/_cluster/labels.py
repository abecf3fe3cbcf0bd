"""Kubernetes' well-known node labels, and the older spellings that some clusters still use."""

HOSTNAME = "kubernetes.io/hostname"
ZONE, BETA_ZONE = "topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"
AWS_ZONE_ID = "topology.k8s.aws/zone-id"
REGION, BETA_REGION = "topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"
INSTANCE_TYPE, BETA_INSTANCE_TYPE = "node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type"
NODE_POOL = "karpenter.sh/nodepool"
OS, BETA_OS = "kubernetes.io/os", "beta.kubernetes.io/os"
