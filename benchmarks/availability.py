"""What each scheduler does to the replicas of a generated fleet, beside the bill.

kube-scheduler is the real program, on a throwaway control plane. bursar's rows come from its engine, which is
deterministic. The bill is that of the nodes that hold a pod, as once an autoscaler has removed the others.
"""

import contextlib
import dataclasses
import random
from collections import defaultdict

import click

from benchmarks.markdown import detail, table
from bursar._api.rebalance import RebalanceLimits
from bursar._consolidation import planner
from bursar._consolidation.settings import Settings
from bursar._engine.decision import decide
from bursar._engine.profile import Profile
from bursar._engine.reservation import reserve
from bursar._sandbox.control_plane import ControlPlane
from bursar.framework import ZONE, Pod
from tests.support import controller, eventually, node, replica
from tests.support.kube import Kube
from tests.support.offline import cluster_of

_CAPACITY_TYPE = "karpenter.sh/capacity-type"
# CPUs, GiB, and the price on demand.
_TYPES = ((4, 16, 0.192), (8, 32, 0.384), (8, 16, 0.34), (8, 64, 0.504), (16, 64, 0.768))
_SIZES = (("250m", "512Mi"), ("500m", "1Gi"), ("500m", "2Gi"), ("1", "2Gi"), ("1", "4Gi"), ("2", "4Gi"))
# For every 150 nodes: how many workloads, their controller, and their replicas.
_WORKLOADS = {
    "service": (148, "ReplicaSet", 3),
    "database": (12, "StatefulSet", 3),
    "single": (40, "ReplicaSet", 1),
    "job": (20, "Job", 4),
}
_MOST_ALLOCATED = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
_ZONE_SPREAD = {
    "name": "PodTopologySpread",
    "args": {
        "defaultingType": "List",
        "defaultConstraints": [{"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}],
    },
}
_BURSAR = "**bursar**"
_PEERS = {
    "kube-scheduler": [],
    "MostAllocated": [_MOST_ALLOCATED],
    "MostAllocated, zone spread": [_MOST_ALLOCATED, _ZONE_SPREAD],
}


class Fleet:
    """Three zones, with two nodes in five on spot at 30 to 45% of the price. The pods ask for about 40% of the CPU."""

    def __init__(self, size: int, seed: int) -> None:
        dice = random.Random(seed)
        self.nodes, self.controllers, self.pods = {}, [], []
        for number in range(size):
            (cpus, gib, price), spot = dice.choice(_TYPES), dice.random() < 0.4
            labels = {ZONE: "abc"[number % 3], _CAPACITY_TYPE: "spot" if spot else "on-demand"}
            price = round(price * (dice.uniform(0.3, 0.45) if spot else 1), 4)
            self.nodes[f"node-{number}"] = node(
                f"node-{number}", cpu=cpus, memory=f"{gib}Gi", price=price, labels=labels
            )
        names = [f"{role}-{n}" for role, (count, _, _) in _WORKLOADS.items() for n in range(count * size // 150)]
        for name in dice.sample(names, len(names)):
            (_, kind, replicas), (cpu, memory) = _WORKLOADS[name.partition("-")[0]], dice.choice(_SIZES)
            self.controllers += [controller(name, replicas, kind=kind, cpu=cpu, memory=memory)] * (kind != "Job")
            for _ in range(replicas):  # Named in order, which is how a scheduler that starts late meets them.
                self.pods.append(
                    replica(name, kind=kind, cpu=cpu, memory=memory, metadata={"name": f"p{len(self.pods):05}"})
                )
                self.pods[-1]["metadata"]["uid"] = self.pods[-1]["metadata"]["name"]

    def figures(self, placements: dict[str, str]) -> dict[str, float]:
        on = defaultdict(list)
        for each in self.pods:
            on[each["metadata"]["labels"]["app"]].append(self.nodes[placements[each["metadata"]["name"]]]["metadata"])

        def count(role, holds):
            return sum(holds([at["labels"] for at in nodes]) for app, nodes in on.items() if app.startswith(role))

        def spot(labels):
            return [each[_CAPACITY_TYPE] == "spot" for each in labels]

        used = [self.nodes[name]["metadata"] for name in sorted(set(placements.values()))]
        return {
            "services in all three zones": count("service", lambda labels: len({each[ZONE] for each in labels}) == 3),
            "services entirely on spot": count("service", lambda labels: all(spot(labels))),
            "databases with a pod on spot": count("database", lambda labels: any(spot(labels))),
            "single replicas on spot": count("single", lambda labels: any(spot(labels))),
            "dollars an hour": round(sum(float(each["annotations"]["bursar.dev/cost-override"]) for each in used), 2),
        }


def under_bursar(fleet: Fleet, spec: dict | None = None) -> tuple[dict[str, str], dict[str, str]]:
    """The placements, and those after a rebalance."""
    cluster, profile = cluster_of(*fleet.nodes.values(), *fleet.controllers), Profile(spec)
    for raw in fleet.pods:
        pod = dataclasses.replace(Pod.parse(raw), ready_since=0)
        reserve(profile, pod, decide(profile, pod, cluster).node, cluster)
    placed = {pod.name: pod.node for pod in cluster.pods.values()}
    plan = planner.plan(cluster, [], Settings({"bursar": profile}, RebalanceLimits(max_moves=len(placed))))
    return placed, placed | {move.pod.name: move.to for move in plan.moves}


def _under_kube_scheduler(fleet: Fleet, plugins: list[dict]) -> dict[str, str]:
    with ControlPlane() as control_plane, contextlib.closing(Kube(control_plane)) as kube:
        kube.create_many([*fleet.nodes.values(), *fleet.controllers, *fleet.pods])
        profile = {"schedulerName": "bursar", "pluginConfig": plugins}
        control_plane.start_scheduler({"profiles": [profile], "percentageOfNodesToScore": 100})
        eventually(lambda: len(kube.placements()) == len(fleet.pods), 300, interval=1)
        return kube.placements()


@click.command(context_settings={"show_default": True})
@click.option("--nodes", default=150, type=click.IntRange(30))
@click.option("--seed", default=1)
def main(nodes: int, seed: int) -> None:
    """Print how many services are spread and how many are all on spot, with the bill, as Markdown."""
    fleet = Fleet(nodes, seed)
    results = {name: _under_kube_scheduler(fleet, plugins) for name, plugins in _PEERS.items()}
    results[_BURSAR], results["after a rebalance"] = under_bursar(fleet)
    results["without `Availability`"], _ = under_bursar(
        fleet, {"adjustScores": [{"name": "Availability", "enabled": False}]}
    )
    columns = {name: fleet.figures(placements) for name, placements in results.items()}
    for name, placements in results.items():
        detail(f"{name}: {len(set(placements.values()))} nodes hold a pod")
    rows = [[row, *(_cell(name, column[row]) for name, column in columns.items())] for row in columns[_BURSAR]]
    click.echo(table(["", *columns], rows))


def _cell(column: str, figure: float) -> str:
    text = f"{figure:.2f}" if isinstance(figure, float) else str(figure)
    return f"**{text}**" if column == _BURSAR else text


if __name__ == "__main__":
    main()
