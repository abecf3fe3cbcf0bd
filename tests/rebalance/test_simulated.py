"""`bursar simulate` with the rebalancer on, and on a snapshot."""

import json

import pytest

from tests.support import node, pod, policy

# Each node is filled by a pod that ends after an hour and one that runs for ten.
NODES = "name,cpu,memory,price\na,4,16Gi,1\nb,4,16Gi,2\n"
PODS = "name,start,end,cpu,memory\np1,0,3600,3,1Gi\np2,0,36000,1,1Gi\np3,1,3600,3,1Gi\np4,1,36000,1,1Gi\n"


@pytest.fixture
def simulate(bursar, tmp_path):
    def run(*flags, status=0, **files):
        for name, content in files.items():
            (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return bursar("simulate", *flags, *(f"--{name}={tmp_path / name}" for name in files), status=status)

    return run


@pytest.mark.parametrize(
    ("flags", "spec", "dear_until", "evictions"),
    [
        ([], {"rebalance": {"interval": "2h"}}, 36000, None),
        (["--rebalance"], {}, 3600 + 600, 1),
        (["--rebalance"], {"rebalance": {"interval": "2h"}}, 7200 + 600, 1),
        (["--rebalance"], {"rebalance": {"interval": "7s"}}, 3605 + 600, 1),
        (["--rebalance"], {"rebalance": {"interval": "2h", "minSaving": 3}}, 36000, 0),
    ],
    ids=["off", "default interval", "the policy's interval", "short interval", "not worth it"],
)
def test_a_replay_pays_for_the_dear_node_until_it_is_emptied(simulate, flags, spec, dear_until, evictions):
    answer = json.loads(simulate(*flags, "-o", "json", nodes=NODES, pods=PODS, policy=policy(**spec)).stdout)
    assert answer["policies"][0]["bill"] == pytest.approx(10 + 2 * (dear_until - 1) / 3600)
    assert answer["policies"][0].get("evictions") == evictions


def test_the_evictions_stand_beside_the_bill(simulate):
    rows = [line.split()[:3] for line in simulate("--rebalance", nodes=NODES, pods=PODS).stdout.splitlines()]
    assert ["POLICY", "BILL", "EVICTIONS"] in rows
    assert ["bursar", "12.33", "1"] in rows


def scattered(**fields):
    movable = {"owner": "Job", "annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}
    pods = [pod(f"p{n}", cpu=1, nodeName=f"n{n}", schedulerName="other", **movable) for n in range(3)]
    return {"kind": "List", "items": [*(node(f"n{n}", **fields) for n in range(4)), *pods, pod("pending")]}


def test_a_snapshot_is_packed_afresh_at_the_given_prices(simulate, tmp_path):
    prices, placed = "node,price\nn0,4\nn1,3\nn2,1\nn3,2\n", tmp_path / "placed.csv"
    result = simulate("--rebalance", "--placements", placed, "-o", "json", snapshot=scattered(), prices=prices)
    answer = json.loads(result.stdout)
    assert (answer["now"]["bill"], answer["policies"][0]["bill"]) == (10, 1)
    assert answer["policies"][0]["savingPercent"] == {"now": 90}
    assert (answer["rebalance"]["bill"], answer["rebalance"]["evictions"]) == (1, 2)
    assert placed.read_text().split() == ["pod,node", "default/p0,n2", "default/p1,n2", "default/p2,n2"]
    assert "1 pending pod" in result.stderr


def test_on_a_standby_fleet_the_default_scheduler_spreads_a_snapshot(simulate):
    rows = [line.split() for line in simulate("--fleet", "standby", snapshot=scattered(price=1)).stdout.splitlines()]
    assert ["LeastAllocated", "3.000", "2,190", "3", "0", "25.0%"] in rows
    assert ["bursar", "1.000", "730", "1", "0", "75.0%"] in rows


@pytest.mark.parametrize("files", [{"prices": ""}, {"snapshot": "", "nodes": "", "pods": ""}], ids=["prices", "both"])
def test_inputs_that_do_not_go_together_are_refused(simulate, files):
    assert "--snapshot" in simulate(status=2, **files).stderr
