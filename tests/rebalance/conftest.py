import os
import subprocess
import sys

import pytest

from tests.rebalance.executor import Executor
from tests.rebalance.scene import start_scene


@pytest.fixture
def scene(request, start_operator):
    return start_scene(request, start_operator)


@pytest.fixture
def stage(request, kube, operator_kubeconfig):
    """A scene whose `operator` is the executor, in this process."""
    kube.delete("deployments", "bursar", "bursar-system")  # Its pods would never start here.
    started = start_scene(request, lambda: Executor(operator_kubeconfig))
    started.grant("rebalancer", "replacer")
    yield started
    started.operator.close()


@pytest.fixture
def start_apply(kube):
    started = []

    def start(*flags):
        command = [sys.executable, "-m", "bursar", "rebalance", "--apply", *flags]
        env = os.environ | {"KUBECONFIG": str(kube.kubeconfig)}
        started.append(subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
