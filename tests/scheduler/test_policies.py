"""Editing a SchedulingPolicy steers the running operator."""

import asyncio

import yaml

from bursar._api.crd import crd_yaml
from bursar._kube.client import Client
from bursar._kube.credentials import Credentials
from bursar._operator.policies import Policies
from tests.support import ROOT, eventually, node, pod, policy

SPREAD = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "LeastAllocated"}}}


def two_nodes(kube):
    kube.create(node("cheap", cpu="2", price=0.1), node("roomy", cpu="64", memory="256Gi", price=2))


def placed(kube, name, **spec):
    kube.create(pod(name, **spec))
    return kube.wait_bound(name)


def edit(kube, name, *, ready=True, **spec):
    kube.patch("schedulingpolicies", name, {"spec": spec})
    return kube.wait_policy(name, ready=ready)


def test_edit_flips_the_choice_and_a_bad_edit_changes_nothing_even_after_a_restart(kube, start_operator):
    two_nodes(kube)
    operator = start_operator()
    kube.create(policy("bursar", scores=["CheapestNode"]))
    kube.wait_policy("bursar")
    assert placed(kube, "a") == "cheap"

    edit(kube, "bursar", scores=[SPREAD])
    assert placed(kube, "b") == "roomy"

    refused = edit(kube, "bursar", ready=False, scores=[{"name": "CheapestNod"}])
    assert (
        'spec.scores[0].name: "CheapestNod" is not a known plugin; did you mean "CheapestNode"?' in refused["message"]
    )
    assert placed(kube, "c") == "roomy"

    operator.stop()
    start_operator()
    assert placed(kube, "d") == "roomy"


def test_policies_run_side_by_side_and_a_name_stays_with_its_holder(kube, operator):
    two_nodes(kube)
    kube.create(policy("a", scores=["CheapestNode"]), policy("b", scores=[SPREAD]))
    kube.wait_policy("a"), kube.wait_policy("b")

    refused = edit(kube, "a", ready=False, schedulerName="b")

    assert 'spec.schedulerName: "b" is already taken by the policy "b"' in refused["message"]
    assert (placed(kube, "x", schedulerName="a"), placed(kube, "y", schedulerName="b")) == ("cheap", "roomy")
    kube.delete("schedulingpolicies", "b")
    kube.wait_policy("a")
    assert placed(kube, "z", schedulerName="b") == "cheap"


def test_new_or_edited_policy_wakes_the_pods_that_wait_for_it(kube, operator):
    kube.create(node("n", unschedulable=True), pod("p", schedulerName="late"), policy("late"))
    kube.wait_unschedulable("p")
    edit(kube, "late", filters=[{"name": "NodeUnschedulable", "enabled": False}])
    assert eventually(lambda: kube.node_of("p"), timeout=15) == "n"


def test_kubectl_shows_columns_and_explains_fields(kube, operator):
    kube.create(policy("batch", scores=["CheapestNode"]))
    kube.wait_policy("batch")
    header, row = kube.kubectl("get", "schedulingpolicies", "-o", "wide").splitlines()
    assert header.split() == ["NAME", "SCHEDULER", "READY", "PRICED", "AGE", "MESSAGE", "WARNING", "SCORES"]
    assert row.split()[:3] == ["batch", "batch", "True"]
    assert "multiplied" in eventually(lambda: kube.kubectl("explain", "schedulingpolicy.spec.scores.weight"))
    assert not kube.get("schedulingpolicies", "batch")["metadata"].get("finalizers")


def test_crd_file_is_current():
    for plural in ("schedulingpolicies", "rebalancerequests"):
        assert (ROOT / f"crds/{plural}.yaml").read_text() == crd_yaml(plural), "run `make generate`"


def test_every_field_of_the_crd_has_a_description():
    def undescribed(schema, path):
        for name, field in schema.get("properties", {}).items():
            if not field.get("description"):
                yield f"{path}.{name}"
            yield from undescribed(field.get("items", field), f"{path}.{name}")

    schema = yaml.safe_load(crd_yaml())["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    assert list(undescribed(schema, "")) == []


def test_reading_policies_stops_when_cancelled_just_as_one_changes(control_plane):
    async def cancelled():
        async with Client(Credentials(str(control_plane.kubeconfig), None)) as client:
            policies = Policies(client)
            reading = asyncio.create_task(policies.run())
            await policies.synced.wait()
            policies.note_change()
            await asyncio.sleep(0)
            reading.cancel()
            await asyncio.wait([reading], timeout=10)
            return reading.cancelled()

    assert asyncio.run(cancelled())
