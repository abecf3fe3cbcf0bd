"""bursar beside other handlers in one `kopf run`, and on a kopf that lacks what it patches."""

from tests.support import eventually, policy

NEIGHBOUR = """
import kopf

@kopf.timer("v1", "configmaps", interval=60, labels={"watched": "yes"})
def tick(**_):
    pass
"""
KOPF = ["kopf", "run", "-A", "--standalone"]


def test_another_timer_keeps_its_finalizer_and_a_policy_gets_none(kube, start_operator, tmp_path):
    (tmp_path / "neighbour.py").write_text(NEIGHBOUR)
    kube.create(
        policy(), {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c", "labels": {"watched": "yes"}}}
    )
    start_operator(kubeconfig=kube.kubeconfig, command=[*KOPF, tmp_path / "neighbour.py", "-m", "bursar.handlers"])
    eventually(lambda: kube.get("configmaps", "c")["metadata"].get("finalizers"))
    kube.wait_policy()
    assert "finalizers" not in kube.get("schedulingpolicies", "bursar")["metadata"]


def test_a_kopf_that_lacks_a_patched_part_is_refused_by_name(start_operator, tmp_path):
    (tmp_path / "other_kopf.py").write_text("from kopf._cogs.clients import watching\ndel watching.watch_objs\n")
    replica = start_operator(command=[*KOPF, tmp_path / "other_kopf.py", "-m", "bursar.handlers"], wait=False)
    assert eventually(lambda: replica.process.returncode) == 1
    assert "lacks a part that bursar relies on" in replica.log()
    assert "watch_objs" in replica.log()
    assert "Traceback" not in replica.log()
