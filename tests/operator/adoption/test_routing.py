import base64
import json
import signal
import socket
import ssl
import threading
import time
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import trustme

from bursar._api.installation import WEBHOOK_CONFIGURATION
from bursar._servers import x509
from tests.support import eventually, pod, policy
from tests.support.autoscalers import karpenter_definitions
from tests.support.objects import namespace
from tests.support.operator import IN_POD, call_webhook_at

LABEL, KUBE = "bursar.dev/scheduler", "default-scheduler"
NOW = datetime.now(UTC)


def plain(where="shop", **fields):
    return pod(namespace=where, **{"schedulerName": None} | fields)


def served_certificate(replica):
    host, port = replica.webhook.split(":")
    return ssl.get_server_certificate((host, int(port)))


def test_new_pods_follow_the_label_and_go_to_kube_scheduler_when_bursar_cannot_place_them(
    kube, start_webhook, scheduler_of
):
    labels = {"shop": "bursar", "jobs": "batch", "typo": "brusar"}
    kube.create(*(namespace(name, {LABEL: value}) for name, value in labels.items()), policy("batch"))
    kube.patch("namespaces", "kube-system", {"metadata": {"labels": {LABEL: "bursar"}}})
    leader = start_webhook(called=False)
    standby = start_webhook()
    scheduler_of.wait(plain(), "bursar")
    assert served_certificate(leader) == served_certificate(standby)
    expected = [
        (plain("jobs"), "batch"),
        (plain("typo"), KUBE),
        (plain("default"), KUBE),
        (plain("kube-system"), KUBE),
        (plain(schedulerName="volcano"), "volcano"),
        (plain(schedulerName="gke.io/optimize-utilization-scheduler"), "bursar"),
        (plain(labels={LABEL: KUBE}), KUBE),
        (plain(labels={LABEL: "none"}), KUBE),
        (plain(labels={"app.kubernetes.io/name": "bursar"}), KUBE),
        (plain(owner="DaemonSet"), KUBE),
        (plain(nodeName="a"), KUBE),
        (plain(owner="ReplicaSet"), "bursar"),
    ]
    assert [scheduler_of(body) for body, _ in expected] == [name for _, name in expected]

    old = served_certificate(standby)
    files = x509.renewed({}, ["127.0.0.1"], NOW - timedelta(days=3649))
    data = {name: base64.b64encode(content).decode() for name, content in files.items()}
    kube.patch("secrets", "bursar-tls", {"data": data}, "bursar-system")
    eventually(lambda: old != served_certificate(standby) == served_certificate(leader))

    def is_trusted():
        [webhook] = kube.get("mutatingwebhookconfigurations", WEBHOOK_CONFIGURATION)["webhooks"]
        return x509.trusts(base64.b64decode(webhook["clientConfig"]["caBundle"]), served_certificate(standby).encode())

    eventually(is_trusted)

    leader.kill()
    scheduler_of.wait(plain(), KUBE)
    assert b'leader_election_master_status{name="bursar"} 0' in standby.get("/metrics").data

    standby.process.send_signal(signal.SIGSTOP)
    began = time.monotonic()
    assert (scheduler_of(plain()), time.monotonic() - began < 10) == (KUBE, True)
    standby.kill()


def test_a_planned_handover_routes_every_pod(kube, start_webhook, scheduler_of):
    kube.create(namespace("shop", {LABEL: "bursar"}))
    leader = start_webhook(IN_POD, called=False)
    standby = start_webhook(called=False)
    call_webhook_at(kube, leader.webhook)
    scheduler_of.wait(plain(), "bursar")
    given = []

    def create_pods_until(condition):
        eventually(lambda: given.append(scheduler_of(plain())) or condition(), interval=0.01)

    leader.process.send_signal(signal.SIGTERM)
    create_pods_until(lambda: "Leading, as" in standby.log())
    call_webhook_at(kube, standby.webhook)  # As the endpoint goes, late.
    create_pods_until(lambda: leader.process.returncode is not None)
    assert set(given) == {"bursar"}
    assert leader.process.returncode == 0
    assert "Gave up the Lease kube-system/bursar" in leader.log()


class GpuWebhook(BaseHTTPRequestHandler):
    """As HAMi's: it takes the pods that ask for a GPU, unless they name another scheduler already."""

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        spec = request["object"]["spec"]
        review["response"] = {"uid": request["uid"], "allowed": True}
        if spec["schedulerName"] == KUBE and "nvidia.com/gpu" in spec["containers"][0]["resources"]["requests"]:
            patch = json.dumps([{"op": "add", "path": "/spec/schedulerName", "value": "hami-scheduler"}])
            review["response"] |= {"patchType": "JSONPatch", "patch": base64.b64encode(patch.encode()).decode()}
        body = json.dumps(review).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def gpu_webhook(kube):
    authority = trustme.CA()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with HTTPServer(("127.0.0.1", 0), GpuWebhook) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        bundle = base64.b64encode(authority.cert_pem.bytes()).decode()
        webhook = {
            "name": "vgpu.hami.io",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}", "caBundle": bundle},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
        }
        header = {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"}
        kube.create(header | {"metadata": {"name": "hami-webhook"}, "webhooks": [webhook]})
        yield
        server.shutdown()


def test_another_webhook_keeps_its_pods_and_a_hang_up_logs_nothing(kube, start_webhook, scheduler_of, gpu_webhook):
    kube.create(namespace("shop", {LABEL: "bursar"}))
    replica = start_webhook()
    scheduler_of.wait(plain(), "bursar")
    assert scheduler_of(plain(resources={"nvidia.com/gpu": 1})) == "hami-scheduler"

    before = replica.log()
    host, port = replica.webhook.split(":")
    authority = base64.b64decode(kube.get("secrets", "bursar-tls", "bursar-system")["data"]["ca.crt"])
    tls = ssl.create_default_context(cadata=authority.decode())
    with tls.wrap_socket(socket.create_connection((host, int(port))), server_hostname=host) as connection:
        connection.sendall(b"POST /route HTTP/1.1\r\nHost: a\r\nContent-Length: 99\r\nExpect: 100-continue\r\n\r\n")
        assert b"100 Continue" in connection.recv(99)
    assert scheduler_of(plain()) == "bursar"
    assert replica.log() == before


def test_a_pod_that_may_not_be_disrupted_gains_a_preference_for_on_demand_nodes(kube, start_webhook, scheduler_of):
    kube.create(namespace("shop", {LABEL: "bursar"}), *karpenter_definitions())
    pool = "{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: any}, spec: {template: {spec: {}}}}"
    kube.kubectl("wait", "--for=condition=Established", "crd/nodepools.karpenter.sh")
    kube.kubectl("create", "-f", "-", stdin=f"---\n{pool}")
    start_webhook()
    scheduler_of.wait(plain(), "bursar")
    in_a_zone = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "Exists"}]}]}
    own = {"requiredDuringSchedulingIgnoredDuringExecution": in_a_zone}

    def node_affinity(**annotations):
        body = plain(name=None, metadata={"generateName": "p"}, annotations=annotations, affinity={"nodeAffinity": own})
        return kube.request("POST", kube.path("pods", None, "shop"), body)["spec"]["affinity"]["nodeAffinity"]

    not_spot = {"key": "karpenter.sh/capacity-type", "operator": "NotIn", "values": ["spot", "added-by-bursar"]}
    off_spot = {"matchExpressions": [not_spot]}
    added = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": off_spot}]}
    assert node_affinity(**{"karpenter.sh/do-not-disrupt": "true"}) == own | added
    assert node_affinity(team="shop") == own


def test_own_files_are_served_and_picked_up_when_they_change(kube, start_webhook, scheduler_of, tmp_path):
    def issue():
        authority = trustme.CA()
        issued = authority.issue_cert("127.0.0.1")
        authority.cert_pem.write_to_path(tmp_path / "ca.crt")
        issued.private_key_pem.write_to_path(tmp_path / "tls.key")
        issued.cert_chain_pems[0].write_to_path(tmp_path / "tls.crt")
        return issued.cert_chain_pems[0].bytes().decode()

    issue()
    kube.create(namespace("shop", {LABEL: "bursar"}))
    replica = start_webhook({"BURSAR_TLS_DIR": str(tmp_path)})
    scheduler_of.wait(plain(), "bursar")
    renewed = issue()
    eventually(lambda: served_certificate(replica) == renewed)
    scheduler_of.wait(plain(), "bursar")
    assert not kube.get("secrets", "bursar-tls", "bursar-system").get("data")


@pytest.mark.parametrize(
    ("days", "names", "damage", "changed"),
    [
        pytest.param(59, ["a"], {}, set(), id="sound"),
        pytest.param(61, ["a"], {}, {"tls.crt", "tls.key"}, id="near-its-end"),
        pytest.param(0, ["10.0.0.1"], {}, {"tls.crt", "tls.key"}, id="new-name"),
        pytest.param(0, ["a"], {"tls.key": b"?"}, {"tls.crt", "tls.key"}, id="damaged"),
        pytest.param(3600, ["a"], {}, {"tls.crt", "tls.key", "ca.crt", "ca.key"}, id="authority-near-its-end"),
    ],
)
def test_certificate_is_renewed_only_when_needed_and_the_last_one_stays_trusted(days, names, damage, changed):
    first, later = x509.renewed({}, ["a"], NOW) | damage, NOW + timedelta(days=days)
    second = x509.renewed(first, names, later)
    assert {name for name in first if first[name] != second[name]} == changed
    assert all(x509.trusts(second["ca.crt"], files["tls.crt"]) for files in (first, second))
    assert x509.renewed(second, ["a", *names], later) == second
