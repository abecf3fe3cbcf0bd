"""Sheets with many rows or columns for a type, and what is said when a price is doubtful."""

import json
import math

import pytest

from bursar._api.pricing import Pricing
from bursar._cluster.node import Node
from bursar._pricing.formats.config_map import read_config_map
from bursar._pricing.formats.detection import parse_table
from bursar._pricing.offline import price_nodes, read_prices
from tests.pricing.clouds import AWS_NODES, AZURE_NODES, AZURE_PRICES, DECOYS, azure_items, offer_lines, offers, typed
from tests.support import node

NONE = math.nan
GPU = "nvidia.com/gpu"
ZONE, ZONE_ID = "topology.kubernetes.io/zone", "topology.k8s.aws/zone-id"
SKYPILOT = "InstanceType,vCPUs,MemoryGiB,AcceleratorName,AcceleratorCount,Region,AvailabilityZone,Price,SpotPrice\n"


def priced(table, *raws, **pricing):
    table = parse_table(table, "f") if isinstance(table, str) else table
    assert table is None or table.problems == []
    result = price_nodes([Node.parse(raw) for raw in raws], table=table, pricing=Pricing.model_validate(pricing))
    return pytest.approx([each.price for each in result.nodes], nan_ok=True), " / ".join(result.notes)


def azure_columns(separator):
    rows = [azure_items()[0], *(item.values() for item in azure_items())]
    return "\n".join(separator.join("" if cell is None else str(cell) for cell in row) for row in rows)


@pytest.mark.parametrize(
    ("text", "prices", "note"),
    [
        pytest.param(
            offers().decode(),
            [0.2, 0.35, NONE, NONE],
            "for aws-both, aws-spot, the source table has no spot price",
            id="offer",
        ),
        pytest.param("type,price\nx1.big,0.2", [0.2] * 4, "no spot price, so the one price", id="one-column"),
        pytest.param("type,price,spot price\nx1.big,2,1", [2, 2, 1, 1], "no Windows price", id="no-windows"),
        pytest.param("type,Linux,Windows,Linux spot,Windows spot\nx1.big,1,2,3,4", [1, 2, 3, 4], "", id="wide"),
        pytest.param("type,os,price\nx1.big,RHEL,9\nx1.big,Linux,1\nx1.big,Windows,2", [1, 2, 1, 2], "", id="long"),
    ],
)
def test_each_kind_of_node_gets_its_own_price_or_a_note(text, prices, note):
    found, notes = priced(text, *AWS_NODES)
    assert (found, note in notes) == (prices, True)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(json.dumps({"Items": azure_items()}), id="reply"),
        pytest.param("\n".join(json.dumps({"Items": [item]}) for item in azure_items()), id="pages"),
        pytest.param(json.dumps(azure_items()), id="items"),
        pytest.param(azure_columns(","), id="columns"),
        pytest.param(azure_columns(";").replace("0.", "0,"), id="german-columns"),
    ],
)
def test_azure_prices_read_the_same_in_every_form(text):
    assert priced(text, *AZURE_NODES) == (AZURE_PRICES, "")


def test_offer_file_past_the_limit_of_other_tables_is_read(tmp_path):
    (tmp_path / "index.csv").write_bytes(offers() + offer_lines([DECOYS[0] | {"SKU": "x" * 9000}]) * 4000)
    assert priced(read_prices(str(tmp_path / "index.csv")), *AWS_NODES[:2])[0] == [0.2, 0.35]


def test_zone_ids_are_matched_to_their_label_and_never_to_a_zones_name():
    text = SKYPILOT + "x1.big,8,32,,,xx-west-1,xxw1-az1,0.2,0.05\nx1.big,8,32,,,xx-west-1,xxw1-az2,0.2,0.06\n"
    second = typed("a", spot=True, labels={ZONE: "xx-west-1a", ZONE_ID: "xxw1-az2"})
    assert priced(text, second, typed("no-id", labels={ZONE: "xx-west-1b"})) == ([0.06, 0.2], "")


def test_gcp_machine_types_have_no_price_where_they_give_0_or_repeat_one():
    text = "name,region,vCpus,memoryGB,acceleratorCount,hour,hourSpot,month\n"
    text += "e9-a,r1,2,8,0,0.07,0.02,51\ne9-b,r1,2,8,0,0.1,0.1,73\ne9-c,r1,2,8,0,0,0,0\n"
    raws = [
        typed(f"{name}-{spot}".lower(), name, "r1", spot=spot) for name in ("e9-a", "e9-b", "e9-c") for spot in (0, 1)
    ]
    prices, notes = priced(text, *raws, typed("attached", "e9-a", "r1", resources={GPU: 1}))
    assert prices == [0.07, 0.02, 0.1, NONE, NONE, NONE, 0.07]
    assert "for attached, the source table has no price for the attached GPUs" in notes


def test_skypilot_adds_the_rows_of_gpus_to_that_of_the_machine(serve):
    text = SKYPILOT + "a9,12,85,,,r1,,1,0.3\n,,,A100,1,r1,,3,1\n,,,A100,2,r1,,6,2\n,,,A100-80GB,1,r1,,4,1.5\n"

    def gpus(name, model, **fields):
        return typed(name, "a9", "r1", labels={"cloud.google.com/gke-accelerator": model}, resources={GPU: 2}, **fields)

    raws = gpus("a", "nvidia-tesla-a100"), gpus("b", "nvidia-a100-80gb", spot=True), gpus("c", "nvidia-l4")
    assert priced(read_prices(serve(text.encode()).url), *raws)[0] == [7, 3.3, NONE]


@pytest.mark.parametrize(
    ("data", "hours", "prices", "warns"),
    [
        pytest.param({"CPU": "73", "RAM": "7.3", "spotCPU": "7.3"}, None, [0.56, 0.2], False, id="monthly"),
        pytest.param({"CPU": "1.25", "RAM": "0"}, None, [5 / 730] * 2, False, id="the-charts-default"),
        pytest.param({"CPU": "0.1", "RAM": "0.01"}, None, [0.56] * 2, True, id="written-by-the-hour"),
        pytest.param({"CPU": "5"}, 1, [20] * 2, False, id="stated-hourly"),
        pytest.param({"CPU": "0.73"}, 730, [0.004] * 2, False, id="stated-monthly"),
        pytest.param({"CPU": "73", "GPU": "730", "spotGPU": "0.3"}, None, [1.4, 0.7], False, id="spot-gpu-is-hourly"),
    ],
)
def test_opencosts_own_keys_are_by_the_month(data, hours, prices, warns):
    raw = {"metadata": {"name": "c"}, "data": data | {"spotLabel": "pool", "spotLabelValue": "cheap"}}
    [table] = read_config_map(raw, hours=hours).values()
    found, notes = priced(table, *(node(pool, labels={"pool": pool}, resources={GPU: 1}) for pool in ("main", "cheap")))
    assert (found, "as hourly" in notes) == (prices, warns)


@pytest.mark.parametrize(
    ("raw", "resources", "price"),
    [
        pytest.param(node(resources={GPU: 4}, labels={f"{GPU}.count": "1"}), {GPU: 2}, 2, id="time-sliced"),
        pytest.param(node(resources={"nvidia.com/mig-1g.5gb": 7}), {GPU: 2}, 2, id="mig"),
        pytest.param(
            node(resources={"nvidia.com/mig-1g.5gb": 7}), {GPU: 2, "nvidia.com/mig-1g.5gb": 1}, 7, id="slices"
        ),
        pytest.param(node(resources={"amd.com/gpu": 2, "rdma/hca": 9}), {}, 10, id="any-accelerator"),
        pytest.param(node(resources={"example.com/fpga": 1}), {}, 5, id="added-by-the-policy"),
        pytest.param(node(resources={GPU: 1}, labels={"mine": "cheap"}), {}, 1, id="own-spot-label"),
    ],
)
def test_rates_charge_for_physical_accelerators(raw, resources, price):
    rates = {"accelerator": 5, "resources": resources, "spot": {"accelerator": 1}}
    pricing = {"sources": [{"rates": rates}], "accelerators": ["example.com/fpga"], "spotLabels": {"mine": "cheap"}}
    assert priced(None, raw, **pricing) == ([price], "")


def test_virtual_node_has_no_price_and_an_idle_adjustment_is_named():
    raws = node("real"), node("virtual", cpu="10k", labels={"type": "virtual-kubelet"})
    prices, notes = priced("type,price\n*,1", *raws, adjustments=[{"nodeSelector": {"pool": "a"}, "prepaid": True}])
    assert prices == [1, NONE]
    assert "adjustments[0] matches no node: none has the labels pool=a" in notes
    assert "billed by the pod" in notes


def test_check_says_what_to_do_with_a_sheet_that_kubectl_cannot_apply(bursar):
    text = "type,price\n" + "".join(f"{n:060},1\n" for n in range(4200))
    assert "--server-side" in bursar("prices", "check", "-", stdin=text).stderr
