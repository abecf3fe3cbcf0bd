"""Pods that come and go, always asking for a little more than the cluster has."""

import contextlib
import itertools
from concurrent.futures import ThreadPoolExecutor

from tests.chaos.checker import GANG_LABEL, GANG_SIZE, GROUP_SIZE, HOSTNAME, VOLUMES_A_NODE
from tests.support import node, pod, priority_class
from tests.support.devices import claim_template, device_class, resource_slice
from tests.support.kube import ApiError
from tests.support.storage import claim, csi_node, mounts, storage_class, volume

ZONE, GPU = "topology.kubernetes.io/zone", "nvidia.com/gpu"
ZONES = ("a", "b", "c", "d")
DEVICE = {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "template"}]}
TOLERANT = {"tolerations": [{"key": "gpu", "operator": "Exists"}]}
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_DEMAND = 1.3


def machine(number):
    cpu, has_gpus = (4, 8, 12)[number % 3], number % 5 == 4
    return node(
        f"n{number}",
        cpu=cpu,
        memory=f"{cpu * 2}Gi",
        pods=24,
        price=cpu * (1 + number % 4) / 20,
        labels={ZONE: ZONES[number % 4], "disk": "ssd" if number % 2 else "hdd"},
        resources={GPU: 4} if has_gpus else None,
        taints=[{"key": "gpu", "effect": "NoSchedule"}] if has_gpus else [],
    )


def _pod_rule(kind, app, key):
    return {"affinity": {kind: {_REQUIRED: [{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}]}}}


def spread(app, size):
    rule = {"maxSkew": 1, "minDomains": len(ZONES), "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    return {
        "labels": {"app": app},
        "annotations": {GROUP_SIZE: str(size)},
        "topologySpreadConstraints": [rule | {"labelSelector": {"matchLabels": {"app": app}}}],
    }


def zonal_volume(name, zone, mode="ReadWriteOnce"):
    """With the claim that kube-controller-manager will bind to it."""
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
    reach, owner = {"required": {"nodeSelectorTerms": [term]}}, {"namespace": "default", "name": name}
    return volume(name, nodeAffinity=reach, claimRef=owner, accessModes=[mode]), claim(
        name, volumeName=name, accessModes=[mode]
    )


class Workload:
    def __init__(self, kube, random, nodes):
        self.created = 0
        self.nodes = [machine(number) for number in range(nodes)]
        self._kube, self._random = kube, random
        self._room = _DEMAND * 1000 * sum(int(each["status"]["allocatable"]["cpu"]) for each in self.nodes)
        self._live = []
        """Groups that go together: a gang, pods that are spread, or one pod."""
        self._numbers = itertools.count()

    def set_up(self):
        """The anchors, which pods have an affinity to, stay on the first two nodes, which are never deleted."""
        classes = [priority_class(name, value) for name, value in (("middle", 10), ("high", 100), ("anchor", 1000))]
        anchors = [
            pod(f"anchor-{n}", labels={"app": f"anchor-{n}"}, nodeName=f"n{n}", priorityClassName="anchor")
            for n in range(2)
        ]
        self._kube.create(*classes, *self.nodes, *anchors, device_class(), claim_template())
        self._kube.create(*(resource_slice(f"n{number}", 2) for number in range(1, len(self.nodes), 2)))
        self._kube.create(storage_class(), *(csi_node(each["metadata"]["name"], VOLUMES_A_NODE) for each in self.nodes))
        for number in range(2 * len(self.nodes)):
            mode = "ReadWriteOncePod" if number % 2 else "ReadWriteOnce"
            self._kube.create(*zonal_volume(f"zonal-{number}", self._random.choice(ZONES), mode))
            at = self._random.choice(self.nodes)["metadata"]["name"]
            self._kube.create(
                volume(
                    f"local-{number}", on=[at], csi={"driver": "local.example.com", "volumeHandle": f"local-{number}"}
                ),
                claim(f"local-{number}"),
            )  # The scheduler pairs these.

    def churn(self, count):
        """Creates at least this many pods, and deletes random others to keep the demand level."""
        groups = []
        while sum(map(len, groups)) < count:
            groups.append(self._group())
        leaving = list(self._surplus(groups))
        self._live.extend(groups)
        self.created += sum(map(len, groups))
        with ThreadPoolExecutor(2) as creators, ThreadPoolExecutor(2) as deleters:
            list(itertools.chain(creators.map(self._create, groups), deleters.map(self._delete, leaving)))

    def untried(self):
        """How many pods have had no word from the scheduler."""
        pending = self._kube.list("pods", fieldSelector="spec.nodeName=")
        return sum("conditions" not in each["status"] for each in pending)

    def add(self, *pods):
        self._kube.create(*pods)
        self._live.extend([each] for each in pods)
        self.created += len(pods)

    def name(self, prefix="p"):
        return f"{prefix}-{next(self._numbers)}"

    def remake_youngest(self):
        """Deletes pods that are likely to be queued or in mid-bind, and makes others under their names."""
        for group in [group for group in self._live[-20:] if len(group) == 1]:
            self._delete((group, 0))
            group[0] = self._single(group[0]["metadata"]["name"])
            self._kube.create(group[0])
            self.created += 1

    def delete_where(self, unwanted):
        for group in [group for group in self._live if unwanted(group[0])]:
            self._live.remove(group)
            self._delete((group, 0))

    def _surplus(self, coming):
        demand = sum(_millicores(each) for group in self._live + coming for each in group)
        while demand > self._room and self._live:
            group = self._live.pop(self._random.randrange(len(self._live)))
            demand -= sum(map(_millicores, group))
            yield group, self._random.choice((0, 0, 0, 30))

    def _create(self, group):
        self._kube.create(*group)

    def _delete(self, job):
        group, grace = job
        for each in group:
            with contextlib.suppress(ApiError):  # It may have been preempted.
                self._kube.delete("pods", each["metadata"]["name"], grace=grace)

    def _group(self):
        if (dice := self._random.random()) > 0.985:
            app, size, shape = self.name("spread"), self._random.randint(3, 9), self._shape()
            return [pod(f"{app}-{member}", **spread(app, size), **shape) for member in range(size)]
        if dice > 0.025:
            return [self._single(self.name())]
        gang, size, shape = self.name("gang"), self._random.randint(2, 6), self._shape()
        membership = {"labels": {GANG_LABEL: gang}, "annotations": {GANG_SIZE: str(size)}}
        return [pod(f"{gang}-{member}", **membership, **shape) for member in range(size)]

    def _shape(self):
        choice = self._random.choice
        return {
            "cpu": f"{choice((100, 250, 250, 500, 500, 1000, 2000))}m",
            "memory": f"{choice((128, 512, 1024, 3072))}Mi",
            "priorityClassName": self._random.choices(("", "middle", "high"), (80, 13, 7))[0],
        }

    def _single(self, name):
        random = self._random
        app, zones = f"app-{random.randrange(len(self.nodes))}", random.sample(ZONES, 2)
        in_zones = {"matchExpressions": [{"key": ZONE, "operator": random.choice(("In", "NotIn")), "values": zones}]}
        rules = {
            "none": (50, {}),
            "selector": (8, {"nodeSelector": {"disk": "ssd"}}),
            "node affinity": (8, {"affinity": {"nodeAffinity": {_REQUIRED: {"nodeSelectorTerms": [in_zones]}}}}),
            "tolerant": (8, TOLERANT),
            "gpu": (4, {"resources": {GPU: random.choice((1, 2))}, **TOLERANT}),
            "device": (8, DEVICE),
            "zonal volume": (10, {"volumes": mounts(f"zonal-{random.randrange(2 * len(self.nodes))}")}),
            "local volume": (4, {"volumes": mounts(f"local-{random.randrange(2 * len(self.nodes))}")}),
            "port": (4, {"container": {"ports": [{"containerPort": 80, "hostPort": 80}]}}),
            "near": (8, _pod_rule("podAffinity", f"anchor-{random.randrange(2)}", ZONE)),
            "apart": (8, _pod_rule("podAntiAffinity", app, HOSTNAME)),
            "far apart": (2, _pod_rule("podAntiAffinity", app, ZONE)),
        }.values()
        [rule] = random.choices([rule for _, rule in rules], [weight for weight, _ in rules])
        return pod(name, labels={"app": app}, **self._shape(), **rule)


def _millicores(body):
    return int(body["spec"]["containers"][0]["resources"]["requests"]["cpu"].removesuffix("m"))
