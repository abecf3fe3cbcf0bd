"""bursar as it is deployed: the Deployment's own command, under its ServiceAccount."""

import re
import sys
from pathlib import Path

import urllib3
import yaml

from bursar._api.installation import WEBHOOK_CONFIGURATION
from bursar._sandbox.control_plane import answers_http
from bursar._sandbox.process import free_port
from tests.support import ROOT

SCRIPTS = Path(sys.executable).parent
IN_POD = {"KUBERNETES_SERVICE_HOST": "127.0.0.1"}
"""How a replica knows that it is in a pod. Its kubeconfig still says where the cluster is."""
_ELECTED = re.compile("Leading, as|Standing by while")


def shipped_objects(folder="manifests"):
    return [body for path in sorted((ROOT / folder).glob("*.yaml")) for body in yaml.safe_load_all(path.read_text())]


def deployment():
    return next(body for body in shipped_objects() if body["kind"] == "Deployment")


def install(control_plane):
    """Applies crds/ and manifests/, and returns a kubeconfig for the ServiceAccount."""
    if any((ROOT / "crds").glob("*.yaml")):
        control_plane.kubectl("apply", "-f", ROOT / "crds")
        control_plane.kubectl("wait", "--for=condition=Established", "--timeout=120s", "crd", "--all")
    control_plane.kubectl("apply", "-f", ROOT / "manifests")
    return control_plane.service_account_kubeconfig("bursar-system", "bursar")


def call_webhook_at(kube, address):
    """There is no pod network, so the API server calls the installed webhook on loopback, not through its Service."""
    config = {"name": "route.bursar.dev", "clientConfig": {"service": None, "url": f"https://{address}/route"}}
    kube.patch("mutatingwebhookconfigurations", WEBHOOK_CONFIGURATION, {"webhooks": [config]}, kind="strategic-merge")


class Operator:
    """One replica. `process` has its `pid`, `returncode`, `send_signal` and `wait`."""

    def __init__(self, control_plane, kubeconfig, *, env=None, command=None):
        container = deployment()["spec"]["template"]["spec"]["containers"][0]
        program, *arguments = command or container["command"] + container.get("args", [])
        environment = {"KUBECONFIG": str(kubeconfig), "BURSAR_HTTP_ADDRESS": f"127.0.0.1:{free_port()}", **(env or {})}
        self.address = environment["BURSAR_HTTP_ADDRESS"]
        self.process = control_plane.spawn([SCRIPTS / program, *arguments], environment)
        self.log, self.stop, self.kill = self.process.log, self.process.stop, self.process.kill

    def is_ready(self):
        return answers_http(self.address, "/readyz")

    def wait_ready(self, timeout=120):
        self.process.wait_until(self.is_ready, "/readyz answered", timeout)
        return self

    def wait_elected(self):
        """Until it leads or stands by. It is ready before that, so what a test does next could upset the election."""
        self.wait_ready()
        self.process.wait_until(lambda: _ELECTED.search(self.log()), "it led or stood by")
        return self

    def get(self, path):
        """The `status` and `data` of one of its HTTP endpoints."""
        return urllib3.request("GET", f"http://{self.address}{path}", timeout=30, retries=False)
