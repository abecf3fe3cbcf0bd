"""A package that is installed on its own adds plugins through the entry point."""

import subprocess
import sys

from tests.support import ROOT, eventually, node, pod, policy


def test_example_package_adds_a_filter_and_a_score(kube, start_operator, tmp_path):
    install = [sys.executable, "-m", "uv", "pip", "install", "--quiet", "--no-deps", "--python", sys.executable]
    subprocess.run([*install, "--target", tmp_path, ROOT / "examples/plugin"], check=True)
    for name, grams in {"coal": "900", "gas": "400", "wind": "20"}.items():
        kube.create(node(name, cpu="1", labels={"example.com/carbon": grams}))
    kube.create(policy("bursar", filters=[{"name": "LowCarbon", "args": {"mostGrams": 450}}], scores=["LowCarbon"]))
    start_operator(env={"PYTHONPATH": str(tmp_path)})

    for name, expected in (("first", "wind"), ("second", "gas")):
        kube.create(pod(name, cpu="1"))
        assert kube.wait_bound(name) == expected
    kube.create(pod("third", cpu="1"))
    eventually(lambda: "1 node(s) ran on a dirty grid, 2 Insufficient cpu" in kube.wait_unschedulable("third"))
