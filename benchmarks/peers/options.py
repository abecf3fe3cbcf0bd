"""What defines a run."""

from dataclasses import dataclass

KARPENTER, CLUSTER_AUTOSCALER = AUTOSCALERS = ("karpenter", "cluster-autoscaler")
STOCK, BURSAR = SCHEDULERS = ("kube-scheduler", "bursar")


@dataclass(frozen=True, order=True)
class Options:
    autoscaler: str
    spot: bool
    seed: int
    scheduler: str
    services: int
    quiet: int  # the seconds without a change after which a phase has settled
    limit: int  # the most seconds to wait for that

    @property
    def name(self) -> str:
        fleet = f"{self.autoscaler}-spot" if self.spot else self.autoscaler
        return f"{fleet}.{self.scheduler}.{self.seed}"
