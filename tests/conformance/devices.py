"""Random devices, and claims on them.

It leaves out what Kubernetes 1.34 decides by chance, such as a selector that fails on only some devices, and what
later releases decide otherwise, such as an incomplete pool. tests/devices has those.
"""

import uuid

from tests.conformance.dice import ZONE, ZONES
from tests.support import devices as dra

# One at a time, and not DRAExtendedResource, because of these faults of kube-scheduler 1.34.3:
# - it keeps the counters of a partition that it then refuses for a taint or a constraint;
# - it checks a request's nth share against the nth device of the slice, or crashes if there is none;
# - with DRAExtendedResource, a node that has no huge pages takes a pod that needs them.
TAINTS, PARTITIONS, SHARES = "DRADeviceTaints", "DRAPartitionableDevices", "DRAConsumableCapacity"

_NIC = "nic.example.com"
_OWN, _MEMORY = f'device.attributes["{dra.DRIVER}"]', f'device.capacity["{dra.DRIVER}"].memory'
_SELECTORS = (
    f'{_OWN}.?model.orValue("") == "large"',
    f"has({_OWN}.numa) && {_OWN}.numa == 0",
    f'"{dra.DRIVER}" in device.capacity && {_MEMORY}.compareTo(quantity("40Gi")) >= 0',
    f'cel.bind(gpu, {_OWN}, "version" in gpu && gpu.version.isGreaterThan(semver("1.9.0")))',
    f'cel.bind(all, device.capacity["{dra.DRIVER}"], all.exists(name, all[name].isLessThan(quantity("43G"))))',
    'device.attributes["pci.example.com"].?root.orValue("") != "b"',
    f'device.driver.matches("^gpu[.]") && has({_OWN}.model) && {_OWN}.model in ["small", "medium"]',
)
_DEVICE_TAINTS = ({"key": "hot", "effect": "NoSchedule"}, {"key": "lent", "value": "ml", "effect": "NoExecute"})
_TOLERATIONS = ({"operator": "Exists"}, {"key": "hot", "operator": "Exists"}, {"key": "lent", "value": "ml"})


class Devices:
    def __init__(self, dice, nodes, gate):
        self._dice, self._gate = dice, gate
        self.objects = [
            dra.device_class(),
            dra.device_class("nic", _NIC),
            dra.device_class("any", selectors=[]),
        ]
        self._free, self._shared, self._is_first = [], {}, True
        for node in nodes:
            if dice.chance(0.8):
                self._add_gpus(node)
            if dice.chance(0.3):
                self.objects.append(dra.resource_slice(node, self._nics(3), driver=_NIC))
        for number in range(dice.randint(0, 2)):
            term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": dice.some(ZONES)}]}
            place = dice.pick({"allNodes": True}, {"nodeSelector": {"nodeSelectorTerms": [term]}})
            nics = self._nics(5)
            self.objects.append(dra.resource_slice(None, nics, pool=f"fabric-{number}", driver=_NIC, **place))
        self._add_shares()
        dice.shuffle(self._free)
        for number in range(len(self._free) // 6):
            namespace = dice.pick("default", "red")
            fields = {"adminAccess": True} if namespace == "red" and dice.chance(0.3) else {}
            held = dra.claim(f"held-{number}", dra.request(**fields), namespace=namespace)
            self.objects.append(dra.allocated(held, *self._free.pop(), **fields))
            self._shared.setdefault(namespace, []).append(f"held-{number}")

    def give_claims(self, pod):
        dice, meta, entries = self._dice, pod["metadata"], []
        for number in range(dice.pick(1, 1, 1, 2)):
            name, self._is_first = f"{meta['name']}-{number}", not number
            if meta["namespace"] in self._shared and dice.chance(0.12):
                entries.append({"name": name, "resourceClaimName": dice.choice(self._shared[meta["namespace"]])})
                continue
            self.objects.append(claim := self._claim(name, meta["namespace"]))
            if dice.chance(0.5):
                entries.append({"name": name, "resourceClaimName": name})
            else:
                entries.append({"name": name, "resourceClaimTemplateName": "template"})
                owner = {"apiVersion": "v1", "kind": "Pod", "name": meta["name"], "controller": True}
                claim["metadata"]["ownerReferences"] = [owner]
                made = pod.setdefault("status", {}).setdefault("resourceClaimStatuses", [])
                made.append({"name": name, "resourceClaimName": name})
        pod["spec"]["resourceClaims"] = entries

    def _add_shares(self):
        pools = [(raw["spec"]["pool"]["name"], each) for raw in self.objects for each in raw["spec"].get("devices", ())]
        for number, (pool, nic) in enumerate(each for each in pools * 2 if each[1].get("allowMultipleAllocations")):
            if self._dice.chance(0.6):
                share = {
                    "shareID": str(uuid.UUID(int=number)),
                    "consumedCapacity": {"memory": self._dice.pick("2Gi", "4Gi")},
                }
                held = dra.claim(f"share-{number}")
                self.objects.append(dra.allocated(held, None, nic["name"], pool=pool, driver=_NIC, **share))

    def _add_gpus(self, node):
        dice = self._dice
        if self._gate == PARTITIONS and dice.chance(0.6):
            sizes = {"whole": "80Gi", "left": "40Gi", "right": "40Gi", "small": "16Gi"}
            parts = [
                self._gpu(name, size) | {"consumesCounters": [{"counterSet": "card", "counters": _memory(size)}]}
                for name, size in sizes.items()
            ]
            counters = [{"name": "card", "counters": _memory("80Gi")}]
            self.objects.append(dra.resource_slice(node, parts, sharedCounters=counters))
            return
        gpus = [self._gpu(f"gpu-{number}", dice.pick("16Gi", "40Gi", "80Gi")) for number in range(dice.randint(1, 8))]
        halves = [gpus[:2], gpus[2:]] if dice.chance(0.3) else [gpus]
        for number, half in enumerate(halves):
            self.objects.append(
                dra.resource_slice(node, half, name=f"{node}-{number}", generation=2, slices=len(halves))
            )
        if dice.chance(0.2):
            self.objects.append(dra.resource_slice(node, [self._gpu("stale", "80Gi")], name=f"{node}-old"))
        self._free += [(node, each["name"]) for each in gpus]

    def _gpu(self, name, memory):
        dice = self._dice
        version = [{"version": each} for each in ("1.2.0", "1.10.0", "1.9.1-rc.1")]
        vocabulary = {"model": ("small", "medium", "large"), "numa": (0, 1), "version": version}
        attributes = dice.labels(vocabulary | {"pci.example.com/root": ("a", "b", 1)}, 0.9)
        return dra.device(
            name,
            attributes,
            memory,
            **dice.maybe(0.15 * (self._gate == TAINTS), taints=dice.some(_DEVICE_TAINTS)),
        )

    def _nics(self, most):
        dice, numbers = self._dice, iter(range(10))

        def nic():
            policies = (
                {},
                {"validValues": ["2Gi", "4Gi"]},
                {"validRange": {"min": "1Gi", "max": "4Gi", "step": "1Gi"}},
            )
            policy = dice.choice(policies)
            capacity = {"memory": {"value": "8Gi"} | ({"requestPolicy": policy | {"default": "2Gi"}} if policy else {})}
            shared = (
                {"capacity": capacity, "allowMultipleAllocations": True}
                if self._gate == SHARES and dice.chance(0.8)
                else {}
            )
            return dra.device(f"nic-{next(numbers)}", dice.labels({"pci.example.com/root": ("a", "b")}), **shared)

        return dice.several(nic, 1, 1 if self._gate == SHARES else most)

    def _claim(self, name, namespace):
        dice, requests, names = self._dice, [], []
        constrained = dice.chance(0.3) and self._gate != PARTITIONS
        for number in range(dice.pick(1, 1, 1, 2, 3)):
            names.append(f"r{number}")
            if dice.chance(0.2):
                alternatives = [self._request(f"s{n}", constrained) for n in range(dice.randint(1, 3))]
                requests.append(dra.first_available(names[-1], *alternatives))
                names.append(f"{names[-1]}/s0")
            else:
                admin = dice.maybe(0.08 * (namespace != "default"), adminAccess=True)
                requests.append(self._request(names[-1], constrained, **admin))
        attribute = dice.pick(f"{dra.DRIVER}/numa", f"{dra.DRIVER}/model", "pci.example.com/root")
        constraints = [{"matchAttribute": attribute, **dice.maybe(0.4, requests=dice.some(names))}] * constrained
        return dra.claim(name, *requests, namespace=namespace, constraints=constraints)

    def _request(self, name, constrained, **fields):
        dice = self._dice
        of = "missing" if dice.chance(0.02) else dice.pick("gpu", "gpu", "gpu", "nic", "any")
        selectors = dice.some(_SELECTORS, 0, 1) if of != "nic" else []
        # Whether a later request's selector is ever reached depends on the devices that the earlier ones took.
        if dice.chance(0.03) and name == "r0" and self._is_first:
            selectors = [f"{_OWN}.colour == 1"]
        # For All in a later subrequest, 1.34.3 passes a node though some of the devices are taken.
        if dice.chance(0.08) and not constrained and self._gate != SHARES and name not in ("s1", "s2"):
            fields["allocationMode"] = "All"
        elif self._gate != SHARES:
            fields["count"] = dice.pick(1, 1, 1, 2, 3)
        if self._gate == TAINTS:
            fields |= dice.maybe(0.3, tolerations=dice.some(_TOLERATIONS))
        if self._gate == SHARES:
            fields |= dice.maybe(
                0.5 * (of == "nic"), capacity={"requests": {"memory": dice.pick("1Gi", "2500Mi", "5Gi")}}
            )
        return dra.request(name, *selectors, of=of, **fields)


def _memory(size):
    return {"memory": {"value": size}}
