"""`bursar simulate --snapshot`."""

import json

import pytest

from tests.analysis.report.clusters import ZONE, deployed
from tests.consolidation.test_bookings import buffer, request, template
from tests.support import node, pod, policy

MOVABLE = {"owner": "Job", "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}
POOL = {"eks.amazonaws.com/nodegroup": "pool"}


@pytest.fixture
def run(bursar, tmp_path):
    def run(*arguments, status=0, **files):
        for name, content in files.items():
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return bursar(*arguments, *(f"--{name}={tmp_path / name}" for name in files), status=status)

    return run


def scattered(*more, pods=3, scheduler="bursar", **fields):
    """Four nodes, the first of which have a small pod each."""
    bound = [pod(f"p{n}", cpu=1, nodeName=f"n{n}", schedulerName=scheduler, **MOVABLE) for n in range(pods)]
    return {"kind": "List", "items": [*(node(f"n{n}", **fields) for n in range(4)), *bound, *more]}


def test_the_bill_is_set_beside_that_after_the_plan_of_rebalance(run, tmp_path):
    files = {"snapshot": scattered(pod("pending")), "prices": "node,price\nn0,4\nn1,3\nn2,1\nn3,2\n"}
    result = run("simulate", "--rebalance", "--placements", tmp_path / "placed.csv", "-o", "json", **files)
    answer = json.loads(result.stdout)
    assert [answer[key]["bill"] for key in ("now", "withoutEmptyNodes", "rebalance")] == [10, 8, 1]
    assert (answer["rebalance"]["evictions"], answer["rebalance"]["savingPercent"]) == (2, {"now": 90})
    assert answer["plan"] == json.loads(run("rebalance", "-o", "json", **files).stdout)
    assert (tmp_path / "placed.csv").read_text().split() == ["pod,node", *(f"default/p{n},n2" for n in range(3))]
    assert "1 pending pod" in result.stderr


@pytest.mark.parametrize(("pods", "least", "left"), [(1, 0, 1), (1, 3, 3), (3, 2, 2)])
def test_a_group_keeps_its_minimum_even_of_empty_nodes(run, pods, least, left):
    groups = policy(nodeGroups=[{"name": "*", "minSize": least}])
    answer = json.loads(
        run("simulate", "-o", "json", snapshot=scattered(groups, pods=pods, price=1, labels=POOL)).stdout
    )
    assert (answer["rebalance"]["nodes"], answer["rebalance"]["bill"]) == (left, left)


def test_an_empty_node_that_is_being_removed_is_off_the_bill(run):
    going = node("going", price=5, taints=[{"key": "bursar.dev/emptied", "effect": "PreferNoSchedule"}])
    answer = json.loads(run("simulate", "-o", "json", snapshot=scattered(going, pods=4, price=1)).stdout)
    assert (answer["now"]["bill"], answer["withoutEmptyNodes"]["bill"]) == (9, 4)


@pytest.mark.parametrize("booking", [buffer(1), request("Provisioned")], ids=["buffer", "request"])
def test_an_empty_node_whose_room_is_booked_is_no_saving(run, booking):
    nodes = [node("busy", cpu=4, price=1), node("booked", cpu=8, price=2), node("idle", cpu=4, price=4)]
    snapshot = {"kind": "List", "items": [*nodes, pod(cpu=1, nodeName="busy"), template("6"), booking]}
    answer = json.loads(run("simulate", "-o", "json", snapshot=snapshot).stdout)
    assert [answer[key]["bill"] for key in ("now", "withoutEmptyNodes", "rebalance")] == [7, 3, 3]
    assert json.loads(run("report", "-o", "json", snapshot=snapshot).stdout)["headline"]["saving"] == 4


def test_a_node_that_a_repair_vacates_is_off_the_bill(run):
    nodes = [node(name, price=1, labels={ZONE: name[0]}) for name in ("a1", "a2", "b1")]
    anchors = [pod(f"on-{name}", nodeName=name) for name in ("a2", "b1")]
    only_repairs = policy(rebalance={"interval": "5m", "minSaving": 5})
    snapshot = {"kind": "List", "items": [*nodes, *anchors, *deployed("web", "a1", "a2"), only_repairs]}
    answer = json.loads(run("simulate", "-o", "json", snapshot=snapshot).stdout)
    assert [each["vacated"] for each in answer["plan"]["repairs"]] == [["a1"]]
    assert (answer["rebalance"]["nodes"], answer["rebalance"]["bill"]) == (2, 2)


def test_it_says_what_handing_pods_over_would_give(run):
    output = run("simulate", snapshot=scattered(scheduler="default-scheduler", price=1)).stdout
    rows = [" ".join(line.split()) for line in output.splitlines()]
    assert rows[-2:] == ["rebalanced 3.000 0 2,190 3 25.0%", "once handed over 1.000 2 730 1 75.0%"]
    assert "schedulerName: bursar" in output


@pytest.mark.parametrize("files", [{"prices": ""}, {"snapshot": "", "nodes": "", "pods": ""}], ids=["prices", "both"])
def test_inputs_that_do_not_go_together_are_refused(run, files):
    assert "--snapshot" in run("simulate", status=2, **files).stderr
