"""List prices, against servers on loopback."""

import gzip
import json
import tracemalloc

import pytest

from bursar._analysis.snapshot.file import read_snapshot
from bursar._analysis.snapshot.state import build_state
from bursar._cluster.node import Node
from bursar._pricing import download
from bursar._pricing.cloud import list_prices
from bursar._pricing.offline import price_nodes, read_prices
from tests.nodegroups.clusters import node_pool
from tests.pricing.clouds import (
    AWS_NODES,
    AWS_PRICES,
    AZURE_NODES,
    AZURE_PRICES,
    DECOYS,
    answer,
    offer_lines,
    offers,
    typed,
)
from tests.support import node, policy

VARIABLES = ("BURSAR_AWS_PRICES_URL", "BURSAR_AWS_SPOT_PRICES_URL", "BURSAR_AZURE_PRICES_URL")


@pytest.fixture
def clouds(serve, monkeypatch, tmp_path):
    server = serve(answer)
    for variable in VARIABLES:
        monkeypatch.setenv(variable, server.url)
    monkeypatch.setenv("BURSAR_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(download, "_FIRST_PAUSE_SECONDS", 0.01)
    return server


def fetch(*raws):
    result = price_nodes([Node.parse(raw) for raw in raws], table=read_prices("cloud"))
    return [each.price for each in result.nodes], result


def a_day_later(monkeypatch):
    later = list_prices.time.time() + 86400
    monkeypatch.setattr(list_prices.time, "time", lambda: later)


def test_both_clouds_price_every_kind_of_node_and_are_asked_once(clouds):
    for _ in range(2):
        prices, result = fetch(*AWS_NODES, *AZURE_NODES)
        assert (prices, result.notes, len(clouds.paths)) == (AWS_PRICES + AZURE_PRICES, [], 4)
    assert result.price_list.shape("g1.huge")[:3] == (96_000, 1152 * 2**30, 8)
    assert result.price_list.quote(Node.parse(typed("not-running", "g1.huge"))).price == 30


def test_network_is_used_only_when_asked_and_the_estimate_says_to_ask(clouds, bursar, tmp_path):
    (tmp_path / "nodes.json").write_text(json.dumps({"kind": "List", "items": AWS_NODES}))
    arguments = "snapshot", "--snapshot", tmp_path / "nodes.json"
    assert "add --prices cloud" in bursar("report", *arguments[1:], "-o", "json").stderr
    assert clouds.paths == []
    items = json.loads(bursar(*arguments, "--prices", "cloud").stdout)["items"]
    assert [float(item["metadata"]["annotations"]["bursar.dev/cost"]) for item in items] == AWS_PRICES


def test_throttling_and_a_cut_reply_are_retried_and_gzip_is_read(clouds):
    failures = [(429, {"x-ms-ratelimit-retailprices-retry-after": "0"}, b""), (200, {"Content-Length": "99"}, b"{")]
    clouds.body = lambda path: failures.pop() if failures else gzip.compress(answer(path))
    assert fetch(*AZURE_NODES)[0] == AZURE_PRICES


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        pytest.param((503, {}, b"private"), "HTTP 503", id="down"),
        pytest.param(b"<html>private</html>", "not valid JSON", id="other-server"),
        pytest.param(b'{"Items": []}', "holds no prices", id="empty"),
        pytest.param(b'{"Items": [], "NextPageLink": "?again"}', "pages repeat", id="endless"),
        pytest.param(gzip.compress(bytes(33 << 20), 1), "larger than the limit", id="large"),
    ],
)
def test_failure_keeps_the_last_prices_and_says_why(clouds, monkeypatch, reply, cause):
    fetch(*AZURE_NODES)
    a_day_later(monkeypatch)
    clouds.body = lambda _: reply
    prices, result = fetch(*AZURE_NODES)
    [note] = result.notes
    assert (prices, cause in note, "using those of" in note, "private" in note) == (AZURE_PRICES, True, True, False)


def test_type_that_a_new_reply_lacks_keeps_its_price(clouds, monkeypatch):
    fetch(*AWS_NODES)
    a_day_later(monkeypatch)
    clouds.body = lambda path: offers("0.25").replace(b"g1.huge", b"g2.huge") if path.endswith("csv") else answer(path)
    assert fetch(typed("a"), typed("b", "g1.huge"))[0] == [0.25, 30]


def test_slow_reply_is_given_up(clouds, monkeypatch):
    monkeypatch.setattr(download, "MOST_SECONDS", 0.2)
    clouds.body = lambda _: (429, {"Retry-After": "30"}, b"")
    assert "not done within the limit" in fetch(*AWS_NODES)[1].notes[0]


def test_offer_file_is_streamed(clouds):
    fetch(*AZURE_NODES)  # Imports are not what is measured.
    filler = offer_lines([DECOYS[0] | {"PriceDescription": "x" * 1000}] * 1000)
    clouds.body = lambda path: [offers(), *[filler] * 40] if path.endswith("csv") else answer(path)
    tracemalloc.start()
    try:
        assert fetch(*AWS_NODES)[0] == AWS_PRICES
        assert tracemalloc.get_traced_memory()[1] < 8 * 2**20
    finally:
        tracemalloc.stop()


def test_proxy_is_used_unless_no_proxy_names_the_host(clouds, serve, monkeypatch):
    proxy = serve(answer)
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    assert (fetch(*AWS_NODES)[0], len(proxy.paths), clouds.paths) == (AWS_PRICES, 2, [])
    monkeypatch.setenv("no_proxy", "127.0.0.0/8")
    assert (fetch(*AZURE_NODES)[0], len(proxy.paths)) == (AZURE_PRICES, 2)


def test_label_that_is_no_region_is_never_sent(clouds):
    raws = typed("a", region="x' or 1", providerID="azure:///a"), typed("b", region="..", providerID="aws:///b"), node()
    assert (fetch(*raws)[1].estimated, clouds.paths) == (True, [])


def in_zone(name, zone, region="xx-west-1", **fields):
    return typed(name, region=region, labels={"topology.kubernetes.io/zone": zone}, **fields)


def test_local_zone_and_china_have_offer_files_of_their_own(clouds):
    own = {
        "/offers/v1.0/aws/AmazonEC2/current/xx-west-1-lax-1/index.csv": ("0.24", b"xx-west-1-lax-1"),
        "/offers/v1.0/cn/AmazonEC2/current/cn-north-1/index.csv": ("1.4", b"cn-north-1"),
    }
    clouds.body = lambda at: offers(own[at][0]).replace(b"xx-west-1", own[at][1]) if at in own else answer(at)
    prices, result = fetch(
        in_zone("parent", "xx-west-1a"),
        in_zone("local", "xx-west-1-lax-1a"),
        in_zone("china", "cn-north-1a", "cn-north-1"),
        in_zone("local-spot", "xx-west-1-lax-1a", spot=True),
        in_zone("china-spot", "cn-north-1a", "cn-north-1", spot=True),
        in_zone("unlisted", "xx-west-1-den-1a"),
    )
    assert list(map(str, prices)) == ["0.2", "0.24", "1.4", "nan", "nan", "nan"]
    assert "for china-spot, local-spot, the source cloud has no spot price" in str(result.notes)
    assert "no price for xx-west-1-den-1, only for its parent region" in str(result.notes)


@pytest.mark.parametrize("accepted", [False, True])
def test_regions_lowest_spot_price_starts_no_launch_unless_it_is_accepted(clouds, bursar, tmp_path, accepted):
    pooled = {"karpenter.sh/nodepool": "default", "topology.kubernetes.io/zone": "xx-west-1a"}
    pool = node_pool(requirements={"karpenter.sh/capacity-type": ["spot"]})
    items = [typed("a", spot=True, labels=pooled), pool, policy(pricing={"launchAtLowestSpotPrice": accepted})]
    (tmp_path / "cluster.json").write_text(json.dumps({"kind": "List", "items": items}))
    taken = bursar("snapshot", "--snapshot", tmp_path / "cluster.json", "--prices", "cloud")
    assert "for a, the spot price is the lowest of the region's zones" in taken.stderr
    (tmp_path / "priced.json").write_text(taken.stdout)
    [group] = build_state(read_snapshot(str(tmp_path / "priced.json"))).node_groups()
    assert (group.price, group.can_add > 0, "region's lowest" in group.unavailable) == (0.07, accepted, not accepted)


def test_node_to_be_bought_in_a_local_zone_does_not_take_its_parents_price(tmp_path):
    zones = ["xx-west-1a", "xx-west-1b", "xx-west-1-lax-1a"]
    running = typed("a", labels={"karpenter.sh/nodepool": "default", "topology.kubernetes.io/zone": zones[0]})
    running["metadata"]["annotations"] = {"bursar.dev/cost": "0.2", "bursar.dev/cost-source": "cloud"}
    items = [running, node_pool(requirements={"topology.kubernetes.io/zone": zones})]
    (tmp_path / "cluster.json").write_text(json.dumps({"kind": "List", "items": items}))
    groups = build_state(read_snapshot(str(tmp_path / "cluster.json"))).node_groups()
    prices = {group.template.labels["topology.kubernetes.io/zone"]: str(group.price) for group in groups}
    assert [prices[zone] for zone in zones] == ["0.2", "0.2", "nan"]
