import subprocess
import sys

import psutil
import pytest

from bursar._errors import BursarError
from bursar._sandbox import programs
from tests.support import eventually, namespace, node, pod
from tests.support.checkpoint import Checkpoint


def test_objects_and_tokens_survive_a_restart_of_the_api_server(kube, operator_kubeconfig):
    kube.create(node("kept"))
    kube.control_plane.restart_api_server()
    assert kube.kubectl("get", "nodes", "-o", "name", f"--kubeconfig={operator_kubeconfig}") == "node/kept\n"


def test_a_checkpoint_undoes_creations_edits_and_deletions(kube):
    checkpoint = Checkpoint(kube.control_plane)
    kube.create(namespace("team"), pod(namespace="team", metadata={"finalizers": ["example.com/hold"]}))
    kube.create_many(node(f"n{number}") for number in range(20))
    kube.patch("clusterroles", "bursar", {"rules": []})
    kube.delete("serviceaccounts", "bursar", "bursar-system")
    checkpoint.restore()
    assert kube.list("pods") == kube.list("nodes") == []
    assert not kube.exists("namespaces", "team")
    assert kube.get("clusterroles", "bursar")["rules"]
    assert kube.exists("serviceaccounts", "bursar", "bursar-system")


def test_the_fake_kubelet_runs_and_finishes_pods(kube, start_kubelet):
    start_kubelet(run_pods=True)
    kube.create(node(), pod(nodeName="node"))
    eventually(lambda: kube.get("pods", "pod")["status"]["phase"] == "Running")
    kube.delete("pods", "pod", grace=300)
    eventually(lambda: not kube.exists("pods", "pod"))


def test_a_child_dies_when_its_parent_is_killed(tmp_path):
    script = (
        "import pathlib, sys; from bursar._sandbox.process import Process;"
        "child = Process(['sleep', '600'], pathlib.Path(sys.argv[1])); print(child.pid, flush=True); child.wait(600)"
    )
    with subprocess.Popen([sys.executable, "-c", script, tmp_path / "log"], stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.kill()

    def dead():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(dead)


def test_programs_in_kubebuilder_assets_are_preferred(tmp_path, monkeypatch):
    (tmp_path / "etcd").touch()
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    assert programs.kubernetes_program("etcd") == tmp_path / "etcd"


def test_a_failed_install_names_the_way_out(tmp_path, monkeypatch):
    (tmp_path / "not-a-folder").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "not-a-folder"))
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    with pytest.raises(BursarError, match=r"(?s)cannot install etcd.*KUBEBUILDER_ASSETS"):
        programs.kubernetes_program("etcd")
