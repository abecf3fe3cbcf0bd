"""Clusters under Karpenter with a price table, read as a command reads them."""

import json

from bursar._analysis.snapshot.file import read_snapshot
from bursar._analysis.snapshot.state import build_state
from bursar._consolidation.planner import plan
from bursar._pricing.formats.detection import parse_table
from tests.nodegroups.clusters import node_pool
from tests.pricing.invoice import TYPE, ZONE
from tests.support import node, policy, replica

CAPACITY = "karpenter.sh/capacity-type"
PRICES = {"m5.xlarge": 0.2, "m6a.xlarge": 0.15, "m5.2xlarge": 0.4, "m6a.2xlarge": 0.31}
SPOT_SHARE = 0.3


def cpus(kind):
    return 8 if "2xlarge" in kind else 4


def machine(name, kind, pods, capacity="on-demand", zone="eu-west-1a", **fields):
    """A node, and that many pods of nearly one CPU on it."""
    labels = {TYPE: kind, ZONE: zone, CAPACITY: capacity, "karpenter.sh/nodepool": "default"}
    raw = node(name, cpu=cpus(kind), memory=f"{4 * cpus(kind)}Gi", labels=labels, **fields)
    movable = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}
    return [raw, *(replica(f"{name}-{at}", name, cpu="950m", memory="3Gi", annotations=movable) for at in range(pods))]


def fleet(count, kind, pods, capacity="on-demand"):
    return [each for at in range(count) for each in machine(f"{kind}-{capacity}-{at}", kind, pods, capacity)]


def sheet(prices):
    rows = [f"{kind},{price},{price * SPOT_SHARE:.9f},{cpus(kind)},{4 * cpus(kind)}" for kind, price in prices.items()]
    return "\n".join(["type,on demand,spot price,vCPUs,memory GiB", *rows])


def pool(capacities=("on-demand",)):
    requirements = {TYPE: list(PRICES), CAPACITY: list(capacities)}
    return node_pool(requirements=requirements, disruption={"consolidationPolicy": "WhenEmpty"})


def state_of(folder, objects, pricing=None, prices=PRICES, capacities=("on-demand",), **rebalance):
    rebalance = {"interval": "5m", "replace": {"maxExtraSpend": 1000}, "maxMoves": 1000} | rebalance
    items = [*objects, pool(capacities), policy(pricing=pricing or {}, rebalance=rebalance)]
    (folder / "cluster.json").write_text(json.dumps({"kind": "List", "items": items}))
    return build_state(read_snapshot(str(folder / "cluster.json")), table=parse_table(sheet(prices), "prices"))


def plan_of(state):
    return plan(state.cluster, state.node_groups(), state.settings())


def launched(found):
    return sorted(launch.group.template.labels[TYPE] for launch in found.launches)
