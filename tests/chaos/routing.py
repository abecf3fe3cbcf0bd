"""Pods that pass the admission webhook, which one of the two replicas serves whatever happens to it."""

import itertools

from tests.chaos.checker import MAY_GET
from tests.support import ROOT, eventually, namespace, pod
from tests.support.operator import call_webhook_at

_LABEL, _KUBE_SCHEDULER = "bursar.dev/scheduler", "default-scheduler"


class Routing:
    def __init__(self, kube, address):
        self._kube, self._numbers, self._live = kube, itertools.count(), []
        kube.create(namespace("routed", {_LABEL: "bursar"}))
        kube.kubectl("apply", "-f", ROOT / "manifests/optional/webhook.yaml")
        call_webhook_at(kube, address)

    def churn(self):
        """With no answer from the webhook, a pod is created all the same, and stays with kube-scheduler."""
        for name in self._live:
            self._kube.request(
                "DELETE",
                self._kube.path("pods", None, "routed"),
                fieldSelector=f"metadata.name={name}",
                gracePeriodSeconds=0,
            )
        pods = [
            self._pod(f"bursar {_KUBE_SCHEDULER}"),
            self._pod(_KUBE_SCHEDULER, labels={_LABEL: "another"}),
            self._pod("another", schedulerName="another"),
        ]
        self._kube.create_many(pods)
        self._live = [each["metadata"]["name"] for each in pods]

    def finish(self, patience):
        def is_routed():
            path = self._kube.path("pods", None, "routed")
            return (
                self._kube.request("POST", path, self._pod("bursar"), dryRun="All")["spec"]["schedulerName"] == "bursar"
            )

        try:
            eventually(is_routed, patience)
        except AssertionError:
            return ["the webhook routes no pod, though all is calm"]
        self.churn()
        return []

    def _pod(self, may_get, **fields):
        fields = {"schedulerName": _KUBE_SCHEDULER, "annotations": {MAY_GET: may_get}} | fields
        return pod(f"routed-{next(self._numbers)}", namespace="routed", cpu=None, memory=None, **fields)
