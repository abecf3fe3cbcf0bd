import copy
import functools
import gzip
import json
import random
from pathlib import Path

import jinja2
import pytest
import yaml

from bursar._analysis.snapshot import file
from bursar._analysis.snapshot.file import dump_snapshot, read_snapshot
from bursar._analysis.snapshot.policies import read_policies
from bursar._analysis.snapshot.state import build_state
from bursar._errors import BursarError
from tests.analysis.snapshot.examples import example, places
from tests.support import ROOT, node, pod, policy

VERSION_1 = Path(__file__).with_name("version-1.json")
NODES = [node("a", price=1), node("b", price=2)]
PODS = [pod("on-a", nodeName="a", cpu="1"), pod("waiting")]


def listed(*items, kind="List"):
    return {"apiVersion": "v1", "kind": kind, "items": list(items)}


def without_kind(items):
    return [{key: value for key, value in item.items() if key != "kind"} for item in items]


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
        return build_state(read_snapshot(str(tmp_path / "file")), **options)

    return load


def test_version_1_snapshot_opens_for_ever(bursar):
    state = build_state(read_snapshot(str(VERSION_1)))
    assert {name: each.price for name, each in state.cluster.nodes.items()} == {"large": 0.4, "small": 0.1}
    assert state.notes == []
    [answer] = json.loads(bursar("explain", "waiting", "--snapshot", VERSION_1, "-o", "json").stdout)
    assert (answer["policy"], answer["chosen"]) == ("batch", "large")
    assert "needs 2 CPU, 1.3 free" in answer["nodes"][1]["reasons"][0]


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(listed(*NODES, *PODS), id="kubectl-json"),
        pytest.param(yaml.safe_dump(listed(*NODES, *PODS)), id="kubectl-yaml"),
        pytest.param(yaml.safe_dump_all([*PODS, *NODES]), id="yaml-stream"),
        pytest.param("".join(json.dumps(listed(x), indent=4) + "\n" for x in NODES + PODS), id="appended-json"),
        pytest.param(
            [listed(*without_kind(NODES), kind="NodeList"), listed(*without_kind(PODS), kind="PodList")], id="raw-lists"
        ),
        pytest.param(
            json.dumps(listed(*NODES, *PODS), indent=4).replace("\n", "\r\n").encode("utf-16"), id="powershell"
        ),
        pytest.param(gzip.compress(json.dumps(listed(*NODES, *PODS)).encode()), id="gzip"),
        pytest.param(listed(*NODES, *PODS, *NODES, *PODS), id="listed-twice"),
        pytest.param(listed(*NODES, *PODS, pod("done", nodeName="a") | {"status": {"phase": "Failed"}}), id="finished"),
    ],
)
def test_every_form_reads_as_the_same_cluster(load, content):
    state = load(content)
    assert sorted(state.cluster.nodes) == ["a", "b"]
    assert state.cluster.free("cpu")[state.cluster.row_of["a"]] == 3000
    assert ([each.name for each in state.pending], state.notes) == (["waiting"], [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param("", "holds no nodes", id="empty"),
        pytest.param(listed(*PODS), "kubectl get nodes,pods", id="pods-alone"),
        pytest.param("NAME STATUS\na Ready\n", "holds no nodes", id="kubectl-table"),
        pytest.param(VERSION_1.read_text()[:-40], "not valid JSON", id="cut-short"),
        pytest.param({"kind": "BursarSnapshot", "version": 2, "items": []}, "upgrade", id="newer"),
        pytest.param({"kind": "BursarSnapshot", "items": []}, "not a snapshot version", id="no-version"),
        pytest.param({"kind": "BursarSnapshot", "version": 1, "items": [], "taken": "x"}, "not a time", id="bad-time"),
        pytest.param("[" * 5000, "nested deeper", id="deep"),
    ],
)
def test_what_is_no_snapshot_is_refused_with_the_cause(load, content, message):
    with pytest.raises(BursarError, match=message):
        load(content)


def test_file_past_the_size_limit_is_refused(tmp_path):
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(file.MAX_SIZE + 1)
    with pytest.raises(BursarError, match="larger than the limit"):
        read_snapshot(str(tmp_path / "huge"))


def test_malformed_objects_are_named_and_the_rest_is_read(load):
    state = load(listed(*NODES, node("bad", cpu="lots"), pod("odd", cpu="1 core"), pod("lost", nodeName="z"), *PODS))
    assert (len(state.cluster.nodes), len(state.cluster.pods), len(state.pending)) == (2, 1, 1)
    assert [note.split(":")[0] for note in state.notes] == [
        "left out Node 'bad'",
        "left out Pod 'default/odd'",
        "left out 1 pod(s) on nodes that are not listed",
    ]


def selecting(*expressions):
    return {"nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": list(expressions)}]}}}


@pytest.mark.parametrize(
    ("kind", "spec", "cause"),
    [
        ("Pod", {"priority": "high"}, "spec.priority: Expected `int`, got `str`"),
        ("Pod", {"priority": 2**70}, "spec.priority: Expected `int` <= 2147483647"),
        ("Pod", {"containers": [{}, {"resources": {"limits": {"cpu": "two"}}}]}, "containers[1].resources: 'two'"),
        ("Pod", {"overhead": {"cpu": "-1"}}, "spec: overhead is negative"),
        ("Node", {"taints": [{"key": "a"}]}, "spec.taints[0]: Object missing required field `effect`"),
        ("ReplicaSet", {"selector": {"matchLabels": {"a": 1}}}, "spec.selector.matchLabels"),
        ("PersistentVolumeClaim", {"volumeName": ["disk"]}, "spec.volumeName"),
        ("PersistentVolumeClaim", {"accessModes": 1}, "spec.accessModes"),
        ("PersistentVolume", {"nodeAffinity": "a"}, "spec.nodeAffinity"),
        ("PersistentVolume", selecting(None), "matchExpressions[0]"),
        ("PersistentVolume", selecting({"key": "a", "operator": "In", "values": [[]]}), "values[0]"),
        ("LimitRange", {"limits": [{"min": {"cpu": True}}]}, "spec.limits[0].min[...]: 'True' is not a quantity"),
    ],
)
def test_damaged_object_is_left_out_with_the_name_of_its_field(load, kind, spec, cause):
    state = load(listed(*NODES, {"kind": kind, "metadata": {"name": "odd", "namespace": "default"}, "spec": spec}))
    assert (state.cluster.objects[kind], state.pending, len(state.cluster.nodes)) == ({}, [], 2)
    [note] = state.notes
    assert note.startswith(f"left out {kind} 'default/odd': ")
    assert cause in note


def test_a_bug_does_not_read_as_a_damaged_object(load, monkeypatch):
    monkeypatch.setattr("bursar._cluster.requests.pod_requests", lambda spec: spec.no_such_attribute)
    with pytest.raises(AttributeError):
        load(listed(*NODES, pod("fine", cpu="1234567m")))


def test_null_reads_as_absent(load):
    budget = {"kind": "PodDisruptionBudget", "metadata": {"name": "b", "namespace": "default", "labels": None}}
    state = load(listed(*NODES, budget | {"spec": {}, "status": {"disruptionsAllowed": None}}, pod("p", affinity=None)))
    assert (state.cluster.objects["PodDisruptionBudget"]["default/b"]["status"], state.notes) == ({}, [])
    assert "affinity" not in state.pending[0].spec.raw


@pytest.mark.parametrize(
    ("kind", "meant"),
    [
        ("pod", "Pod"),
        ("Pdo", "Pod"),
        ("Nodes", "Node"),
        (" Node ", "Node"),
        ("\uff2e\uff4f\uff44\uff45", "Node"),
        ("PodDisruptionBuget", "PodDisruptionBudget"),
    ],
)
def test_misspelt_kind_is_named_and_other_kinds_are_passed_over(load, kind, meant):
    others = ("Job", "CronJob", "Secret", "ServiceAccount", "Endpoints", "Ingress", "Event", "Role", "PodMetrics")
    [note] = load(listed(*NODES, *({"kind": each} for each in (kind, kind, *others)))).notes
    assert note.startswith("left out 2 item(s)")
    assert note.endswith(f"of the kind {kind!r}; did you mean {meant!r}?")


def test_pods_that_are_left_undecoded_read_as_the_others_do(load):
    rich = example("Pod") | {"kind": "Pod"}
    del rich["metadata"]["deletionTimestamp"]
    items = [*NODES, rich, *PODS, pod("odd", priority="high"), pod("done") | {"status": {"phase": "Failed"}}]
    undecoded, decoded = load(listed(*items)), load(items)
    assert type(undecoded.snapshot.objects["Pod"][0]) is not type(decoded.snapshot.objects["Pod"][0])
    assert undecoded.notes == decoded.notes != []
    assert undecoded.snapshot.names("Pod").keys() == decoded.snapshot.names("Pod").keys()
    assert (
        dump_snapshot(undecoded.snapshot).partition(b"items")[2]
        == dump_snapshot(decoded.snapshot).partition(b"items")[2]
    )


def test_nominated_pod_holds_its_room(load):
    state = load(listed(*NODES, pod("next", cpu="3") | {"status": {"nominatedNodeName": "b"}}))
    assert state.cluster.free("cpu")[state.cluster.row_of["b"]] == 1000
    assert [each.name for each in state.pending] == ["next"]


def test_default_rates_are_used_and_announced_when_no_node_has_a_price(load):
    state = load(listed(node("a", cpu="1", memory="1Gi")))
    assert state.estimated
    assert state.cluster.nodes["a"].price == pytest.approx(0.031611 + 0.004237)
    assert "default rates" in state.notes[0]


def created(raw, year):
    raw["metadata"]["creationTimestamp"] = f"{year}-01-01T00:00:00Z"
    return raw


def test_policies_in_force_are_those_that_the_operator_runs(load):
    edited = policy("edited", scores=["Nonsense"]) | {
        "status": {"lastGoodSpec": '{"scores":[{"name":"CheapestNode"}]}'}
    }
    rivals = created(policy("a-young", schedulerName="x"), 2025), created(policy("b-old", schedulerName="x"), 2020)
    state = load(listed(*NODES, edited, *rivals))
    for each in (state, load(dump_snapshot(state.snapshot))):
        serving = each.policies.by_scheduler_name
        assert {name: profile.name for name, profile in serving.items()} == {
            "x": "b-old",
            "edited": "edited",
            "bursar": "bursar",
        }
        assert [plugin.name for plugin, _ in serving["edited"].scores] == ["CheapestNode"]
    assert {note.split(":")[0] for note in state.notes} == {
        "policy a-young is not in force",
        "policy edited runs its last good spec",
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(policy(scores=["CheapNode"]), 'did you mean "CheapestNode"', id="typo"),
        pytest.param(policy() | {"scores": []}, "belong under spec", id="misplaced"),
        pytest.param(policy() | {"metadata": {}}, "metadata.name", id="nameless"),
        pytest.param(pod(), "no object with", id="other-kind"),
    ],
)
def test_policy_file_with_a_mistake_is_refused(tmp_path, content, message):
    (tmp_path / "policy.yaml").write_text(yaml.safe_dump(content))
    with pytest.raises(BursarError, match=message):
        read_policies(str(tmp_path / "policy.yaml"))


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(json.dumps([policy("a"), policy("b")]), id="array"),
        pytest.param("".join(json.dumps(policy(name), indent=4) + "\n" for name in "ab"), id="appended-kubectl-output"),
        pytest.param(
            json.dumps({"kind": "SchedulingPolicyList", "items": [{"metadata": {"name": name}} for name in "ab"]}),
            id="list-whose-items-have-no-kind",
        ),
    ],
)
def test_policy_file_is_read_in_every_form_that_a_snapshot_is(tmp_path, text):
    (tmp_path / "policies.json").write_text(text)
    assert [profile.name for profile in read_policies(str(tmp_path / "policies.json"))] == ["a", "b"]


def test_damaged_snapshot_gives_an_answer_or_a_message_and_never_a_crash(load, monkeypatch, tmp_path):
    from bursar._analysis.explain.output import as_text
    from bursar._analysis.explain.placing import Placer
    from bursar._analysis.report.page import ClusterReport, as_html

    # Compiling the page's templates anew for each case would take ten times as long as the rest.
    cache = jinja2.FileSystemBytecodeCache(tmp_path)
    monkeypatch.setattr(jinja2, "Environment", functools.partial(jinja2.Environment, bytecode_cache=cache))
    original, dice, answered = json.loads(VERSION_1.read_text()), random.Random(1), 0
    for _ in range(150):
        damaged = copy.deepcopy(original)
        for holder, key in dice.sample(list(places(damaged)), 3):
            holder[key] = dice.choice([None, "", "x", "-1", -1, 1e30, True, [], [[]], ["x"], {}, {"x": []}])
        try:
            state = load(damaged)
            dump_snapshot(state.snapshot)
            as_html(ClusterReport.of(state), None, "")
            as_text(Placer(state).place_all(state.pending))
            answered += 1
        except BursarError:
            pass
    assert answered > 100


def test_snapshot_carries_the_prices_that_it_was_given(bursar, tmp_path):
    (tmp_path / "prices.csv").write_text("node;price\na;0,25\n")
    arguments = "snapshot", "out.json.gz", "--snapshot", "-", "--prices", "prices.csv"
    bursar(*arguments, stdin=json.dumps(listed(node("a"))), cwd=tmp_path)
    assert build_state(read_snapshot(str(tmp_path / "out.json.gz"))).cluster.nodes["a"].price == 0.25


def as_user(kube, role):
    kube.kubectl("create", "serviceaccount", "reader")
    kube.kubectl("create", "clusterrolebinding", "reader", f"--clusterrole={role}", "--serviceaccount=default:reader")
    return "--kubeconfig", kube.control_plane.service_account_kubeconfig("default", "reader")


def test_reader_role_is_enough(kube, bursar):
    kube.create(*NODES, *PODS)
    kube.kubectl("apply", "-f", ROOT / "manifests/optional/reader.yaml")
    result = bursar("snapshot", *as_user(kube, "bursar-reader"))
    assert result.stderr == ""
    assert {"a", "b", "on-a", "waiting"} <= {item["metadata"]["name"] for item in json.loads(result.stdout)["items"]}


def test_forbidden_kind_is_a_warning_that_stays_with_the_snapshot(kube, bursar):
    kube.create(*NODES, *PODS)
    kube.kubectl("create", "clusterrole", "narrow", "--verb=list", "--resource=nodes,pods")
    result = bursar("snapshot", *as_user(kube, "narrow"))
    assert "poddisruptionbudgets" in result.stderr
    assert "poddisruptionbudgets" in bursar("explain", "waiting", "--snapshot", "-", stdin=result.stdout).stderr


def test_forbidden_pods_are_an_error(kube, bursar):
    kube.kubectl("create", "clusterrole", "narrow", "--verb=list", "--resource=nodes")
    assert "cannot list pods" in bursar("snapshot", *as_user(kube, "narrow"), status=1).stderr
