"""Random storage: classes, drivers, volumes and claims, made as the pods ask for them."""

import itertools

from tests.conformance import dice as words
from tests.conformance.dice import HOSTNAME, NODE_LABELS, ZONE, ZONES, thing

_STORAGE = "storage.k8s.io/v1"
_DRIVER, _TRACKED = "disk.example.com", "lvm.example.com"
_MIGRATED = {
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/portworx-volume": "pxd.portworx.com",
}
_CLASSES = {
    "local": "kubernetes.io/no-provisioner",
    "zonal": _DRIVER,
    "tracked": _TRACKED,
    "in-tree": None,
    "immediate": _DRIVER,
}
_VOLUME_LABELS = {"speed": ("fast", "slow")}


def _claim_of(volume):
    return volume.get("persistentVolumeClaim")


class Storage:
    def __init__(self, dice, nodes):
        self.dice, self.nodes, self.objects = dice, nodes, []
        self._numbers, self._claims = itertools.count(), {}
        self._in_tree = dice.some(_MIGRATED, 2, 2)
        for name, provisioner in _CLASSES.items():
            self._add_class(name, provisioner or self._in_tree[0])
        self.objects.append(thing(_STORAGE, "CSIDriver", _TRACKED, spec={"storageCapacity": dice.chance(0.9)}))
        for node in nodes:
            self._add_csi_node(node)
        for _ in range(dice.randint(2, 5)):
            self._add_capacity()
        for _ in range(dice.randint(4, 14)):
            self._add_volume(dice.pick("local", "local", "local", "zonal", "tracked"))

    def volumes_for(self, namespace, pod):
        dice, volumes = self.dice, []
        for number in range(dice.pick(1, 1, 1, 2, 2, 3)):
            volume = {"name": f"v{number}"}
            if dice.chance(0.3):
                volume |= self._disk(inline=True)
            elif dice.chance(0.1):
                template = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
                volume["ephemeral"] = {"volumeClaimTemplate": {"spec": template}}
                if dice.chance(0.9):
                    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod, "controller": dice.chance(0.9)}
                    self._add_claim(namespace, f"{pod}-v{number}")["metadata"]["ownerReferences"] = [owner]
            else:
                known = self._claims.setdefault(namespace, [])
                # Not twice in one pod: kube-scheduler would set two volumes aside for it, and bursar only one.
                others = [name for name in known if {"claimName": name} not in map(_claim_of, volumes)]
                if not others or dice.chance(0.65):
                    known.append(self._add_claim(namespace, f"claim-{next(self._numbers)}")["metadata"]["name"])
                    name = known[-1]
                else:
                    name = dice.choice(others) if dice.chance(0.95) else "missing"
                volume["persistentVolumeClaim"] = {"claimName": name}
            volumes.append(volume)
        return volumes

    def adopt_ephemeral_claims(self, pod):
        """A placed pod always owns them. kube-scheduler fails outright on a node where one does not."""
        for raw in self.objects:
            for owner in raw["metadata"].get("ownerReferences", ()):
                owner["controller"] |= owner["name"] == pod["metadata"]["name"]

    def _add_class(self, name, provisioner):
        dice, mode = self.dice, "Immediate" if name == "immediate" else "WaitForFirstConsumer"
        terms = [
            {"matchLabelExpressions": [{"key": key, "values": dice.some(NODE_LABELS[key])}]}
            for key in dice.some([ZONE, "rack"])
        ]
        fields = {"provisioner": provisioner, "volumeBindingMode": mode} | dice.maybe(0.5, allowedTopologies=terms)
        self.objects.append(thing(_STORAGE, "StorageClass", name, **fields))

    def _add_csi_node(self, node):
        dice = self.dice
        drivers = [
            {"name": name, "nodeID": node} | dice.maybe(0.85, allocatable={"count": dice.pick(0, 1, 1, 2, 3, 8)})
            for name in (_DRIVER, _TRACKED, *map(_MIGRATED.get, self._in_tree))
            if dice.chance(0.8)
        ]
        migrated = {"storage.alpha.kubernetes.io/migrated-plugins": ",".join(dice.some(self._in_tree))}
        if dice.chance(0.85):
            meta = dice.maybe(0.5, annotations=migrated)
            self.objects.append(thing(_STORAGE, "CSINode", node, metadata=meta, spec={"drivers": drivers}))

    def _add_capacity(self):
        dice = self.dice
        fields = {"storageClassName": dice.pick("tracked", "tracked", "tracked", "zonal")}
        fields |= dice.maybe(0.9, nodeTopology=dice.selector(NODE_LABELS), capacity=dice.pick("0", "2Gi", "5Gi", "1Ti"))
        fields |= dice.maybe(0.3, maximumVolumeSize=dice.pick("1Gi", "8Gi"))
        self.objects.append(thing(_STORAGE, "CSIStorageCapacity", f"room-{next(self._numbers)}", "default", **fields))

    def _disk(self, *, inline):
        dice = self.dice
        name, mode = dice.pick("vol-1", "vol-2", "vol-3"), dice.maybe(0.5, readOnly=True)
        by_plugin = {
            "kubernetes.io/aws-ebs": {"awsElasticBlockStore": {"volumeID": dice.pick("", "aws://z/") + name} | mode},
            "kubernetes.io/gce-pd": {"gcePersistentDisk": {"pdName": name} | mode},
            "kubernetes.io/azure-disk": {
                "azureDisk": {"diskName": name, "diskURI": f"/subscriptions/s/disks/{name}", "kind": "Managed"}
            },
            "kubernetes.io/cinder": {"cinder": {"volumeID": name}},
            "kubernetes.io/portworx-volume": {"portworxVolume": {"volumeID": name}},
        }
        if not inline or dice.chance(0.5):
            return by_plugin[dice.choice(self._in_tree)]
        return dice.pick(
            {"iscsi": {"targetPortal": "10.0.0.1", "iqn": "iqn.2001-04.com.example:disk", "lun": 0} | mode},
            {"rbd": {"monitors": dice.some("abc"), "image": "disk"} | dice.maybe(0.2, pool="other") | mode},
            {"gcePersistentDisk": {"pdName": "vol-1"} | mode},
            {"awsElasticBlockStore": {"volumeID": "vol-1"} | mode},
            dice.pick({"emptyDir": {}}, {"csi": {"driver": _DRIVER}}),
        )

    def _volume_term(self):
        dice = self.dice
        if dice.chance(0.05):
            return {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [dice.choice(self.nodes)]}]}
        key, values = dice.pick((HOSTNAME, self.nodes), (ZONE, ZONES), (ZONE, ZONES))
        by_place = {"key": key, "operator": "In", "values": dice.some(values)}
        return {"matchExpressions": [by_place if dice.chance(0.85) else dice.requirement(NODE_LABELS)]}

    def _add_volume(self, class_name, reach=0.9):
        dice, number = self.dice, next(self._numbers)
        name, driver = f"volume-{number}", dice.pick(_DRIVER, _DRIVER, _TRACKED)
        csi = {"csi": {"driver": driver, "volumeHandle": name if dice.chance(0.8) else "shared"}}
        spec = {
            # No two are the same size: kube-scheduler would choose between them at random.
            "capacity": {"storage": f"{dice.pick(1, 2, 5, 10) * 1024 + number}Mi"},
            "accessModes": dice.pick(["ReadWriteOnce"], ["ReadWriteOnce", "ReadWriteMany"], ["ReadWriteOncePod"]),
            "storageClassName": class_name,
            **(csi if dice.chance(0.7) else self._disk(inline=False)),
            **dice.maybe(0.08, volumeMode="Block"),
            **dice.maybe(reach, nodeAffinity={"required": {"nodeSelectorTerms": dice.several(self._volume_term)}}),
        }
        if "csi" in spec:
            spec |= dice.maybe(0.05, volumeAttributesClassName="gold")
        elif "ReadWriteOncePod" in spec["accessModes"]:
            spec["accessModes"] = ["ReadWriteOnce"]
        meta = {"labels": dice.labels(_VOLUME_LABELS)} | (words.DELETED if dice.chance(0.04) else {})
        status = {"phase": "Available" if dice.chance(0.93) else "Released"}
        self.objects.append(volume := thing("v1", "PersistentVolume", name, metadata=meta, spec=spec, status=status))
        if dice.chance(0.2):
            attachment = {"attacher": driver, "nodeName": dice.choice(self.nodes)}
            attachment["source"] = {"persistentVolumeName": name}
            self.objects.append(thing(_STORAGE, "VolumeAttachment", f"attached-{number}", spec=attachment))
        return volume

    def _add_claim(self, namespace, name):
        dice = self.dice
        class_name = dice.pick("local", "local", "zonal", "tracked", "tracked", "in-tree")
        if dice.chance(0.04):
            class_name = dice.pick("immediate", "missing", "")
        spec = {
            "accessModes": [dice.pick("ReadWriteOnce", "ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod")],
            "resources": {"requests": {"storage": dice.pick("500Mi", "1Gi", "2Gi", "4Gi")}},
            **dice.maybe(0.05, volumeMode="Block", volumeAttributesClassName="gold"),
            **dice.maybe(0.15, selector=dice.selector(_VOLUME_LABELS)),
        }
        meta = {"annotations": {}} | (words.DELETED if dice.chance(0.02) else {})
        if dice.chance(0.1):
            meta["annotations"]["volume.beta.kubernetes.io/storage-class"] = class_name
        else:
            spec["storageClassName"] = class_name
        claim = thing("v1", "PersistentVolumeClaim", name, namespace, meta, spec=spec)
        if dice.chance(0.45):
            self._bind(claim, self._add_volume(class_name, reach=0.4))
        elif dice.chance(0.1):
            meta["annotations"]["volume.kubernetes.io/selected-node"] = dice.choice(self.nodes)
        elif dice.chance(0.15):
            reference = {"namespace": namespace, "name": name} | dice.maybe(0.2, uid="an-earlier-claim")
            self._add_volume(class_name)["spec"]["claimRef"] = reference
        self.objects.append(claim)
        return claim

    def _bind(self, claim, volume):
        dice, meta = self.dice, claim["metadata"]
        volume["spec"]["claimRef"] = {"namespace": meta["namespace"], "name": meta["name"]}
        del volume["status"]
        zones = (*ZONES, "__".join(ZONES[:2]))
        volume["metadata"]["labels"] |= dice.labels({ZONE: zones, words.BETA_ZONE: zones}, 0.25)
        volume["metadata"]["labels"] |= dice.labels({words.REGION: ["east-1"], words.BETA_REGION: ["east-1"]}, 0.1)
        claim["spec"]["volumeName"] = volume["metadata"]["name"] if dice.chance(0.96) else "missing"
        if dice.chance(0.97):
            meta["annotations"]["pv.kubernetes.io/bind-completed"] = "yes"
        if dice.chance(0.02):
            claim["status"] = {"phase": "Lost"}
