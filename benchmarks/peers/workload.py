"""An ordinary company's workloads, drawn from a seed, and the steps that take them through a day."""

import math
import random
from dataclasses import dataclass, replace

from benchmarks.peers.instances import Size

SERVICES = 40
PHASES = ("create", "peak", "rollouts", "trough")
DAEMONS = {"network": Size(50, 64), "logs": Size(100, 200)}

_REPLICAS = (*[1] * 13, *[2] * 6, *[3] * 6, 4, 4, 5, 5, 6, 6, 8, 8, 10, 10, 12, 12, 14, 15, 15)
_MOST_REPLICAS = 30
_SINGLE_MILLICORES = (100, 250, 250, 500, 1000, 2000)
_SERVICE_MILLICORES = (100, 250, 250, 500, 500, 1000, 1000, 2000)
_JOB_MILLICORES = (500, 1000, 2000)
_GIB_FOR_A_CPU = (1, 2, 2, 3, 4, 4, 8)
_SPREADS = (None, None, None, "ScheduleAnyway", "DoNotSchedule")
_DATABASES = (Size(2000, 12288), Size(1000, 4096), Size(500, 2048))
# How many Jobs start in each phase.
_JOBS = {"create": 2, "peak": 4, "trough": 1}
# How many Deployments get a new release.
_ROLLED_SINGLES, _ROLLED_SERVICES = 2, 6


@dataclass(frozen=True)
class Workload:
    """As it should be from one step on. A Job with no replicas has ended."""

    name: str
    kind: str
    size: Size
    replicas: int
    budget: int | str | None = None  # a PodDisruptionBudget's maxUnavailable
    spread: str | None = None  # whenUnsatisfiable, of a constraint over zones
    protected: bool = False  # is do-not-disrupt
    release: int = 1


Step = list[Workload]


def generate(seed: int, services: int = SERVICES, *, protected_job: bool = False) -> dict[str, list[Step]]:
    """The steps of each phase. With fewer services, there are fewer StatefulSets, Jobs and rollouts too."""
    dice = random.Random(seed)

    def scaled(count: int) -> int:
        return math.ceil(count * services / SERVICES)

    counts = dice.sample(_REPLICAS, services)
    base = [_deployment(dice, number, count) for number, count in enumerate(counts)]
    peak, trough = zip(*(_peak_and_trough(dice, each) for each in base), strict=True)
    databases = [Workload(f"db-{n}", "StatefulSet", size, 3, budget=1) for n, size in enumerate(_DATABASES)]
    jobs = {phase: [_job(dice, f"job-{phase}-{n}") for n in range(scaled(count))] for phase, count in _JOBS.items()}
    if protected_job:
        jobs["peak"][0] = replace(jobs["peak"][0], protected=True)

    singles = [each for each in peak if each.replicas == 1][: scaled(_ROLLED_SINGLES)]
    others = [each for each in peak if each.replicas > 1][: scaled(_ROLLED_SERVICES)]
    rolled = [replace(each, release=2) for each in others + singles]
    latest = {each.name: each for each in (*peak, *rolled)}

    rise = _ramp(base, [each.replicas for each in peak])
    rise[1] += jobs["peak"]
    fall = _ramp(list(latest.values()), [each.replicas for each in trough])
    fall[1] += _ended(jobs["peak"]) + jobs["trough"]
    return {
        "create": [databases[: scaled(len(databases))] + base[0::3], base[1::3], base[2::3], jobs["create"]],
        "peak": rise,
        "rollouts": [_ended(jobs["create"]) + rolled[0::2], rolled[1::2]],
        "trough": fall,
    }


def _deployment(dice: random.Random, number: int, replicas: int) -> Workload:
    if replicas == 1:
        return Workload(f"single-{number}", "Deployment", _size(dice, _SINGLE_MILLICORES), 1)
    budget = dice.choice([None, 1 if replicas < 8 else "25%"])
    size = _size(dice, _SERVICE_MILLICORES)
    return Workload(f"service-{number}", "Deployment", size, replicas, budget, dice.choice(_SPREADS))


def _peak_and_trough(dice: random.Random, base: Workload) -> tuple[Workload, Workload]:
    """Large services follow the day's demand, and so do some small ones."""
    if base.replicas == 1 or (base.replicas <= 3 and dice.random() >= 0.4):
        return base, base
    most = min(round(base.replicas * dice.uniform(1.7, 2.6)), _MOST_REPLICAS)
    fewest = max(round(base.replicas * dice.uniform(0.35, 0.6)), 2)
    return replace(base, replicas=most), replace(base, replicas=fewest)


def _job(dice: random.Random, name: str) -> Workload:
    return Workload(name, "Job", _size(dice, _JOB_MILLICORES), dice.randint(1, 3))


def _size(dice: random.Random, choices: tuple[int, ...]) -> Size:
    millicores = dice.choice(choices)
    return Size(millicores, millicores * dice.choice(_GIB_FOR_A_CPU) * 1024 // 1000)


def _ramp(workloads: list[Workload], goals: list[int]) -> list[Step]:
    """Three even steps."""
    changing = [(each, goal - each.replicas) for each, goal in zip(workloads, goals, strict=True)]
    return [
        [replace(each, replicas=round(each.replicas + change * step / 3)) for each, change in changing if change]
        for step in (1, 2, 3)
    ]


def _ended(jobs: list[Workload]) -> Step:
    return [replace(job, replicas=0) for job in jobs]
