import pytest

from bursar._cluster.spec import Spec

SIDECAR = {"restartPolicy": "Always"}
INFEASIBLE = [{"type": "PodResizePending", "reason": "Infeasible"}]


def asks(cpu=None, **fields):
    return {"name": "c", "resources": {"requests": {"cpu": cpu} if cpu else {}}, **fields}


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        pytest.param({"containers": [asks("1"), asks("500m")]}, 1500, id="containers add up"),
        pytest.param({"initContainers": [asks("3"), asks("2")]}, 3000, id="the largest init container"),
        pytest.param({"initContainers": [asks("2", **SIDECAR)]}, 3000, id="a sidecar adds"),
        pytest.param({"initContainers": [asks("2", **SIDECAR), asks("4")]}, 6000, id="init after a sidecar"),
        pytest.param({"initContainers": [asks("4"), asks("2", **SIDECAR)]}, 4000, id="init before a sidecar"),
        pytest.param({"overhead": {"cpu": "250m"}}, 1250, id="overhead"),
        pytest.param({"resources": {"requests": {"cpu": "2"}}, "overhead": {"cpu": "1m"}}, 2001, id="pod level"),
        pytest.param({"resources": {"requests": {"memory": "1Gi"}}}, 1000, id="pod level of another resource"),
    ],
)
def test_what_a_pod_requests(spec, millicores):
    assert Spec.parse({"containers": [asks("1")], **spec}, {}, "default").requests["cpu"] == millicores


@pytest.mark.parametrize(
    ("now", "conditions", "millicores"),
    [
        pytest.param(asks("3"), [], 3000, id="shrinking"),
        pytest.param(asks("1"), [], 2000, id="growing"),
        pytest.param(asks("1", allocatedResources={"cpu": "4"}), [], 4000, id="allocated"),
        pytest.param({"name": "c", "allocatedResources": {"cpu": "4"}}, [], 2000, id="allocated alone"),
        pytest.param(asks("1"), INFEASIBLE, 1000, id="infeasible"),
    ],
)
def test_a_container_being_resized_counts_at_its_largest(now, conditions, millicores):
    status = {"containerStatuses": [now], "conditions": conditions}
    assert Spec.parse({"containers": [asks("2")]}, status, "default").requests["cpu"] == millicores


def test_fractions_of_a_byte_are_summed_before_they_are_rounded():
    half = {"resources": {"requests": {"memory": "500m"}}}
    assert Spec.parse({"containers": [half, half]}, {}, "default").requests["memory"] == 1


def test_only_a_missing_request_gets_the_default_of_the_score():
    spec = Spec.parse({"containers": [asks(), asks("0")]}, {}, "default")
    assert spec.non_zero == {"cpu": 100, "memory": 400 << 20}
    assert spec.requests == {"cpu": 0}


def test_pods_that_differ_only_in_what_scheduling_ignores_share_a_spec():
    one, other = ({"containers": [asks("1", env=[{"name": name}])]} for name in "AB")
    assert Spec.parse(one, {}, "default") is Spec.parse(other, {}, "default")
