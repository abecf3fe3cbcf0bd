import csv
import json
import re
from fractions import Fraction
from random import Random

import pytest
import yaml

from tests.support import pod, policy

RESOURCES = ("cpu", "memory", "nvidia.com/gpu")


def write_table(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def read_table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.fixture
def trace(tmp_path):
    """Small and crowded, with many events at the same moment, so that every rule of the replay comes into play."""
    rng, gib = Random(1), 2**30
    sizes = [(4, 16 * gib, 0), (8, 16 * gib, 0), (16, 64 * gib, 0), (8, 32 * gib, 2)]
    nodes = [(f"n{number}", *rng.choice(sizes), rng.randint(1, 40) / 10, 6) for number in range(14)]
    pods = [
        (
            f"p{number}",
            start := 100 * rng.randrange(300),
            start + rng.choice([0, 100, 600, 600, 3000]),
            *(rng.choice([1, 1, 2, 4, 8, 17]), rng.randint(1, 12) * gib, int(rng.random() < 0.2)),
        )
        for number in range(400)
    ]
    return (
        *("--nodes", write_table(tmp_path / "nodes.csv", ["name", *RESOURCES, "price", "pods"], nodes)),
        *("--pods", write_table(tmp_path / "pods.csv", ["name", "start", "end", *RESOURCES], pods)),
    )


def audit(folder, fleet):
    """Checks the placements against the rules and works out the bill, from the three files alone."""
    nodes = {row["name"]: row for row in read_table(folder / "nodes.csv")}
    pods = sorted(read_table(folder / "pods.csv"), key=lambda row: (int(row["start"]), row["name"]))
    placed = {row["pod"]: row["node"] for row in read_table(folder / "out.csv")}
    assert placed.keys() == {row["name"] for row in pods}
    history = {name: [] for name in nodes}

    def fits(new, name):
        held = [new, *(each for each in history[name] if int(each["end"]) > int(new["start"]))]
        room = all(sum(int(each[key]) for each in held) <= int(nodes[name][key]) for key in RESOURCES)
        return room and len(held) <= int(nodes[name]["pods"])

    def waste_and_price(new, name):
        waste = sum(1 - Fraction(int(new[key]), int(nodes[name][key])) for key in ("cpu", "memory"))
        return waste, float(nodes[name]["price"])

    for new in pods:
        allowed = [name for name in nodes if fits(new, name)]
        if fleet == "autoscaled" and allowed:
            running = [name for name in allowed if any(int(p["end"]) + 600 > int(new["start"]) for p in history[name])]
            least = min(waste_and_price(new, name) for name in allowed)
            allowed = running or [name for name in allowed if waste_and_price(new, name) == least]
        assert placed[new["name"]] in (allowed or [""])
        if allowed:
            history[placed[new["name"]]].append(new)
    last = max(int(row["end"]) for row in pods)
    hours = {
        name: len({second for p in held for second in range(int(p["start"]), min(int(p["end"]) + 600, last))}) / 3600
        for name, held in history.items()
    }
    return {
        "bill": sum(hours[name] * float(nodes[name]["price"]) for name in nodes),
        "nodeHours": sum(hours.values()),
        "unplaced": list(placed.values()).count(""),
    }


@pytest.mark.parametrize("fleet", ["autoscaled", "standby"])
def test_the_placements_obey_the_rules_and_add_up_to_the_printed_bill(bursar, trace, tmp_path, fleet):
    result = bursar("simulate", *trace, "--fleet", fleet, "--placements", tmp_path / "out.csv", "-o", "json")
    printed, expected = json.loads(result.stdout), audit(tmp_path, fleet)
    (ours,) = printed["policies"]
    assert {key: ours[key] for key in expected} == pytest.approx(expected)
    assert 0 < ours["unplaced"] < 150
    assert result.stderr == ""


def test_with_no_files_it_ends_with_the_saving_on_the_sample(bursar):
    output = bursar("simulate").stdout
    bills = {name: float(bill.replace(",", "")) for name, bill in re.findall(r"(?m)^(\w+) +([\d,.]+) ", output)}
    default, packed = (f"{1 - bills['bursar'] / bills[name]:.1%}" for name in ("LeastAllocated", "MostAllocated"))
    assert output.splitlines()[-1] == (
        f"bursar saves {default} against kube-scheduler's default and {packed} against MostAllocated."
    )


@pytest.fixture
def policies(tmp_path):
    packing = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    priced = policy("[b]cheap", scores=["CheapestNode"], pricing={"sources": [{"rates": {"cpu": 1}}]})
    (tmp_path / "one.yaml").write_text(yaml.safe_dump_all([pod(), policy("packed", scores=[packing])]))
    (tmp_path / "two.json").write_text(json.dumps(priced))
    return "--policy", tmp_path / "one.yaml", "--policy", tmp_path / "two.json"


def test_each_policy_gets_its_own_bill(bursar, trace, policies):
    result = bursar("simulate", *trace, *policies, "-o", "json")
    printed = json.loads(result.stdout)
    packed, cheap = printed["policies"]
    assert packed | {"name": "MostAllocated"} == printed["baselines"][1]
    assert packed["savingPercent"]["MostAllocated"] == 0
    assert cheap["bill"] != packed["bill"]
    assert "leaves out spec.pricing" in result.stderr
    assert re.search(rf"\[b\]cheap +{cheap['bill']:,.2f} ", bursar("simulate", *trace, *policies).stdout)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        pytest.param("--nodes nodes.csv", 2, "both --nodes and --pods", id="one-file"),
        pytest.param("--nodes gone.csv --pods pods.csv", 1, "cannot read gone.csv", id="missing-file"),
        pytest.param(
            "--nodes nodes.csv --pods pods.csv --placements ./pods.csv", 2, "would be overwritten", id="own-input"
        ),
        pytest.param("--placements gone/out.csv", 2, "its folder does not exist", id="missing-folder"),
        pytest.param("--placements -", 2, "must name a file", id="standard-output"),
        pytest.param("--policy one.yaml --policy two.json --placements out.csv", 2, "single policy", id="two-policies"),
        pytest.param("--policy pods.csv", 1, "pods.csv holds no object", id="not-a-policy"),
    ],
)
def test_a_wrong_call_is_refused_and_writes_nothing(bursar, trace, policies, tmp_path, arguments, status, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in bursar("simulate", *arguments.split(), status=status, cwd=tmp_path).stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
