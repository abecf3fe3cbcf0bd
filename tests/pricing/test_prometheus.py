import asyncio
import gzip
import json
import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bursar._api.pricing import MAX_PRICE, PrometheusSource
from bursar._errors import BursarError
from bursar._pricing.prometheus import MAX_REPLY, query_prices, read_reply


def ask(url, token=None, timeout=60, **fields):
    return asyncio.run(query_prices(PrometheusSource(url=url, **fields), token, timeout=timeout))


def test_real_prometheus_gives_prices_or_the_cause_of_none(prometheus):
    samples = ask(prometheus.url)
    assert (samples.prices, samples.problems) == ({"a": 0.096, "b": 0.5}, ["node 'c': 'NaN' is not a price"])
    assert ask(f"{prometheus.url}/api/v1/query", query="node_total_hourly_cost[1m]").prices == samples.prices
    own = 'node_total_hourly_cost{node!="&x=#"} + 1'
    assert ask(prometheus.url + "/", query=own, node_label="instance_type").prices == {"m5.large": 1.096}
    for query, cause in {
        "sum(": "the query failed: .*parse error",
        "1": "a single value",
        "no_such_gauge": "matches no series",
        "up": "no series has the label 'node'",
        "-node_total_hourly_cost": "is not a price",
    }.items():
        with pytest.raises(BursarError, match=cause):
            ask(prometheus.url, query=query)
    prometheus.stop()
    with pytest.raises(BursarError, match="cannot connect"):
        ask(prometheus.url)


def test_token_does_not_follow_a_redirect(serve):
    elsewhere = serve()
    first = serve(status=302, headers={"Location": elsewhere.url})
    with pytest.raises(BursarError, match="redirects are not followed"):
        ask(first.url, "token")
    assert (first.requests[0]["Authorization"], elsewhere.requests) == ("Bearer token", [])


def test_reply_that_unpacks_past_the_limit_is_refused(serve):
    server = serve(gzip.compress(b" " * (MAX_REPLY + 1)), headers={"Content-Encoding": "gzip"})
    with pytest.raises(BursarError, match="larger than the limit of 16 MiB"):
        ask(server.url)


def test_what_another_kind_of_server_says_is_not_repeated(serve):
    with pytest.raises(BursarError, match=r"^HTTP 500: the reply is not one of Prometheus$"):
        ask(serve(b'{"error": "something private"}', status=500).url)


def test_silent_server_times_out():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(BursarError, match="no answer within"):
        ask(f"http://127.0.0.1:{silent.getsockname()[1]}", timeout=0.1)


ANY = st.recursive(
    st.none() | st.integers() | st.sampled_from(["a", "1", "-1", "NaN", "+Inf", "1e99"]), st.lists, max_leaves=4
)
PAIR = ANY | st.tuples(ANY, ANY)
SERIES = st.fixed_dictionaries(
    {"metric": ANY | st.fixed_dictionaries({"node": ANY})}, optional={"value": PAIR, "values": st.lists(PAIR)}
)


@settings(derandomize=True, deadline=None)
@given(st.lists(ANY | SERIES, max_size=3))
def test_any_reply_gives_sound_prices_or_a_message(result):
    body = json.dumps({"status": "success", "data": {"resultType": "vector", "result": result}}).encode()
    try:
        prices = read_reply(200, body, "node").prices
    except BursarError:
        return
    assert prices
    assert all(0 <= price <= MAX_PRICE for price in prices.values())
