"""Nodes and pods of the size that a production cluster stores."""

from tests.support import pod

_TIME = "2025-01-01T00:00:00Z"
_DIGEST = "sha256:" + "5d41402abc4b2a76" * 4


def node_status() -> dict:
    """What a kubelet reports besides its capacity."""
    conditions = {"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False", "Ready": "True"}
    times = {"lastHeartbeatTime": _TIME, "lastTransitionTime": _TIME}
    images = [f"registry.example/team/service-{number}" for number in range(25)]
    return {
        "conditions": [
            {"type": kind, "status": status, "reason": f"Kubelet{kind}", "message": "reported by the kubelet", **times}
            for kind, status in conditions.items()
        ],
        "addresses": [{"type": "InternalIP", "address": "10.0.0.1"}, {"type": "Hostname", "address": "host.internal"}],
        "nodeInfo": {"kubeletVersion": "v1.34.3", "osImage": "Debian GNU/Linux 12", "architecture": "amd64"},
        "images": [{"names": [f"{image}@{_DIGEST}", f"{image}:1.0"], "sizeBytes": 200_000_000} for image in images],
    }


def running_pod(name: str, app: str, node_name: str) -> dict:
    """A Deployment's replica with a sidecar, environment, probes, volumes and a kubelet's status."""
    names = ("main", "proxy")
    probe = {"httpGet": {"path": "/healthz", "port": 8080}}
    containers = [
        {
            "name": container,
            "image": f"registry.example/team/{container}:1.0",
            "args": ["--listen=:8080", "--config=/etc/config/config.yaml"],
            "env": [{"name": f"SETTING_{number}", "value": f"{name}-value-{number}"} for number in range(10)],
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
            "volumeMounts": [{"name": volume, "mountPath": f"/etc/{volume}"} for volume in ("config", "tls", "token")],
            "livenessProbe": probe,
            "readinessProbe": probe,
        }
        for container in names
    ]
    volumes = [
        {"name": "config", "configMap": {"name": app}},
        {"name": "tls", "secret": {"secretName": app}},
        {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}},
    ]
    body = pod(
        name,
        labels={"app": app, "pod-template-hash": "7c5ddbdf54", "team": "payments", "version": "1.0"},
        annotations={"prometheus.io/scrape": "true", "checksum/config": _DIGEST},
        owner="ReplicaSet",
        nodeName=node_name,
        serviceAccountName="default",
        containers=containers,
        volumes=volumes,
    )
    conditions = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    body["status"] = {
        "phase": "Running",
        "hostIP": "10.0.0.1",
        "podIP": "10.1.0.1",
        "startTime": _TIME,
        "conditions": [{"type": kind, "status": "True", "lastTransitionTime": _TIME} for kind in conditions],
        "containerStatuses": [
            {
                "name": container["name"],
                "image": container["image"],
                "imageID": f"{container['image']}@{_DIGEST}",
                "containerID": f"containerd://{_DIGEST[7:]}",
                "ready": True,
                "started": True,
                "restartCount": 0,
                "state": {"running": {"startedAt": _TIME}},
            }
            for container in containers
        ],
    }
    return body
