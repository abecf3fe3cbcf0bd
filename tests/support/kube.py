"""A small blocking Kubernetes client. It shares no code with bursar's, so that it can judge it."""

import json
import ssl
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import urllib3

from tests.support.waiting import eventually

# Kubernetes 1.29 has only the beta.
_DISCOVERY = ",".join(
    f"application/json;g=apidiscovery.k8s.io;v={version};as=APIGroupDiscoveryList" for version in ("v2", "v2beta1")
)
_THREADS = 8


class ApiError(AssertionError):
    """An AssertionError, so that `eventually` waits out a 404."""

    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status = status


class Kube:
    """A resource is named by its plural, with its group where that is ambiguous: `pods`, `nodes.metrics.k8s.io`."""

    def __init__(self, control_plane, token=None):
        self.control_plane = control_plane
        self.kubeconfig = control_plane.kubeconfig
        self.kubectl = control_plane.kubectl
        self._authorization = {"Authorization": f"Bearer {token or control_plane.token}"}
        context = ssl.create_default_context(cafile=control_plane.ca_file)
        self._pool = urllib3.HTTPSConnectionPool(
            "127.0.0.1", control_plane.port, ssl_context=context, maxsize=_THREADS + 2, timeout=120
        )
        self._resources = {}

    def close(self):
        self._pool.close()

    def request(self, method, path, body=None, *, headers=None, **query):
        return json.loads(self.raw_request(method, path, body, headers=headers, **query))

    def raw_request(self, method, path, body=None, *, headers=None, **query):
        headers = {**self._authorization, "Content-Type": "application/json", **(headers or {})}
        data = None if body is None else json.dumps(body)
        response = self._pool.request(method, f"{path}?{urlencode(query)}", body=data, headers=headers)
        if response.status >= 400:
            raise ApiError(response.status, f"{method} {path}: {response.data.decode()}")
        return response.data

    def path(self, resource, name=None, namespace="default", subresource=None):
        root, plural, namespaced = self._resources.get(resource) or eventually(lambda: self._discover(resource))
        scope = f"namespaces/{namespace}" if namespaced and namespace else None
        return "/".join(filter(None, (root, scope, plural, name, subresource)))

    def get(self, resource, name, namespace="default"):
        return self.request("GET", self.path(resource, name, namespace))

    def exists(self, resource, name, namespace="default"):
        return bool(self.list(resource, namespace, fieldSelector=f"metadata.name={name}"))

    def list(self, resource, namespace=None, **query):
        return self.request("GET", self.path(resource, None, namespace), **query)["items"]

    def watch(self, resource, *, headers=None, **query):
        """Yields the events of one watch request, in all namespaces."""
        url = f"{self.path(resource, None, None)}?{urlencode({'watch': 'true', **query})}"
        headers = self._authorization | (headers or {})
        response = self._pool.request("GET", url, headers=headers, preload_content=False)
        try:
            yield from map(json.loads, response)
        finally:
            response.close()

    def create(self, *objects):
        """Creates the objects in order and returns the last, as stored."""
        for body in objects:
            namespace = body["metadata"].get("namespace", "default")
            stored = self.request("POST", self.path((body["apiVersion"], body["kind"]), None, namespace), body)
            if body["kind"] == "CustomResourceDefinition":
                self._wait_served(body)
        return stored

    def create_many(self, objects):
        """Creates the objects concurrently, and returns them as stored."""
        with ThreadPoolExecutor(_THREADS) as pool:
            return list(pool.map(self.create, objects))

    def patch(self, resource, name, patch, namespace="default", *, subresource=None, kind="merge"):
        """`kind` is `merge`, `strategic-merge` or `json`."""
        headers = {"Content-Type": f"application/{kind}-patch+json"}
        return self.request("PATCH", self.path(resource, name, namespace, subresource), patch, headers=headers)

    def delete(self, resource, name, namespace="default", *, grace=0):
        """By default a pod goes at once, as if its kubelet had finished with it."""
        return self.request("DELETE", self.path(resource, name, namespace), gracePeriodSeconds=grace)

    def bind(self, name, node, namespace="default"):
        binding = {"metadata": {"name": name}, "target": {"kind": "Node", "name": node}}
        self.request("POST", self.path("pods", name, namespace, "binding"), binding)

    def events(self, name, reason=None):
        """The Events about objects of this name, in core/v1 form: `reason`, `message`, `type`."""
        events = self.list("events", fieldSelector=f"involvedObject.name={name}")
        return [event for event in events if reason in (None, event.get("reason"))]

    def node_of(self, name, namespace="default"):
        return self.get("pods", name, namespace)["spec"].get("nodeName")

    def placements(self, namespace=None):
        """The node of every bound pod, by pod name."""
        bound = self.list("pods", namespace, fieldSelector="spec.nodeName!=")
        return {pod["metadata"]["name"]: pod["spec"]["nodeName"] for pod in bound}

    def wait_bound(self, name, namespace="default", timeout=60):
        """Returns the pod's node."""

        def bound():
            pod = self.get("pods", name, namespace)
            assert pod["spec"].get("nodeName"), f"{name} is not bound: {pod['status']}"
            return pod["spec"]["nodeName"]

        return eventually(bound, timeout)

    def wait_unschedulable(self, name, namespace="default", timeout=60):
        """Returns the message of the pod's PodScheduled condition."""

        def refused():
            pod = self.get("pods", name, namespace)
            found = condition(pod, "PodScheduled")
            assert found.get("reason") == "Unschedulable", f"{name} is on {pod['spec'].get('nodeName')}: {found}"
            return found

        return eventually(refused, timeout).get("message", "")

    def wait_policy(self, name="bursar", ready=True, timeout=60):
        """Waits until the operator has judged the policy's latest edit this way. Returns the Ready condition."""

        def judged():
            policy = self.get("schedulingpolicies", name)
            assert policy.get("status", {}).get("observedGeneration") == policy["metadata"]["generation"], policy
            found = condition(policy, "Ready")
            assert found.get("status") == str(ready), found
            return found

        return eventually(judged, timeout)

    def _wait_served(self, definition):
        spec = definition["spec"]
        path = f"/apis/{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}"
        eventually(lambda: self.request("GET", path))

    def _discover(self, wanted):
        found = {}
        for root in ("/api", "/apis"):
            for group in self.request("GET", root, headers={"Accept": _DISCOVERY})["items"]:
                name = group["metadata"].get("name", "")
                for version in group["versions"]:
                    api_version = f"{name}/{version['version']}".lstrip("/")
                    for resource in version.get("resources", ()):
                        plural = resource["resource"]
                        entry = (f"{root}/{api_version}", plural, resource["scope"] == "Namespaced")
                        for key in (plural, f"{plural}.{name}", (api_version, resource["responseKind"]["kind"])):
                            found.setdefault(key, entry)
        self._resources = found
        assert wanted in found, f"the API server does not serve {wanted}"
        return found[wanted]


def condition(body, kind):
    """The object's condition of this type, or an empty dict."""
    return next((each for each in body.get("status", {}).get("conditions", ()) if each["type"] == kind), {})
