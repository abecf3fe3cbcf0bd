"""The part of a kubelet that a scheduler can see."""

import threading
import time

import urllib3

from tests.support.kube import ApiError, Kube


class Kubelet:
    """Finishes terminating pods after `delay` seconds and, with `run_pods`, reports bound pods Running and Ready.

    `start_up` gives the seconds that a pod takes to become Ready, or None for one that never does. It may be replaced.
    """

    def __init__(self, control_plane, *, run_pods=False, delay=0.0, start_up=lambda pod: 0):
        self.start_up = start_up
        self._kube = Kube(control_plane)
        self._run_pods = run_pods
        self._delay = delay
        self._stopped = threading.Event()
        threading.Thread(target=self._watch, daemon=True).start()

    def stop(self):
        self._stopped.set()

    def make_ready(self, name, namespace="default"):
        """For a pod that `start_up` has held back, once it has been reported as running."""
        uid = self._kube.get("pods", name, namespace)["metadata"]["uid"]
        self._report(self._kube.path("pods", name, namespace), uid, ready=True)

    def _watch(self):
        while not self._stopped.is_set():
            try:
                # A watch with no resourceVersion starts with every pod, so a reconnection misses nothing.
                for event in self._kube.watch("pods", fieldSelector="spec.nodeName!=", timeoutSeconds=30):
                    if self._stopped.is_set():
                        return
                    if event.get("type") in ("ADDED", "MODIFIED"):
                        self._sync(event["object"])
            except urllib3.exceptions.HTTPError:
                self._stopped.wait(0.2)

    def _sync(self, pod):
        meta = pod["metadata"]
        path = self._kube.path("pods", meta["name"], meta["namespace"])
        if "deletionTimestamp" in meta:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}}
            _later(self._delay, self._send, "DELETE", path, options)
        elif self._run_pods and pod["status"]["phase"] == "Pending":
            seconds = self.start_up(pod)
            self._report(path, meta["uid"], ready=seconds == 0)
            if seconds:
                _later(seconds, self._report, path, meta["uid"], True)

    def _report(self, path, uid, ready):
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        status = {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": str(ready), "lastTransitionTime": now}],
        }
        headers = {"Content-Type": "application/strategic-merge-patch+json"}
        self._send("PATCH", f"{path}/status", {"metadata": {"uid": uid}, "status": status}, headers)

    def _send(self, method, path, body, headers=None):
        try:
            if not self._stopped.is_set():
                self._kube.request(method, path, body, headers=headers)
        except ApiError as error:
            if error.status not in (404, 409, 422):  # the pod is gone, or another has its name
                raise


def _later(seconds, function, *arguments):
    timer = threading.Timer(seconds, function, arguments)
    timer.daemon = True
    timer.start()
