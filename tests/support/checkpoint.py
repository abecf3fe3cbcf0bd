"""Put a cluster back as it was.

Writing to etcd undoes objects of any kind, whatever their finalizers, and brings back what was edited or deleted.
"""

from tests.support.etcd import Etcd

_ROOT = "/registry/"
# The API server looks after these itself.
_UNTOUCHED = tuple(
    _ROOT + prefix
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


class Checkpoint:
    def __init__(self, control_plane, ignore=()):
        """`ignore` holds prefixes of etcd keys to leave as they are."""
        self._ignored = _UNTOUCHED + ignore
        self._etcd = Etcd(control_plane)
        self._revisions = self._etcd.revisions(_ROOT)
        self._values = self._etcd.values(key for key in self._revisions if self._is_kept(key))

    def _is_kept(self, key):
        return key.startswith(_ROOT + "flowschemas/bursar") or not key.startswith(self._ignored)

    def restore(self):
        """Returns the keys that had changed."""
        now = self._etcd.revisions(_ROOT)
        changed = [
            key
            for key in sorted(now.keys() | self._values.keys())
            if now.get(key) != self._revisions.get(key) and self._is_kept(key)
        ]
        written = self._etcd.write((key, self._values.get(key)) for key in changed)
        self._revisions |= {key: revision for key, revision in written.items() if key in self._values}
        return changed
