"""What follows from the name and size of an Azure virtual machine."""

import re
from dataclasses import dataclass

from bursar._cluster.accelerators import NVIDIA_GPU
from bursar._nodegroups.discovery.labels import AKS_PREFIX, ARCH, AZURE_PREFIX
from bursar._nodegroups.discovery.machine import GIB, MIB, SOME_VALUE, Machine, in_brackets
from bursar._pricing.table import Shape
from bursar.framework import CPU, MEMORY

# In lower case, as in standard_nc24ads_a100_v4.
_NAME = re.compile(
    r"standard_(?P<family>[a-z])(?P<subfamily>[a-z]*)(?P<cpus>\d+(-\d+)?)(?P<features>[a-z]*)"
    r"(?P<details>(_(?!v\d$)[a-z0-9]+)*?)(_v(?P<version>\d))?(?P<promo>_promo)?"
)
_ACCELERATOR = re.compile(r"[a-z]+\d[a-z0-9]*")
_AMD_GPU = re.compile(r"standard_(nv\d+a\w*_v4|ng.*|.*_(mi\d+x?|v710)_.*)")

_RESERVED_CPU = {1000: 0.06, 2000: 0.04, 4000: 0.02, 10**9: 0.01}
_RESERVED_MEMORY = {4 * GIB: 0.25, 8 * GIB: 0.2, 16 * GIB: 0.1, 128 * GIB: 0.06, 2**60: 0.02}
# Karpenter takes the hypervisor to keep this much, and refuses a claim that asks for more than is left.
_HYPERVISOR_SHARE = 0.075
_FOR_EVICTION = 750 * MIB


@dataclass(frozen=True)
class AzureMachine(Machine):
    def reserved(self, pods: int) -> dict[str, float]:
        memory = self.shape.memory
        return {
            CPU: in_brackets(_RESERVED_CPU, self.shape.cpu),
            MEMORY: memory * _HYPERVISOR_SHARE + in_brackets(_RESERVED_MEMORY, memory) + _FOR_EVICTION,
        }

    def most_volumes(self) -> int:
        """Two data disks for each CPU, but fewer on large sizes with GPUs."""
        return min(2 * self.shape.cpu // 1000, 8 if self.family.startswith("N") else 16)


def machine(instance_type: str, shape: Shape) -> Machine | None:
    if not (parts := _NAME.fullmatch(instance_type.lower())):
        return None
    name = _spelled(parts)
    if shape.name.startswith(name[: parts.end("subfamily")]):
        name = shape.name
    family = (parts["family"] + parts["subfamily"]).upper()
    version = f"_v{parts['version']}" if parts["version"] else ""
    model = next((each.upper() for each in parts["details"].split("_") if _ACCELERATOR.fullmatch(each)), None)
    has_gpus = family.startswith("N") and family != "NP"
    is_amd = _AMD_GPU.fullmatch(name.lower())
    facts: dict[str, str | None] = {
        "name": name,
        "family": family[0],
        "series": f"{family}{parts['features']}{version}",
        "version": parts["version"] or "1",
        "cpu": str(shape.cpu // 1000),
        "memory": str(int(shape.memory / MIB)),
        "gpu-count": "0",
        "gpu-name": None,
        "gpu-manufacturer": None,
        "storage-premium-capable": "true" if "s" in parts["features"] + parts["subfamily"] else "false",
    }
    if has_gpus:
        facts["gpu-count"] = f"{shape.gpus:g}" if shape.gpus and shape.gpus >= 1 else SOME_VALUE
        facts["gpu-name"] = model
        facts["gpu-manufacturer"] = "amd" if is_amd else "nvidia"
    labels = {AZURE_PREFIX + key: value for key, value in facts.items()}
    labels |= {AKS_PREFIX + key: facts[key] for key in ("cpu", "memory")}
    labels[ARCH] = "arm64" if "p" in parts["features"] else "amd64"
    count = int(shape.gpus or 0) if has_gpus else 0
    accelerators = {"amd.com/gpu" if is_amd else NVIDIA_GPU: count} if count else {}
    return AzureMachine(name, shape, labels, f"{family}{parts['features']}{parts['details']}{version}", accelerators)


def _spelled(parts: re.Match[str]) -> str:
    """Label values are compared with their case, and a price table may have lost it."""
    details = "_".join(each.upper() if _ACCELERATOR.fullmatch(each) else each for each in parts["details"].split("_"))
    family = (parts["family"] + parts["subfamily"]).upper()
    version = f"_v{parts['version']}" if parts["version"] else ""
    return f"Standard_{family}{parts['cpus']}{parts['features']}{details}{version}{(parts['promo'] or '').title()}"
