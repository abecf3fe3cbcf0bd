"""One run: storm, calm, and then the verdict on what the API server recorded."""

import contextlib
import itertools
import time
from collections import Counter
from dataclasses import dataclass
from random import Random

from bursar._sandbox.control_plane import ControlPlane
from tests.chaos import checker
from tests.chaos.faults import SLOW, Faults
from tests.chaos.floor import Floor, evicted_too_early, left_outside
from tests.chaos.replicas import Pair
from tests.chaos.routing import Routing
from tests.chaos.services import Services
from tests.chaos.workload import TOLERANT, Workload, zonal_volume
from tests.operator.faults.scene import refuse_binds
from tests.support import ROOT, eventually, node, pod, policy
from tests.support.devices import claim, resource_slice
from tests.support.kube import Kube
from tests.support.operator import install

_QUICK_FAULTS_A_SLOW_ONE = 11
_MOST_SECONDS_TO_CATCH_UP = 2
_CONTROLLERS = ("resourceclaim-controller", "persistentvolume-binder", "deployment", "replicaset")
# The faults make moves and launches fail. bursar is to try again at once here, and never to stop.
_FORGIVING = [
    f"_rebalance.failures:{setting}"
    for setting in (
        "FIRST_BACKOFF_SECONDS=1",
        "LONGEST_BACKOFF_SECONDS=5",
        "MOST_FAILED_MOVES=9999",
        "MOST_WRONG_BILLS=9999",
    )
]
_KINDS = ("Node", "Pod", "ResourceSlice", "ResourceClaim", "PersistentVolume", "PersistentVolumeClaim")


@dataclass
class Result:
    violations: list[str]
    counts: Counter
    faults: Counter


def plan(count, random):
    """Deals from shuffled decks, so that every kind comes up before any comes twice."""

    def deal(names):
        while True:
            yield from random.sample(names, len(names))

    slow, quick = deal(SLOW), deal([name for name in Faults.names() if name not in SLOW])
    return [next(quick if number % (_QUICK_FAULTS_A_SLOW_ONE + 1) else slow) for number in range(1, count + 1)]


def has_karpenter(seed):
    return seed % 2 == 0


def run(*, seed, pods, faults, nodes, bugs=(), waiting=(), patience=90, say=print):
    """`faults` are names. `patience` is how many seconds the calm may take. An even seed has Karpenter.

    The pods in `waiting` are there before the replicas start, and the workload never deletes them.
    """
    flags = ["--etcd-compaction-interval=0"]
    with ControlPlane(api_server_flags=flags) as control_plane, contextlib.closing(Kube(control_plane)) as kube:
        install(control_plane)
        since = kube.request("GET", kube.path("nodes"))["metadata"]["resourceVersion"]
        workload = Workload(kube, Random(seed), nodes)
        workload.set_up()
        services = Services(kube, karpenter=has_karpenter(seed))
        controller = control_plane.start_controller_manager(*_CONTROLLERS)
        kube.create(*refuse_binds("banned"), *waiting)
        kube.kubectl("delete", "-f", ROOT / "crds")
        with (
            services,
            Pair(kube, [*_FORGIVING, *(f"--bug={bug}" for bug in bugs)]) as pair,
            Faults(kube, pair, workload, Random(seed)) as storm,
        ):
            routing = Routing(kube, pair.replicas[0].webhook)
            pair.wait_ready()
            kube.kubectl("apply", "-f", ROOT / "crds")
            eventually(lambda: kube.create(policy("faulty", filters=["Faulty"], scores=["Faulty"], permits=["Faulty"])))
            kube.create(services.policy())
            for number, name in enumerate(faults, 1):
                began = time.monotonic()
                pair.leader()
                services.churn()
                for _ in getattr(storm, name)():
                    routing.churn()
                    workload.churn(max(pods * number // len(faults) - workload.created, 1))
                _let_catch_up(workload, pods // len(faults) // 2)
                say(f"{number:4} {name:24} {workload.created:6} pods {time.monotonic() - began:5.1f} s")
            storm.wait_over()
            pair.leader()
            undone = services.finish(patience) + routing.finish(patience)
            undone += _calm_down(kube, pair, workload, patience)
        controller.kill()
        flags.append("--watch-cache=false")  # Watches are then served by etcd, which has kept every revision.
        control_plane.restart_api_server()
        history = sorted(_history(kube, since), key=lambda event: int(event["object"]["metadata"]["resourceVersion"]))
    world, floor = checker.replay(history), Floor(services.replicas)
    for event in history:
        if event["object"]["kind"] == "Pod":
            floor.apply(event)
    world.counts.update(evictions=len(floor.evicted), launches=services.launches)
    world.counts["started first"] = floor.started_first
    complaints = [complaint for replica in pair.replicas for complaint in replica.complaints]
    violations = world.violations + floor.violations + evicted_too_early(history) + left_outside(history)
    return Result(violations + world.unfinished() + undone + complaints, world.counts, Counter(faults))


def _let_catch_up(workload, backlog):
    """A scheduler that is never given the time to bind can break no rule."""
    deadline = time.monotonic() + _MOST_SECONDS_TO_CATCH_UP
    while workload.untried() > backlog and time.monotonic() < deadline:
        time.sleep(0.4)


def _calm_down(kube, pair, workload, patience):
    """Ends with pods that fill each node's CPU exactly: if any room has leaked, one stays pending though it fits."""
    workload.delete_where(lambda body: body["spec"]["schedulerName"] == "faulty")
    kube.delete("validatingadmissionpolicybindings", "refuse-binds")
    pair.leader()
    world = _wait_calm(kube, patience)
    for name in world.nodes:
        if (free := world.free(name)["cpu"]) > 0 and "tier" not in world.nodes[name]["metadata"]["labels"]:
            pinned = {"nodeSelector": {checker.HOSTNAME: name}, **TOLERANT}
            kube.create(pod(f"probe-{name}", cpu=f"{free}m", memory=None, **pinned))
    _wait_calm(kube, patience)
    pair.leader()
    return world.unfinished()  # The last pods have taken the room that these would need.


def _wait_calm(kube, patience):
    deadline, before = time.monotonic() + patience, None
    while True:
        listed = [body | {"kind": kind} for kind in _KINDS for body in kube.list(f"{kind.lower()}s")]
        world = checker.replay({"type": "ADDED", "object": body} for body in listed)
        now = [
            (each["metadata"]["uid"], each["spec"].get("nodeName"), each["metadata"].get("deletionTimestamp"))
            for each in listed
        ]
        if (now == before and not world.unfinished()) or time.monotonic() > deadline:
            return world
        before = now
        time.sleep(1.5)


def _history(kube, since):
    kube.create(node("the-end"), pod("the-end"), claim("the-end"), resource_slice("the-end", name="the-end"))
    kube.create(*zonal_volume("the-end", "a"))
    for kind in _KINDS:
        events = kube.watch(f"{kind.lower()}s", resourceVersion=since)
        with contextlib.closing(events):
            yield from itertools.takewhile(lambda event: event["object"]["metadata"]["name"] != "the-end", events)
