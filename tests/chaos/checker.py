"""Judges a history of pods, nodes, volumes and devices. It imports nothing from bursar."""

import re
from collections import Counter, defaultdict
from fractions import Fraction

GANG_LABEL, GANG_SIZE = "scheduling.x-k8s.io/pod-group", "bursar.dev/gang-size"
HOSTNAME = "kubernetes.io/hostname"
GROUP_SIZE, MAY_GET = "example.com/group-size", "example.com/may-get"
"""Annotations: how many pods a spread counts at most, and the schedulers that the webhook may leave a pod with."""
LIMITED_DRIVER, VOLUMES_A_NODE = "disk.example.com", 2
_SERVED = ("bursar", "faulty", "services")
_UNITS = {"": 1, "m": Fraction(1, 1000), "k": 1000, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}


class World:
    """The cluster at one moment. Feed it events in the order of their resourceVersions."""

    def __init__(self):
        self.violations = []
        self.counts = Counter()
        self.nodes, self.pending = {}, {}
        self.on = defaultdict(dict)
        self._last_seen, self._once_deleted = {}, set()
        self._nominations, self._preempted = {}, set()
        self._gangs = defaultdict(Counter)
        self._devices, self._claims = {}, {}
        self._storage = {"PersistentVolume": {}, "PersistentVolumeClaim": {}}
        self._calm = False

    def apply(self, event):
        gone, body = event["type"] == "DELETED", event["object"]
        if body["kind"] == "Node":
            self._apply_node(body, gone)
        elif body["kind"] in self._storage:
            self._storage[body["kind"]][body["metadata"]["name"]] = body["spec"]
        elif body["kind"] == "ResourceSlice":
            self._devices[body["spec"]["nodeName"]] = len(body["spec"]["devices"])
        elif body["kind"] == "ResourceClaim":
            self._claims[body["metadata"]["name"]] = body.get("status", {})
            if gone or "allocation" not in body.get("status", ()):
                del self._claims[body["metadata"]["name"]]
        else:
            self._apply_pod(body, gone, event["type"] == "ADDED")

    def free(self, name):
        room = Counter(_amounts(self._last_seen[name]["status"]["allocatable"]))
        for pod in self.on[name].values():
            room.subtract(_requests(pod))
        return room

    def broken_rules(self, pod, name):
        """Why the pod may not join this node. A bind may cross a node's deletion, so the node as last seen counts."""
        if name not in self._last_seen:
            return ["no such node"]
        node, spec, free = self._last_seen[name], pod["spec"], self.free(name)
        labels = node["metadata"]["labels"]
        broken = [f"overfilled {resource}" for resource, n in _requests(pod).items() if n > free[resource]]
        terms = _required(pod, "nodeAffinity") or {}
        if not spec.get("nodeSelector", {}).items() <= labels.items():
            broken.append("node selector")
        if terms and not _admits(terms, node):
            broken.append("node affinity")
        tolerated = {toleration.get("key") for toleration in spec.get("tolerations", ())}
        # A bind may cross a rebalance's taint.
        taints = (each["key"] for each in node["spec"].get("taints", ()) if not each["key"].startswith("bursar.dev/"))
        if any(key not in tolerated for key in taints):
            broken.append("taint")
        if any(_ports(pod) & _ports(other) for other in self.on[name].values()):
            broken.append("host port")
        for term in _required(pod, "podAffinity"):
            if not any(_selects(term, other) for other in self._neighbours(name, term["topologyKey"])):
                broken.append("pod affinity")
        for term in _required(pod, "podAntiAffinity"):
            if any(_selects(term, other) for other in self._neighbours(name, term["topologyKey"])):
                broken.append("pod anti-affinity")
        for key in labels:
            for other in self._neighbours(name, key) if key.endswith(("hostname", "zone")) else ():
                if any(t["topologyKey"] == key and _selects(t, pod) for t in _required(other, "podAntiAffinity")):
                    broken.append("another pod's anti-affinity")
        if spec["schedulerName"] not in _SERVED:
            broken.append("it is another scheduler's")
        return broken + self._broken_spread(pod, name) + self._broken_volume(pod, name)

    def _broken_spread(self, pod, name):
        """Binds land in any order, so until all is calm a zone is held only to what the group's size allows."""
        for rule in pod["spec"].get("topologySpreadConstraints", ()):
            key, zones = rule["topologyKey"], Counter()
            for other, node in self._last_seen.items():
                if other == name or (other in self.nodes and other not in self._once_deleted):
                    pods = (each for each in self.on[other].values() if "deletionTimestamp" not in each["metadata"])
                    zones[node["metadata"]["labels"].get(key)] += sum(_selects(rule, each) for each in pods)
            here = zones[self._last_seen[name]["metadata"]["labels"].get(key)]
            counts = [count for zone, count in zones.items() if zone]
            least = min(counts) if len(counts) >= rule["minDomains"] else 0
            if here > (
                least if self._calm else (int(pod["metadata"]["annotations"][GROUP_SIZE]) - 1) // rule["minDomains"]
            ):
                return ["topology spread"]
        return []

    def _broken_volume(self, pod, name):
        if not (wanted := _volume_claim(pod)):
            return []
        claim, volumes = self._storage["PersistentVolumeClaim"][wanted], self._storage["PersistentVolume"]
        broken, attached = [], set(filter(self._is_limited, map(_volume_claim, self.on[name].values())))
        if "volumeName" in claim:
            choice = [volumes[claim["volumeName"]]]
        elif self._calm:
            choice = [each for each in volumes.values() if each.get("claimRef", {}).get("name") == wanted]
            choice = choice or [each for each in volumes.values() if "claimRef" not in each]
        else:
            return ["its volume claim is not bound"]
        if not any(_admits(each["nodeAffinity"]["required"], self._last_seen[name]) for each in choice):
            broken.append("out of its volume's reach")
        if self._is_limited(wanted) and wanted not in attached and len(attached) >= VOLUMES_A_NODE:
            broken.append("too many volumes")
        nodes = (other for other in self.nodes if other == name or other not in self._once_deleted)
        users = (each for other in nodes for each in self.on[other].values() if _volume_claim(each) == wanted)
        if claim["accessModes"] == ["ReadWriteOncePod"] and any(users):
            broken.append("its volume is for one pod, and is in use")
        return broken

    def _is_limited(self, claim):
        """The local volumes have another driver: as in kube-scheduler, they would not count until they are bound."""
        volume = self._storage["PersistentVolumeClaim"].get(claim, {}).get("volumeName")
        return bool(volume) and self._storage["PersistentVolume"][volume]["csi"]["driver"] == LIMITED_DRIVER

    def unfinished(self):
        """What must not be so once all is calm: a pod or a gang that waits though it fits, or half a gang."""
        found, gangs = [], defaultdict(list)
        for pod in self.pending.values():
            if gang := _labels(pod).get(GANG_LABEL):
                gangs[gang].append(pod)
            elif name := self._first_fit(pod):
                found.append(f"{pod['metadata']['name']} is pending, and fits on {name}")
        for gang, members in gangs.items():
            size, running = int(members[0]["metadata"]["annotations"][GANG_SIZE]), self._running(gang)
            if (fitting := self._count_fitting(members)) and running + fitting >= size:
                found.append(f"the gang {gang} is pending, and fits")
            elif 0 < running < size and not self._gangs[gang]["deleted"]:
                found.append(f"the gang {gang} has {running} of {size} members bound")
        return found

    def _apply_node(self, node, gone):
        name = node["metadata"]["name"]
        self.nodes[name] = self._last_seen[name] = node
        if gone:
            del self.nodes[name]
            self._once_deleted.add(name)

    def _apply_pod(self, pod, gone, new):
        uid, name = pod["metadata"]["uid"], pod["spec"].get("nodeName")
        self.counts["pods"] += new
        if new and (allowed := pod["metadata"].get("annotations", {}).get(MAY_GET)):
            self.counts["routed"] += pod["spec"]["schedulerName"] == "bursar"
            if pod["spec"]["schedulerName"] not in allowed.split():
                self._violation(pod, f"was routed to {pod['spec']['schedulerName']}")
        if gang := _labels(pod).get(GANG_LABEL):
            self._gangs[gang].update(created=new, deleted=gone)
        if self.pending.pop(uid, None) and name:
            self._judge_bind(pod, name, gang)
        if nominated := pod["status"].get("nominatedNodeName"):
            self._nominations[uid, nominated] = pod["spec"].get("priority", 0)
        if any(each.get("reason") == "PreemptionByScheduler" for each in pod["status"].get("conditions", ())):
            self._judge_preemption(pod, name)
        if gone or pod["status"].get("phase") in ("Succeeded", "Failed"):
            self.on[name].pop(uid, None)
        else:
            (self.on[name] if name else self.pending)[uid] = pod

    def _judge_bind(self, pod, name, gang):
        broken = self.broken_rules(pod, name) + self._broken_claim(pod, name)
        self.counts["volume binds"] += bool(_volume_claim(pod))
        self.counts["spread binds"] += "topologySpreadConstraints" in pod["spec"]
        self.counts["device binds"] += "resourceClaims" in pod["spec"]
        if gang and self._gangs[gang]["created"] < int(pod["metadata"]["annotations"][GANG_SIZE]):
            broken.append("bound before its gang was whole")
        self.counts.update({"binds": 1, "gang binds": bool(gang), "affinity binds": "affinity" in pod["spec"]})
        self._nominations.pop((pod["metadata"]["uid"], name), None)
        for rule in broken:
            self._violation(pod, f"on {name}: {rule}")

    def _broken_claim(self, pod, name):
        if "resourceClaims" not in pod["spec"]:
            return []
        status = self._claims.get(_claim(pod), {})
        if all(consumer["uid"] != pod["metadata"]["uid"] for consumer in status.get("reservedFor", ())):
            return ["its claim is not reserved for it"]
        if any(pool != name for pool, _ in _held(status)):
            return ["its device is on another node"]
        others = (self._claims.get(_claim(other), {}) for other in self.on[name].values())
        return ["its device was given out twice" for other in others if _held(other) & _held(status)]

    def _has_device(self, pod, name):
        """A claim asks for one device, and a node's pool has the node's name."""
        if "resourceClaims" not in pod["spec"]:
            return True
        held = [pool for claim, status in self._claims.items() if claim != _claim(pod) for pool, _ in _held(status)]
        return held.count(name) < self._devices.get(name, 0)

    def _judge_preemption(self, victim, name):
        if victim["metadata"]["uid"] not in self._preempted:
            self._preempted.add(victim["metadata"]["uid"])
            self.counts["preempted"] += 1
            priority = victim["spec"].get("priority", 0)
            if not any(name in (node, None) and rank > priority for (_, node), rank in self._nominations.items()):
                self._violation(victim, f"was preempted on {name} for no pod of higher priority")

    def _violation(self, pod, what):
        self.violations.append(f"at {pod['metadata']['resourceVersion']}, {pod['metadata']['name']} {what}")

    def _neighbours(self, name, key):
        """Pods on another node that was ever deleted are left out: whether they counted depends on a race."""
        yield from self.on[name].values()
        domain = self._last_seen[name]["metadata"]["labels"].get(key)
        for other, node in self.nodes.items() if key != HOSTNAME else ():
            if other != name and other not in self._once_deleted and node["metadata"]["labels"].get(key) == domain:
                yield from self.on[other].values()

    def _first_fit(self, pod):
        once_deleted, self._once_deleted = self._once_deleted, set()  # With all calm there is no race.
        self._calm = True
        found = next(
            (name for name in self.nodes if not self.broken_rules(pod, name) and self._has_device(pod, name)), None
        )
        self._once_deleted, self._calm = once_deleted, False
        return found

    def _running(self, gang):
        return sum(_labels(pod).get(GANG_LABEL) == gang for pods in self.on.values() for pod in pods.values())

    def _count_fitting(self, members):
        """Members are alike, so first fit finds the most."""
        placed = []
        for pod in members:
            if name := self._first_fit(pod):
                self.on[name][pod["metadata"]["uid"]] = pod
                placed.append((name, pod["metadata"]["uid"]))
        for name, uid in placed:
            del self.on[name][uid]
        return len(placed)


def replay(events):
    world = World()
    for event in sorted(events, key=lambda event: int(event["object"]["metadata"]["resourceVersion"])):
        world.apply(event)
    return world


def _amounts(quantities):
    parts = {resource: re.fullmatch(r"(\d+)(\D*)", text).groups() for resource, text in quantities.items()}
    return {resource: int(int(number) * _UNITS[unit] * 1000) for resource, (number, unit) in parts.items()}


def _requests(pod):
    if "_requests" not in pod:
        pod["_requests"] = Counter(pods=1000)
        for container in pod["spec"]["containers"]:
            pod["_requests"].update(_amounts(container["resources"].get("requests", {})))
    return pod["_requests"]


def _claim(pod):
    return next((each["resourceClaimName"] for each in pod["status"].get("resourceClaimStatuses", ())), None)


def _volume_claim(pod):
    return next((each["persistentVolumeClaim"]["claimName"] for each in pod["spec"].get("volumes", ())), None)


def _held(status):
    return {
        (each["pool"], each["device"]) for each in status.get("allocation", {}).get("devices", {}).get("results", ())
    }


def _labels(pod):
    return pod["metadata"].get("labels", {})


def _ports(pod):
    return {port["hostPort"] for container in pod["spec"]["containers"] for port in container.get("ports", ())}


def _required(pod, kind):
    return pod["spec"].get("affinity", {}).get(kind, {}).get("requiredDuringSchedulingIgnoredDuringExecution", ())


def _selects(term, pod):
    return term["labelSelector"]["matchLabels"].items() <= _labels(pod).items()


def _admits(selector, node):
    values = node["metadata"]["labels"] | {"metadata.name": node["metadata"]["name"]}
    return any(
        all(
            (values.get(each["key"]) in each["values"]) == {"In": True, "NotIn": False}[each["operator"]]
            for each in (*term.get("matchExpressions", ()), *term.get("matchFields", ()))
        )
        for term in selector["nodeSelectorTerms"]
    )
