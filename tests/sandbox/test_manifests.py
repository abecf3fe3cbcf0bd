"""The shipped manifests, as the API server judges them."""

import pytest
import yaml

from tests.support import ROOT, eventually, node, pod, policy
from tests.support.kube import ApiError
from tests.support.operator import deployment, shipped_objects

ROLES = [body for body in shipped_objects() + shipped_objects("manifests/optional") if body["kind"].endswith("Role")]


def _replica(name="replica", revision="new", **fields):
    template = deployment()["spec"]["template"]
    labels = template["metadata"]["labels"] | {"pod-template-hash": revision}
    metadata = {"name": name, "namespace": "bursar-system", "labels": labels}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"] | fields}


def _may(kube, verb, resource, namespace="", name="", group=""):
    resource, _, subresource = resource.partition("/")
    attributes = {"verb": verb, "resource": resource, "subresource": subresource, "group": group}
    spec = {
        "user": "system:serviceaccount:bursar-system:bursar",
        "resourceAttributes": {**attributes, "namespace": namespace, "name": name},
    }
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "metadata": {}, "spec": spec}
    return kube.create(review)["status"]["allowed"]


def test_a_replica_is_admitted_where_the_restricted_level_refuses_an_ordinary_pod(kube):
    with pytest.raises(ApiError, match=r"violates PodSecurity.*restricted"):
        kube.create(pod(namespace="bursar-system"))
    assert kube.create(_replica())["spec"]["securityContext"]["runAsNonRoot"]


@pytest.mark.parametrize("zones", ["xxy", None], ids=["zones", "no zones"])
@pytest.mark.recent
def test_the_default_scheduler_keeps_the_replicas_apart_during_a_rollout(kube, start_scheduler, zones):
    """The last node is small, and has an old replica."""
    for number, cpu in enumerate(["64", "64", "1"] if zones else ["64", "1"]):
        zone = {"topology.kubernetes.io/zone": zones[number]} if zones else {}
        last = kube.create(node(f"n{number}", cpu=cpu, labels={"kubernetes.io/os": "linux"} | zone))["metadata"]["name"]
    kube.create(_replica("old", "old", nodeName=last), _replica("first", nodeName="n0"), _replica("second"))
    start_scheduler()
    assert kube.wait_bound("second", "bursar-system") == last


def test_a_plain_drain_accepts_a_replica(kube):
    body = _replica(nodeName="node")
    body["metadata"]["ownerReferences"] = pod(owner="ReplicaSet")["metadata"]["ownerReferences"]
    kube.create(node(), body)
    assert "drained" in kube.kubectl("drain", "node", "--dry-run=client")


def test_the_lease_can_live_outside_kube_system(kube, bursar, start_operator):
    kube.kubectl("delete", "-n", "kube-system", "role,rolebinding", "bursar-leader-election")
    kube.kubectl("apply", "-f", "-", stdin=bursar("manifests", "--lease-namespace", "bursar-system").stdout)
    assert not kube.exists("roles", "bursar-leader-election", "kube-system")
    assert "kube-system" not in kube.kubectl("get", "flowschema", "bursar-leader-election", "-o", "jsonpath={.spec}")
    [container] = kube.get("deployments", "bursar", "bursar-system")["spec"]["template"]["spec"]["containers"]
    setting = {each["name"]: each["value"] for each in container["env"] if "LEASE" in each["name"]}
    start_operator(setting)
    assert kube.get("leases", "bursar", "bursar-system")["spec"]["holderIdentity"]
    assert "is not the name of a namespace" in bursar("manifests", "--lease-namespace", "a: b", status=1).stderr


@pytest.mark.parametrize("role", ROLES, ids=lambda role: f"{role['kind']}-{role['metadata']['name']}")
def test_no_role_has_a_wildcard(role):
    assert "*" not in yaml.safe_dump(role["rules"])


@pytest.mark.parametrize(
    ("request_", "allowed"),
    [
        pytest.param(("get", "secrets", "bursar-system"), True, id="own secret"),
        pytest.param(("list", "secrets", "bursar-system"), False, id="all own secrets"),
        pytest.param(("get", "secrets", "kube-system"), False, id="another namespace's secret"),
        pytest.param(("update", "secrets", "bursar-system", "bursar-tls"), True, id="own certificate"),
        pytest.param(("update", "secrets", "bursar-system", "other"), False, id="writing another secret"),
        pytest.param(("create", "secrets", "bursar-system"), False, id="creating secrets"),
        pytest.param(("get", "configmaps", "default"), False, id="another namespace's configmap"),
        pytest.param(("update", "leases", "kube-system", "bursar", "coordination.k8s.io"), True, id="own lease"),
        pytest.param(
            ("update", "leases", "kube-system", "kube-scheduler", "coordination.k8s.io"), False, id="other lease"
        ),
        pytest.param(("create", "pods", "default"), False, id="creating pods"),
        pytest.param(("patch", "pods", "default"), False, id="editing pods"),
        pytest.param(("delete", "nodes"), False, id="deleting nodes"),
    ],
)
def test_the_service_account_has_only_what_it_needs(kube, request_, allowed):
    assert _may(kube, *request_) is allowed


def test_eviction_is_granted_only_by_the_optional_file(kube):
    assert not _may(kube, "create", "pods/eviction", "default")
    kube.kubectl("apply", "-f", ROOT / "manifests/optional")
    eventually(lambda: _may(kube, "create", "pods/eviction", "default"))


@pytest.mark.parametrize("order", [("crds", "manifests"), ("manifests", "crds")], ids="-then-".join)
def test_uninstall_after_the_operator_died_neither_hangs_nor_leaves_a_finalizer(
    kube, start_operator, start_controller_manager, order
):
    kube.create(node(), pod(), policy(pricing={"sources": [{"rates": {"cpu": 0.03, "memoryGiB": 0.004}}]}))
    operator = start_operator()
    kube.wait_bound("pod")
    kube.wait_policy()
    eventually(lambda: "bursar.dev/cost" in kube.get("nodes", "node")["metadata"].get("annotations", {}))
    operator.kill()
    start_controller_manager("namespace")
    for folder in order:
        kube.kubectl("delete", "-f", ROOT / folder, "--timeout=120s")
    assert not kube.exists("namespaces", "bursar-system")
    assert not kube.exists("customresourcedefinitions", "schedulingpolicies.bursar.dev")
    assert [body["metadata"].get("finalizers") for body in kube.list("nodes") + kube.list("pods")] == [None, None]


def test_the_expander_comes_with_a_policy_that_closes_its_port_alone(kube, bursar):
    parts = yaml.safe_load_all(bursar("manifests", "--with", "expander").stdout)
    parts = {(each["kind"], each["metadata"]["name"]): each for each in parts if each}
    kube.kubectl(
        "apply", "--dry-run=server", "-f", "-", stdin=yaml.safe_dump(parts["NetworkPolicy", "bursar-expander"])
    )
    spec = parts["NetworkPolicy", "bursar-expander"]["spec"]
    assert spec["podSelector"] == parts["Deployment", "bursar"]["spec"]["selector"]
    open_to_all = [port for rule in spec["ingress"] if "from" not in rule for port in rule["ports"]]
    opened = {number for each in open_to_all for number in range(each["port"], each.get("endPort", each["port"]) + 1)}
    (served,) = parts["Service", "bursar-expander"]["spec"]["ports"]
    assert set(range(1, 65536)) - opened == {served["targetPort"]}
