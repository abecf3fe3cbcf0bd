"""A cluster to rebalance: kube-controller-manager recreates pods, and a recorded history judges every eviction."""

import contextlib
import os
import threading
import time
from collections import Counter

import urllib3

from bursar._sandbox.programs import kubernetes_program
from tests.chaos.floor import RELEASED, Floor
from tests.support import ROOT, controller, eventually, node, pod, policy
from tests.support.kube import ApiError, Kube, condition

SPREADING = [{"name": "NodeResourcesFit"}]
RECREATE = {"type": "Recreate"}


def budget(app, **limit):
    spec = {**(limit or {"maxUnavailable": 1}), "selector": {"matchLabels": {"app": app}}}
    meta = {"name": app, "namespace": "default"}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": meta, "spec": spec}


def refuse_evictions(app):
    """An admission policy and its binding."""
    kind = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "refuse-evictions"}}
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]}
    validation = {"expression": f"!request.name.startsWith('{app}-')", "message": "not today", "reason": "Forbidden"}
    rules = {"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]}
    binding = {"policyName": "refuse-evictions", "validationActions": ["Deny"]}
    return [
        kind | {"kind": "ValidatingAdmissionPolicy", "spec": rules},
        kind | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    ]


class Scene:
    def __init__(self, kube, kubelet):
        self.kube, self.kubelet = kube, kubelet
        self._events = []
        self._replicas = {}
        self._floor = Floor(self._replicas)
        threading.Thread(target=self._record, daemon=True).start()

    def grant(self, *roles):
        self.kube.kubectl("apply", *(f"--filename={ROOT}/manifests/optional/{role}.yaml" for role in roles))

    def deploy(self, nodes, apps, *, cpu="400m", min_ready=0, replicas=None, **spec):
        """Spreads Deployments evenly, under a policy that would spread their replacements too."""
        replicas = replicas or len(nodes)
        # The watch that records the history may see one event later than another.
        self._floor = Floor(self._replicas, min_ready * 0.75)
        self._replicas |= dict.fromkeys(apps, replicas)
        self.kube.create_many(nodes)
        self.kube.create(
            *(controller(app, replicas, cpu=cpu, spec={"minReadySeconds": min_ready, **spec}) for app in apps)
        )
        eventually(lambda: self.fill().total() == len(apps) * replicas)
        eventually(
            lambda: all(
                each["status"].get("availableReplicas") == replicas for each in self.kube.list("deployments", "default")
            )
        )

    def place(self, at, *, scheduler="bursar", resources=None, **replicas):
        """Starts Deployments on one node, with so many replicas each. An argument that is no count is of their spec."""
        spec = {key: replicas.pop(key) for key in ("strategy", "minReadySeconds") if key in replicas}
        self._replicas |= replicas
        others = [raw["metadata"]["name"] for raw in self.kube.list("nodes") if raw["metadata"]["name"] != at]
        self._cordon(others, True)
        for app, count in replicas.items():
            self.kube.create(
                controller(app, count, cpu="400m", schedulerName=scheduler, resources=resources, spec=spec)
            )
        for app, count in replicas.items():
            eventually(lambda a=app, n=count: self.kube.get("deployments", a)["status"].get("availableReplicas") == n)
        self._cordon(others, False)

    def _cordon(self, names, cordoned):
        for name in names:
            self.kube.patch("nodes", name, {"spec": {"unschedulable": cordoned}})
        self.operator.sees(lambda view: all(n in view.nodes and view.nodes[n].unschedulable == cordoned for n in names))

    def scale(self, app, replicas):
        self._replicas[app] = replicas
        self.kube.patch("deployments", app, {"spec": {"replicas": replicas}})

    def set_template(self, app, **spec):
        self.kube.patch("deployments", app, {"spec": {"template": {"spec": spec}}}, kind="strategic-merge")

    def pods(self, app):
        return [raw["metadata"]["name"] for raw in self.kube.list("pods", "default", labelSelector=f"app={app}")]

    def starting(self):
        """The pods that run, and are not Ready."""
        pods = self.kube.list("pods", "default")
        return [raw["metadata"]["name"] for raw in pods if condition(raw, "Ready").get("status") == "False"]

    def released(self):
        pods = self.kube.list("pods", labelSelector=RELEASED)
        return [raw["metadata"]["name"] for raw in pods if "deletionTimestamp" not in raw["metadata"]]

    def launches(self):
        has_claims = self.kube.exists("customresourcedefinitions", "nodeclaims.karpenter.sh")
        kinds = ["pods", "nodeclaims"] if has_claims else ["pods"]
        return [raw for kind in kinds for raw in self.kube.list(kind, labelSelector="bursar.dev/launch")]

    def is_eviction_refused(self, app):
        name = self.pods(app)[0]
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        try:
            self.kube.request("POST", self.kube.path("pods", name, subresource="eviction"), body, dryRun="All")
        except ApiError as error:
            return error.status == 403
        return False

    def shell_environment(self):
        path = f"{kubernetes_program('kubectl').parent}{os.pathsep}{os.environ['PATH']}"
        return os.environ | {"KUBECONFIG": str(self.kube.kubeconfig), "PATH": path}

    def decay(self, nodes, apps, **options):
        self.deploy([node(f"n{n}", price=1 + n / 10) for n in range(nodes)], apps, **options)

    def fill(self):
        """The Ready pods on each node."""
        pods = [raw for raw in self.kube.list("pods", "default") if "deletionTimestamp" not in raw["metadata"]]
        return Counter(raw["spec"]["nodeName"] for raw in pods if condition(raw, "Ready").get("status") == "True")

    def tainted(self, key="bursar.dev/rebalancing"):
        nodes = self.kube.list("nodes")
        return {raw["metadata"]["name"] for raw in nodes if any(t["key"] == key for t in raw["spec"].get("taints", ()))}

    def leftovers(self):
        """All that a run has, and that must end with it."""
        nodes = [raw for raw in self.kube.list("nodes") if "rebalanc" in str(raw["metadata"].get("annotations"))]
        return [*self.tainted(), *self.released(), *(raw["metadata"]["name"] for raw in (*nodes, *self.launches()))]

    def floor(self):
        """The verdict on all that has happened until now."""
        uid = self.kube.create(pod(f"now-{time.time_ns()}", schedulerName="nobody"))["metadata"]["uid"]
        eventually(lambda: any(event["object"]["metadata"]["uid"] == uid for event, _ in list(self._events)))
        while self._events:
            self._floor.apply(*self._events.pop(0))
        return self._floor

    def rebalance(self, **settings):
        self.kube.patch("schedulingpolicies", "bursar", {"spec": {"rebalance": {"interval": "1s", **settings}}})

    def condition(self):
        return condition(self.kube.get("schedulingpolicies", "bursar"), "Rebalanced")

    def _record(self):
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            for event in Kube(self.kube.control_plane).watch("pods", resourceVersion=0, timeoutSeconds=280):
                self._events.append((event, time.monotonic()))


def start_scene(request, operator):
    """`operator` starts one, once the policy is there."""
    kube = request.getfixturevalue("kube")
    kube.create(policy(scores=SPREADING))
    request.getfixturevalue("start_controller_manager")(
        "deployment", "replicaset", "disruption", "garbagecollector", "resourcequota"
    )
    scene = Scene(kube, request.getfixturevalue("start_kubelet")(run_pods=True))
    scene.operator = operator()
    return scene
