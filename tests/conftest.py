"""Fixtures for tests on a real etcd and kube-apiserver. Each pytest process starts one pair, when first needed."""

import os
import subprocess

import pytest

from bursar._sandbox.control_plane import ControlPlane
from bursar._sandbox.process import free_port
from tests.support import ROOT, eventually
from tests.support.checkpoint import Checkpoint
from tests.support.kube import Kube
from tests.support.kubelet import Kubelet
from tests.support.operator import SCRIPTS, Operator, call_webhook_at, install


@pytest.fixture(scope="session", autouse=True)
def _away_from_real_clusters(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(tmp_path_factory.getbasetemp() / "no-kubeconfig"))
        patch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
        # No test may ask the real clouds for prices, or see what an earlier run fetched.
        patch.setenv("BURSAR_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))
        closed = f"http://127.0.0.1:{free_port()}"
        for variable in ("BURSAR_AWS_PRICES_URL", "BURSAR_AWS_SPOT_PRICES_URL", "BURSAR_AZURE_PRICES_URL"):
            patch.setenv(variable, closed)
        yield


@pytest.fixture(scope="session")
def _installation():
    with ControlPlane() as control_plane:
        kubeconfig = install(control_plane)
        yield control_plane, kubeconfig, Checkpoint(control_plane)


@pytest.fixture(scope="session")
def control_plane(_installation):
    """Has crds/ and manifests/ applied."""
    return _installation[0]


@pytest.fixture(scope="session")
def operator_kubeconfig(_installation):
    """Holds the real token of the shipped ServiceAccount."""
    return _installation[1]


@pytest.fixture
def kube(_installation):
    """The administrator's client. Whatever the test creates, edits or deletes is undone afterwards."""
    control_plane, _, checkpoint = _installation
    client = Kube(control_plane)
    yield client
    if control_plane.api_server.returncode is not None:
        control_plane.start_api_server()
    if any("/customresourcedefinitions/" in key and key.endswith(".bursar.dev") for key in checkpoint.restore()):
        eventually(lambda: client.request("GET", "/apis/bursar.dev/v1alpha1/schedulingpolicies"))
        eventually(lambda: client.request("GET", "/apis/bursar.dev/v1alpha1/rebalancerequests"))
    client.close()


@pytest.fixture
def _children(kube):
    """Processes to stop before the cluster is put back. pytest shows their logs if the test failed."""
    processes = []
    yield processes
    for process in processes:
        process.stop(timeout=10 if process.name in ("bursar", "kopf") else 0)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "_installation" in item.fixturenames:
            item.add_marker(pytest.mark.cluster)
        # Pages and examples are found, not listed, so they cannot carry the mark themselves.
        if item.name.endswith(("[devices.md]", "[devices.yaml]")) and "kube" in item.fixturenames:
            item.add_marker(pytest.mark.recent)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed:
        for process in getattr(item, "funcargs", {}).get("_children", ()):
            report.sections.append((f"log of {process.name} ({process.pid})", process.log()[-8000:]))
    return report


@pytest.fixture
def start_operator(control_plane, operator_kubeconfig, _children):
    def start(env=None, *, wait=True, kubeconfig=None, command=None):
        replica = Operator(control_plane, kubeconfig or operator_kubeconfig, env=env, command=command)
        _children.append(replica.process)
        return replica.wait_elected() if wait else replica

    return start


@pytest.fixture
def operator(start_operator):
    """One replica, synced and leading."""
    return start_operator()


@pytest.fixture
def start_webhook(kube, start_operator):
    """Installs the webhook and starts a replica."""

    def start(env=None, *, called=True):
        address = f"127.0.0.1:{free_port()}"
        kube.kubectl("apply", "-f", ROOT / "manifests/optional/webhook.yaml")
        if called:
            call_webhook_at(kube, address)
        replica = start_operator({"BURSAR_ADMISSION_ADDRESS": address, **(env or {})})
        replica.webhook = address
        return replica

    return start


@pytest.fixture
def scheduler_of(kube):
    """The scheduler that a pod would get."""

    def ask(body):
        path = kube.path("pods", None, body["metadata"]["namespace"])
        return kube.request("POST", path, body, dryRun="All")["spec"]["schedulerName"]

    ask.wait = lambda body, name: eventually(lambda: ask(body) == name)
    return ask


@pytest.fixture
def start_scheduler(control_plane, _children):
    def start(config=None, flags=()):
        _children.append(control_plane.start_scheduler(config, flags))
        return _children[-1]

    return start


@pytest.fixture
def start_controller_manager(control_plane, _children):
    def start(*controllers, flags=()):
        _children.append(control_plane.start_controller_manager(*controllers, flags=flags))
        return _children[-1]

    return start


@pytest.fixture
def start_kubelet(kube):
    started = []

    def start(**options):
        started.append(Kubelet(kube.control_plane, **options))
        return started[-1]

    yield start
    for each in started:
        each.stop()


@pytest.fixture
def kubelet(start_kubelet):
    """Finishes terminating pods at once."""
    return start_kubelet()


@pytest.fixture
def bursar(request):
    """Runs the installed command: as the administrator if the test uses `kube`, and otherwise with no cluster."""
    access = {"KUBECONFIG": str(request.getfixturevalue("kube").kubeconfig)} if "kube" in request.fixturenames else {}

    def run(*arguments, status=0, env=None, stdin="", cwd=None):
        result = subprocess.run(
            [SCRIPTS / "bursar", *map(str, arguments)],
            env={**os.environ, "COLUMNS": "200", **access, **(env or {})},
            input=stdin,
            cwd=cwd,
            capture_output=True,
            text=True,
            timeout=240,
            check=False,
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert status in (None, result.returncode), f"exit {result.returncode}\n{result.stdout}\n{result.stderr}"
        return result

    return run
