"""One cluster for all the tests. The fixture `bursar` installs bursar, with the namespace `default` routed."""

import contextlib
import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.markdown import table
from tests.nodes import images
from tests.nodes.cluster import NODES, Cluster, Node
from tests.nodes.figures import FIGURES
from tests.nodes.installation import PATIENCE, Installation
from tests.support.kube import Kube
from tests.support.waiting import eventually


def pytest_terminal_summary(terminalreporter):
    if FIGURES:
        terminalreporter.write_line("\n" + table(["what", "figure"], FIGURES.items()))


@pytest.fixture(scope="session")
def cluster():
    if os.getppid() != 1 or [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))]:
        pytest.exit("Run these with `make test-nodes`, which keeps them off the machine's network and mounts.")
    with Cluster() as started:
        started.start_controllers()
        yield started


@pytest.fixture(scope="session")
def kube(cluster):
    with contextlib.closing(Kube(cluster)) as client:
        yield client


@pytest.fixture(scope="session")
def nodes(cluster, kube):
    """Two for everything, and a tainted one for a pod to be moved from."""
    *workers, spare = every = [Node(cluster, name) for name in NODES]

    def start(node):
        if node is spare:
            node.start("--register-with-taints=spare:NoSchedule")
        else:
            node.start()
            node.load(images.CURRENT)
        eventually(lambda: kube.exists("nodes", node.name), PATIENCE)
        price = "1.0" if node is spare else "0.1"
        kube.patch("nodes", node.name, {"metadata": {"annotations": {"bursar.dev/cost-override": price}}})

    with ThreadPoolExecutor() as pool:
        list(pool.map(start, every))
    kube.kubectl("wait", "--for=condition=Ready", "nodes", "--all", f"--timeout={PATIENCE}s")
    ended = threading.Event()

    def keep_logs():
        while not ended.wait(0.5):
            for node in every:
                node.keep_logs()

    threading.Thread(target=keep_logs, daemon=True).start()
    yield workers
    ended.set()


@pytest.fixture(scope="session")
def manifests(kube):
    return Installation(kube).manifests("webhook", "rebalancer")


@pytest.fixture
def bursar(administrator, manifests):
    administrator.install(manifests)
    return administrator


@pytest.fixture
def administrator(kube, nodes):
    """Installs nothing. Afterwards, it empties the namespace `default`."""
    yield Installation(kube)
    kube.kubectl("uncordon", *NODES)
    kube.kubectl("delete", "deployments", "--all")
    kube.request("DELETE", kube.path("pods"))
    eventually(lambda: not kube.list("pods", "default"), PATIENCE)
