"""List prices, against servers on loopback."""

import gzip
import json
import tracemalloc

import pytest

from bursar._cluster.node import Node
from bursar._pricing import download
from bursar._pricing.cloud import list_prices
from bursar._pricing.offline import price_nodes, read_prices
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
from tests.support import node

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
    assert "add --prices cloud" in bursar("report", *arguments[1:], "-o", "json", cwd=tmp_path).stderr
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
