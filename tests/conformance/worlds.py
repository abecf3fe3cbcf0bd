"""Random worlds. A world is `args`, each plugin's settings, and `objects`; its pods with no node are the cases."""

from tests.conformance import dice as words
from tests.conformance.devices import Devices
from tests.conformance.dice import GPU, HOSTNAME, HUGE_PAGES, NAMESPACES, POD_LABELS, ZONE, Dice, thing
from tests.conformance.pods import TAINTS, Pods
from tests.conformance.storage import Storage
from tests.support import priority_class


def generate(seed, cases, gate=""):
    """A `gate` needs an API server with `tests.support.devices.API_SERVER_FLAGS`."""
    dice = Dice(seed)
    nodes = [_node(dice, f"n{number}") for number in range(dice.randint(6, 20))]
    names = [node["metadata"]["name"] for node in nodes]
    storage, workloads = Storage(dice, names), _workloads(dice)
    pods = Pods(dice, names, storage, [each for each in workloads if each["kind"] != "Service"])
    placed = [pods.placed(f"old-{number:03}") for number in range(dice.randint(0, 2 * len(nodes)))]
    pending = [pods.pending(f"case-{number:03}") for number in range(cases)]
    namespaces = [
        thing("v1", "Namespace", name, metadata={"labels": dice.labels(words.NAMESPACE_LABELS)})
        for name in NAMESPACES[1:]
    ]
    overhead = {"podFixed": {"cpu": "150m", "memory": "100M"}}
    sandbox = thing("node.k8s.io/v1", "RuntimeClass", "sandbox", handler="sandbox", overhead=overhead)
    objects = [*namespaces, sandbox, *nodes, *workloads, *storage.objects, *placed, *pending]
    world = {"args": _args(dice, pods), "objects": objects, "gate": gate}
    if gate or dice.chance(0.6):
        devices = Devices(dice, names, gate)
        for pod in pending:
            if dice.chance(0.4):
                devices.give_claims(pod)
        for namespace in namespaces:
            namespace["metadata"]["labels"]["resource.kubernetes.io/admin-access"] = "true"
        objects += devices.objects
    if dice.chance(0.5):
        objects += _nominate(dice, pending, names)
    return world


def _nominate(dice, pending, nodes):
    """A nomination holds room until its own pod is tried, against the pods of the same or a lower priority."""
    priorities = {"low": -5, "high": 100}
    for pod in pending:
        pod["spec"] |= dice.maybe(0.3, priorityClassName=dice.choice(list(priorities)))
        # In kube-scheduler, a nominated pod's faulty ephemeral claim is an error for other pods too.
        # And it misses, by chance, the nomination of a pod that it sees before that pod's ResourceClaim.
        own_claims = "resourceClaims" in pod["spec"] or any("ephemeral" in v for v in pod["spec"].get("volumes", ()))
        if dice.chance(0.3) and not own_claims:
            pod.setdefault("status", {})["nominatedNodeName"] = dice.choice(nodes)
    return [priority_class(name, value) for name, value in priorities.items()]


def is_case(raw):
    return raw["kind"] == "Pod" and "nodeName" not in raw["spec"]


def _node(dice, name):
    labels = dice.labels(words.NODE_LABELS, 0.85) | ({HOSTNAME: name} if dice.chance(0.95) else {})
    if dice.chance(0.05):
        labels[HOSTNAME] = "n0"  # Nothing makes the label unique.
    if zone := labels.get(ZONE):
        labels |= dice.labels({words.REGION: [zone[:-2]], "topology.ebs.csi.aws.com/zone": [zone]}, 0.7)
    labels |= dice.labels({words.BETA_ZONE: words.ZONES}, 0.1)
    allocatable = {
        "cpu": dice.pick("3900m", "8", "16", "32", "64"),
        "memory": dice.pick("7500M", "16Gi", "64Gi", "33554431Ki"),
        "pods": "5" if dice.chance(0.1) else "110",
    } | dice.labels({"ephemeral-storage": ("10Gi", "100G"), GPU: ("0", "2", "8"), HUGE_PAGES: ("64Mi", "1Gi")}, 0.6)
    spec = dice.maybe(0.08, unschedulable=True) | dice.maybe(0.35, taints=dice.some(TAINTS))
    images = [{"names": [image], "sizeBytes": size} for image, size in words.IMAGES.items() if dice.chance(0.4)]
    status = {"allocatable": allocatable, "capacity": allocatable, "images": images}
    return thing("v1", "Node", name, metadata={"labels": labels}, spec=spec, status=status)


def _workloads(dice):
    objects = []
    for number in range(dice.randint(0, 4)):
        spec = {"clusterIP": "None"} | dice.maybe(0.9, selector=dice.labels(POD_LABELS, 0.4))
        objects.append(thing("v1", "Service", f"service-{number}", dice.pick("default", *NAMESPACES), spec=spec))
    for number, kind in enumerate(["ReplicaSet", "ReplicaSet", "StatefulSet", "ReplicationController"]):
        labels = dice.labels(POD_LABELS, 0.3) | {"app": dice.choice(POD_LABELS["app"])}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "app"}]}}
        by_expression = [{"key": key, "operator": "In", "values": [value, "other"]} for key, value in labels.items()]
        selector = dice.pick({"matchLabels": labels}, {"matchExpressions": by_expression})
        version, selector = ("v1", labels) if kind == "ReplicationController" else ("apps/v1", selector)
        spec = {"selector": selector, "template": template}
        objects.append(thing(version, kind, f"workload-{number}", dice.pick("default", *NAMESPACES), spec=spec))
    return objects


def _args(dice, pods):
    if dice.chance(0.4):
        return {}

    def resources(most_weight):
        names = dice.some(["cpu", "memory", "ephemeral-storage", GPU, HUGE_PAGES], 2, 5)
        return [{"name": name, "weight": dice.randint(1, most_weight)} for name in names]

    strategy = {"type": dice.pick("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio")}
    if strategy["type"] == "RequestedToCapacityRatio":
        shape = [{"utilization": at, "score": dice.randint(0, 10)} for at in sorted(dice.some(range(101), 1, 4))]
        strategy["requestedToCapacityRatio"] = {"shape": shape}
    constraints = [
        {"topologyKey": key, "maxSkew": dice.randint(1, 3), "whenUnsatisfiable": when}
        for key, when in dice.some([(ZONE, "DoNotSchedule"), (ZONE, "ScheduleAnyway"), ("rack", "ScheduleAnyway")], 0)
    ]
    fit = dice.maybe(0.1, ignoredResources=[GPU], ignoredResourceGroups=["example.com"])
    return {
        "NodeResourcesFit": fit | {"scoringStrategy": strategy | dice.maybe(0.6, resources=resources(5))},
        **dice.maybe(
            0.3,
            NodeResourcesBalancedAllocation={"resources": resources(1)},
            PodTopologySpread={"defaultingType": "List", "defaultConstraints": constraints},
            InterPodAffinity={
                "hardPodAffinityWeight": dice.pick(0, 1, 50),
                "ignorePreferredTermsOfExistingPods": dice.chance(0.5),
            },
        ),
        **dice.maybe(0.15, NodeAffinity={"addedAffinity": pods.added_affinity()}),
    }
