"""What a newcomer tries first gets advice."""

from tests.support import node


def test_explain_says_what_to_do_when_given_a_workload_for_a_pod(kube, bursar):
    assert "name one of its pods" in bursar("explain", "deployment/web", status=1).stderr


def test_prices_list_says_what_to_do_when_no_node_has_a_price(kube, bursar):
    kube.create(node())
    assert "pricing.sources" in bursar("prices", "list").stderr
