"""The README's steps, and what befalls a pod, from an upgrade to the uninstall.

The order spares installs and rollouts, which take most of the time.
"""

import contextlib
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.nodes import images
from tests.nodes.figures import FIGURES
from tests.nodes.installation import (
    NAMESPACE,
    PATIENCE,
    container_status,
    is_ready,
    log_of,
    name_of,
    process_of,
    sleeper,
    workload_fields,
)
from tests.support import objects
from tests.support.waiting import eventually

pytestmark = pytest.mark.timeout(1200)

# Longer than /healthz takes to miss the watches, and the kubelet to act on three failed probes.
_OUTAGE_SECONDS = 135


def test_every_pod_is_routed_during_an_upgrade_from_the_last_release(administrator, kube, nodes, manifests):
    bursar = administrator
    assert not kube.exists("namespaces", NAMESPACE), "this test must come first"
    for node in nodes:
        node.load(images.RELEASED)
    command = ("bursar", "manifests", f"--image={images.RELEASED}", "--with=webhook", "--with=rebalancer")
    bursar.install(nodes[0].run_in_image(images.RELEASED, *command))
    assert images_of(bursar) == {images.RELEASED}

    with every_pod_routed(kube, "an upgrade from 0.1.0"):
        bursar.apply(manifests)
        bursar.wait_ready()
        kube.kubectl("delete", "mutatingwebhookconfiguration", "bursar")  # as the changelog says

    assert images_of(bursar) == {images.CURRENT}
    assert_binds(kube)
    assert "No problems found" in bursar.command("status")


def test_an_only_replica_is_moved_off_an_expensive_node_and_is_never_down(bursar, kube):
    kube.kubectl("cordon", "node-1", "node-2")
    deploy(kube, "web", 1, tolerations=[{"key": "spare", "operator": "Exists"}])
    [before] = wait_running(kube, 1)
    kube.kubectl("uncordon", "node-1", "node-2")

    with repeating(lambda: any(map(is_ready, kube.list("pods", "default")))) as was_up:
        bursar.command("rebalance", "--apply")
        [after] = wait_running(kube, 1)

    assert before["spec"]["nodeName"] == "spare"
    assert after["spec"]["nodeName"] != "spare"
    assert set(was_up) == {True}


def test_every_pod_is_routed_while_the_leader_is_deleted(bursar, kube, cluster):
    deleted = []

    with every_pod_routed(kube, "three deletes of the leader, with endpoints that lag by 3 s"):
        for _ in range(3):  # The API server may happen to be calling only the standby.
            deleted.append(bursar.leader())
            with cluster.controllers_frozen():  # On a busy cluster, an endpoint outlives its pod by seconds.
                kube.delete("pods", name_of(deleted[-1]), NAMESPACE, grace=30)
                time.sleep(3)
            bursar.wait_ready()

    assert_binds(kube)
    for log in map(log_of, deleted):
        assert "Gave up the Lease" in log
        assert "Traceback" not in log


def test_the_leaders_node_drains_with_no_flags(bursar, kube):
    node = bursar.leader()["spec"]["nodeName"]

    with every_pod_routed(kube, "a drain of the leader's node"):
        kube.kubectl("drain", node, f"--timeout={PATIENCE}s")
        bursar.wait_ready()

    assert node not in {pod["spec"]["nodeName"] for pod in bursar.replicas()}
    assert_binds(kube)


def test_a_pod_that_was_routed_to_a_crashed_leader_is_bound(bursar, kube):
    leader = bursar.leader()
    kube.create(sleeper("waiting", schedulingGates=[{"name": "test"}]))

    os.kill(process_of(leader), signal.SIGKILL)
    kube.patch("pods", "waiting", {"spec": {"schedulingGates": None}})

    kube.wait_bound("waiting", timeout=30)  # twice the Lease
    assert kube.get("pods", "waiting")["spec"]["schedulerName"] == "bursar"
    eventually(lambda: restarts(kube, leader) == container_status(leader)["restartCount"] + 1, PATIENCE)
    bursar.wait_ready()


@pytest.mark.parametrize("loaded", ["", "numpy"], ids=["at once", "amid its imports"])
def test_a_replica_that_is_deleted_as_it_starts_ends_without_the_lease(bursar, kube, loaded):
    kube.kubectl("scale", "deployment/bursar", "--replicas=0", f"--namespace={NAMESPACE}")
    eventually(lambda: not bursar.replicas(), PATIENCE)
    kube.kubectl("scale", "deployment/bursar", "--replicas=1", f"--namespace={NAMESPACE}")
    [starting] = poll(bursar.replicas)
    process = poll(lambda: process_of(starting))
    poll(lambda: loaded in Path(f"/proc/{process}/maps").read_text())

    # Frozen, it is still at this point when the kubelet's SIGTERM comes.
    os.kill(process, signal.SIGSTOP)
    kube.delete("pods", name_of(starting), NAMESPACE, grace=PATIENCE)
    eventually(lambda: kube.events(name_of(starting), "Killing"))
    time.sleep(2)
    os.kill(process, signal.SIGCONT)

    eventually(lambda: process_of(starting) is None, timeout=starting["spec"]["terminationGracePeriodSeconds"])
    assert name_of(starting) not in bursar.lease_holder()


def test_an_outage_of_the_api_server_is_waited_out(bursar, kube, nodes):
    kube.kubectl("delete", "pods", "--all", f"--namespace={NAMESPACE}")  # for restart counts of 0
    bursar.wait_ready()
    leader = bursar.leader()
    standby = bursar.standby()

    with nodes[0].pods_cut_off(), nodes[1].pods_cut_off():
        os.kill(process_of(standby), signal.SIGKILL)  # so that one also has to start with no server
        kube.create(sleeper("waiting", schedulerName="bursar"))
        time.sleep(_OUTAGE_SECONDS)
        assert kube.node_of("waiting") is None
    returned = time.monotonic()
    kube.wait_bound("waiting", timeout=PATIENCE)
    seconds = time.monotonic() - returned

    FIGURES[f"the first bind after the API server's return from {_OUTAGE_SECONDS} s away"] = f"{seconds:.1f} s"
    assert (restarts(kube, leader), restarts(kube, standby)) == (0, 1)
    assert seconds < 20


def test_after_hand_back_and_the_uninstall_kube_scheduler_places_everything(bursar, kube, manifests):
    deploy(kube, "routed", 1)
    deploy(kube, "named", 1, schedulerName="bursar")
    wait_running(kube, 2)

    bursar.command("hand-back")
    kube.kubectl("delete", "--filename=-", stdin=manifests)
    bursar.command("hand-back")
    kube.kubectl("rollout", "restart", "deployment/routed")

    eventually(lambda: {pod["spec"]["schedulerName"] for pod in wait_running(kube, 2)} == {"default-scheduler"})
    assert not kube.exists("leases", "bursar", "kube-system")
    for body in (*kube.list("nodes"), *kube.list("namespaces")):
        taints = [taint["key"] for taint in body["spec"].get("taints", ())]
        keys = {*body["metadata"]["labels"], *body["metadata"].get("annotations", ()), *taints}
        assert {key for key in keys if "bursar" in key} <= {"bursar.dev/cost-override"}


def test_after_a_fresh_install_a_labelled_namespace_is_placed_by_bursar(bursar, kube):
    deploy(kube, "web", 2)

    pods = wait_running(kube, 2)

    assert {pod["spec"]["schedulerName"] for pod in pods} == {"bursar"}
    assert {pod["spec"]["nodeName"] for pod in pods} == {"node-1", "node-2"}
    assert {pod["spec"]["nodeName"] for pod in bursar.replicas()} == {"node-1", "node-2"}
    assert "No problems found" in bursar.command("status")


def test_every_pod_is_routed_while_buying_is_turned_on(bursar, kube):
    before = set(map(name_of, bursar.replicas()))
    manifests = bursar.manifests("webhook", "expander", "rebalancer", "replacer")

    with every_pod_routed(kube, "a rollout"):
        bursar.apply(manifests)
        bursar.wait_ready()

    assert before.isdisjoint(map(name_of, bursar.replicas()))
    assert_binds(kube)


def deploy(kube, name, replicas, **spec):
    kube.create(objects.controller(name, replicas, **workload_fields() | spec))


def wait_running(kube, count):
    def running():
        pods = kube.list("pods", "default")
        assert [is_ready(pod) for pod in pods] == [True] * count
        return pods

    return eventually(running, PATIENCE)


def assert_binds(kube):
    assert kube.create(sleeper("afterwards"))["spec"]["schedulerName"] == "bursar"
    kube.wait_bound("afterwards")


def restarts(kube, pod):
    return container_status(kube.get("pods", name_of(pod), NAMESPACE))["restartCount"]


def images_of(bursar):
    return {pod["spec"]["containers"][0]["image"] for pod in bursar.replicas()}


def poll(check):
    """`eventually` slows down as it waits, and would miss the moment."""
    deadline = time.monotonic() + PATIENCE
    while not (result := check()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return result


@contextlib.contextmanager
def repeating(action):
    """Calls the action up to ten times a second while the block runs. Gives the list of its results."""
    results = []
    ended = threading.Event()

    def repeat():
        while not ended.wait(0.1):
            results.append(action())

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(repeat)
        try:
            yield results
        finally:
            ended.set()
        running.result()


@contextlib.contextmanager
def every_pod_routed(kube, during):
    """Creates pods while the block runs. A gate keeps them from starting, and they are deleted at once."""

    def create():
        # Several at a time, or the API server would keep one connection, to one replica.
        pods = kube.create_many(sleeper(f"passing-{n}", schedulingGates=[{"name": "test"}]) for n in range(5))
        kube.request("DELETE", kube.path("pods"))
        return pods

    with repeating(create) as bursts:
        yield
    created = [pod for burst in bursts for pod in burst]
    missed = [pod["metadata"]["creationTimestamp"] for pod in created if pod["spec"]["schedulerName"] != "bursar"]
    FIGURES[f"pods routed during {during}"] = f"{len(created) - len(missed)} of {len(created)}"
    assert len(bursts) >= 10
    assert missed == []
