"""Put a cluster back as it was.

This writes to etcd itself: one request undoes objects of any kind, whatever their finalizers, and brings back what a
test edited or deleted. The API server follows through its watches.
"""

from base64 import b64decode, b64encode

import urllib3

# The API server looks after these itself.
_UNTOUCHED = tuple(
    f"/registry/{prefix}".encode()
    for prefix in (
        "apiregistration.k8s.io/",
        "configmaps/kube-system/extension-apiserver-",
        "configmaps/kube-system/kube-apiserver-",
        "flowschemas/",
        "leases/kube-system/apiserver-",
        "masterleases/",
        "prioritylevelconfigurations/",
        "ranges/",
        "servicecidrs/",
    )
)
_BATCH = 1000


class Checkpoint:
    def __init__(self, control_plane):
        self._etcd = urllib3.HTTPConnectionPool("127.0.0.1", control_plane.etcd_port, timeout=120)
        self._saved = self._read(keys_only=False)

    def restore(self):
        """Returns the keys that had changed."""
        now = self._read(keys_only=True)
        changes = {key: {"requestDeleteRange": {"key": now[key]["key"]}} for key in now.keys() - self._saved.keys()}
        edited = [
            key for key, old in self._saved.items() if now.get(key, {}).get("mod_revision") != old["mod_revision"]
        ]
        changes |= {key: {"requestPut": {part: self._saved[key][part] for part in ("key", "value")}} for key in edited}
        operations = list(changes.values())
        for start in range(0, len(operations), _BATCH):
            self._call("txn", {"success": operations[start : start + _BATCH]})
        if edited:
            self._saved = self._read(keys_only=False)
        return [key.decode() for key in changes]

    def _read(self, keys_only):
        span = {"key": b64encode(b"/registry/").decode(), "range_end": b64encode(b"/registry0").decode()}
        entries = {
            b64decode(entry["key"]): entry for entry in self._call("range", {**span, "keys_only": keys_only})["kvs"]
        }
        return {key: entry for key, entry in entries.items() if not key.startswith(_UNTOUCHED)}

    def _call(self, method, body):
        response = self._etcd.request("POST", f"/v3/kv/{method}", json=body)
        assert response.status == 200, response.data
        return response.json()
