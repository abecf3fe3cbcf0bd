"""Random pods. Each has only a few rules, so that one rule often decides alone."""

from tests.conformance import dice as words
from tests.conformance.dice import GPU, HOSTNAME, HUGE_PAGES, NAMESPACES, NODE_LABELS, POD_LABELS, ZONE, thing

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
TAINTS = [
    {"key": "dedicated", "value": "db", "effect": "NoSchedule"},
    {"key": "failing", "effect": "NoExecute"},
    {"key": "dedicated", "value": "web", "effect": "PreferNoSchedule"},
    {"key": "spot", "value": "true", "effect": "PreferNoSchedule"},
    {"key": "old", "effect": "PreferNoSchedule"},
]
_CPU = ("0", "10m", "50m", "100m", "0.25", "333m", "1500u", "1")
_MEMORY = ("0", "64Mi", "100M", "129e6", "0.3Gi", "1500m", "512Mi", "1Gi")
_TOPOLOGY_KEYS = (HOSTNAME, HOSTNAME, ZONE, ZONE, "rack", "disk")


class Pods:
    def __init__(self, dice, nodes, storage, controllers):
        self.dice, self.nodes, self.storage, self.controllers = dice, nodes, storage, controllers

    def pending(self, name):
        dice = self.dice
        meta, namespace = {"labels": dice.labels(POD_LABELS)}, dice.pick("default", "default", *NAMESPACES)
        if dice.chance(0.3):
            owner = dice.choice(self.controllers)
            namespace = owner["metadata"]["namespace"]
            meta["labels"] |= owner["spec"]["template"]["metadata"]["labels"]
            reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"]}
            meta["ownerReferences"] = [reference | {"uid": "any", "controller": dice.chance(0.9)}]
        affinity = dice.maybe(0.25, nodeAffinity=self._node_affinity) | dice.maybe(
            0.2, podAffinity=self._pod_affinity, podAntiAffinity=self._pod_affinity
        )
        spec = {
            **self._containers(),
            **({"affinity": affinity} if affinity else {}),
            **dice.maybe(0.1, nodeSelector=lambda: dice.labels(NODE_LABELS, 0.3), runtimeClassName="sandbox"),
            **dice.maybe(0.4, tolerations=lambda: dice.several(self._toleration, 1, 3)),
            **dice.maybe(0.25, topologySpreadConstraints=lambda: self._spread(meta["labels"])),
            **dice.maybe(0.35, volumes=lambda: self.storage.volumes_for(namespace, name)),
        }
        return thing("v1", "Pod", name, namespace, meta, spec=spec)

    def placed(self, name):
        dice, pod = self.dice, self.pending(name)
        pod["spec"]["nodeName"] = dice.choice(self.nodes) if dice.chance(0.97) else "gone"
        self.storage.adopt_ephemeral_claims(pod)
        if dice.chance(0.1):
            pod["status"] = {"phase": dice.pick("Succeeded", "Failed")}
        elif dice.chance(0.15):
            pod["metadata"] |= words.DELETED
        elif dice.chance(0.3):
            pod["status"] = self._resize(pod["spec"])
        return pod

    def added_affinity(self):
        term = {"matchExpressions": [self.dice.requirement(NODE_LABELS, ("NotIn", "Exists"))]}
        return {REQUIRED: {"nodeSelectorTerms": [term]}, PREFERRED: [{"weight": 30, "preference": self._node_term()}]}

    def _containers(self):
        dice = self.dice
        spec = {"containers": [self._container(f"main-{n}") for n in range(dice.pick(1, 1, 1, 2, 3))]}
        if dice.chance(0.25):
            spec["initContainers"] = [
                self._container(f"init-{n}") | dice.maybe(0.5, restartPolicy="Always")
                for n in range(dice.randint(1, 3))
            ]
        everyone = spec["containers"] + spec.get("initContainers", [])
        if dice.chance(0.2):
            port = {"containerPort": 80, "hostPort": dice.pick(80, 80, 443)}
            port |= dice.maybe(0.4, protocol=dice.pick("UDP", "TCP"), hostIP=dice.pick("0.0.0.0", "10.0.0.1", "::"))
            dice.choice(everyone)["ports"] = [port, {"containerPort": 9000}]
        if dice.chance(0.08):  # The pod's own requests must cover those of its containers.
            for container in everyone:
                container["resources"] = {"requests": dice.labels({"cpu": _CPU[:4], "memory": _MEMORY[:3]}, 0.5)}
            amounts = dice.labels({"cpu": ("600m", "2"), "memory": ("700Mi", "3Gi")}, 0.7)
            spec["resources"] = {dice.pick("requests", "requests", "limits"): amounts}
        return spec

    def _container(self, name):
        dice = self.dice
        amounts = dice.labels({"cpu": _CPU, "memory": _MEMORY}, 0.75)
        amounts |= dice.labels({"cpu": ("3", "12"), "memory": ("6Gi", "20G"), "ephemeral-storage": ("0", "4Gi")}, 0.025)
        devices = dice.labels({GPU: ("0", "1", "3")} | ({HUGE_PAGES: ("32Mi", "128Mi")} if amounts else {}), 0.04)
        if devices and not amounts.keys() & {"cpu", "memory"}:
            amounts["cpu"] = "10m"
        resources = {"limits": amounts | devices} if dice.chance(0.15) else {"requests": amounts, "limits": devices}
        image = dice.pick("app", "registry:5000/tool", "db:6", *words.IMAGES)
        return {"name": name, "image": image, "resources": resources}

    def _resize(self, spec):
        dice = self.dice

        def amounts():
            return dice.labels({"cpu": (*_CPU, "2"), "memory": (*_MEMORY, "3Gi")})

        def statuses(containers):
            return [
                {"name": each["name"], "image": each["image"], "imageID": "", "ready": True, "restartCount": 0}
                | dice.maybe(0.8, resources={"requests": amounts()}, allocatedResources=amounts)
                for each in containers
            ]

        pending = {"type": "PodResizePending", "status": "True", "reason": dice.pick("Infeasible", "Deferred")}
        return {
            "phase": "Running",
            "containerStatuses": statuses(spec["containers"]),
            "initContainerStatuses": statuses(spec.get("initContainers", ())),
            **dice.maybe(0.5, conditions=[pending]),
        }

    def _toleration(self):
        dice = self.dice
        if dice.chance(0.15):
            return {"operator": "Exists"} | dice.maybe(0.6, effect=dice.choice(TAINTS)["effect"])
        taint = dice.pick(*TAINTS, {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"})
        how = dice.pick({"operator": "Exists"}, {"value": taint.get("value", "")}, {"operator": "Equal", "value": "db"})
        return {"key": taint["key"]} | how | dice.maybe(0.6, effect=taint["effect"])

    def _node_term(self):
        dice = self.dice

        def expression():
            if dice.chance(0.2):
                return {"key": "gen", "operator": dice.pick("Gt", "Lt"), "values": [dice.pick("1", "2", "5")]}
            return dice.requirement(NODE_LABELS)

        def field():
            name = dice.pick("gone", *self.nodes)
            return {"key": "metadata.name", "operator": dice.pick("In", "In", "NotIn"), "values": [name]}

        expressions = dice.maybe(0.85, matchExpressions=lambda: dice.several(expression))
        return expressions | dice.maybe(0.2, matchFields=lambda: dice.several(field))

    def _node_affinity(self):
        dice = self.dice
        required = {"nodeSelectorTerms": dice.several(self._node_term, 1, 3)}
        preferred = dice.several(lambda: {"weight": dice.randint(1, 100), "preference": self._node_term()}, 1, 3)
        return dice.maybe(0.45, **{REQUIRED: required}) | dice.maybe(0.8, **{PREFERRED: preferred})

    def _pod_term(self):
        dice = self.dice
        term = {"topologyKey": dice.choice(_TOPOLOGY_KEYS)} | dice.maybe(0.2, namespaces=dice.some(NAMESPACES))
        by_expression = {"matchExpressions": [dice.requirement(words.NAMESPACE_LABELS)]}
        term |= dice.maybe(0.3, namespaceSelector=dice.pick(by_expression, dice.selector(words.NAMESPACE_LABELS)))
        if dice.chance(0.97):
            term["labelSelector"] = dice.selector(POD_LABELS)
            if "rev" not in str(term) and dice.chance(0.25):
                term[dice.pick("matchLabelKeys", "mismatchLabelKeys")] = ["rev"]
        return term

    def _pod_affinity(self):
        dice = self.dice
        required = [self._pod_term() for _ in range(dice.pick(1, 1, 1, 2))]
        preferred = dice.several(lambda: {"weight": dice.randint(1, 100), "podAffinityTerm": self._pod_term()})
        return dice.maybe(0.5, **{REQUIRED: required}) | dice.maybe(0.7, **{PREFERRED: preferred})

    def _spread(self, labels):
        dice, constraints = self.dice, []
        options = [(key, when) for key in (HOSTNAME, ZONE, "rack") for when in ("DoNotSchedule", "ScheduleAnyway")]
        for key, when in dice.some(options, 1, 3):
            constraint = {"topologyKey": key, "whenUnsatisfiable": when, "maxSkew": dice.pick(1, 1, 2, 4)}
            policies = {name: dice.pick("Honor", "Ignore") for name in ("nodeAffinityPolicy", "nodeTaintsPolicy")}
            constraint |= dice.maybe(0.5, **policies)
            if when == "DoNotSchedule":
                constraint |= dice.maybe(0.25, minDomains=dice.randint(1, 6))
            if dice.chance(0.97):
                own = {"matchLabels": dict(list(labels.items())[:1])}
                constraint["labelSelector"] = dice.pick(own, dice.selector(POD_LABELS))
                if "rev" not in str(constraint) and dice.chance(0.25):
                    constraint["matchLabelKeys"] = ["rev"]
            constraints.append(constraint)
        return constraints
