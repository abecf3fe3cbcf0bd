"""Direct access to the API server's storage, for set-up and clean-up in bulk. The API server follows by its watches."""

from base64 import b64decode, b64encode
from itertools import islice

import urllib3

# etcd's HTTP gateway refuses a reply of over 4 MiB.
_BATCH = 250
_KEYS_A_PAGE = 20_000


class Etcd:
    def __init__(self, control_plane, batch=_BATCH):
        """Writes of one batch share a revision, and a watch that resumes in the middle of one skips the rest."""
        self._batch = batch
        self._pool = urllib3.HTTPConnectionPool("127.0.0.1", control_plane.etcd_port, timeout=300)

    def revisions(self, prefix):
        """When each key was last written."""
        found, start = {}, prefix
        while True:
            page = self._range(prefix, key=_encode(start.encode()), keys_only=True, limit=_KEYS_A_PAGE)
            found |= {_key(entry): entry["mod_revision"] for entry in page.get("kvs", ())}
            if not page.get("more"):
                return found
            start = _key(page["kvs"][-1]) + "\0"

    def values(self, keys):
        keys, found = iter(keys), {}
        while batch := [{"requestRange": {"key": _encode(key.encode())}} for key in islice(keys, _BATCH)]:
            for reply in self._call("txn", {"success": batch})["responses"]:
                found |= {_key(entry): b64decode(entry["value"]) for entry in reply["response_range"].get("kvs", ())}
        return found

    def count(self, prefix):
        return int(self._range(prefix, count_only=True).get("count", 0))

    def write(self, changes):
        """Applies (key, value) pairs, where None deletes. Returns each key's new revision."""
        changes, revisions = iter(changes), {}
        while batch := dict(islice(changes, self._batch)):
            reply = self._call("txn", {"success": [_operation(key, value) for key, value in batch.items()]})
            revisions |= dict.fromkeys(batch, reply["header"]["revision"])
        return revisions

    def _range(self, prefix, **options):
        end = prefix[:-1] + chr(ord(prefix[-1]) + 1)
        return self._call("range", {"key": _encode(prefix.encode()), "range_end": _encode(end.encode()), **options})

    def _call(self, method, body):
        response = self._pool.request("POST", f"/v3/kv/{method}", json=body)
        assert response.status == 200, response.data
        return response.json()


def _operation(key, value):
    if value is None:
        return {"requestDeleteRange": {"key": _encode(key.encode())}}
    return {"requestPut": {"key": _encode(key.encode()), "value": _encode(value)}}


def _encode(data):
    return b64encode(data).decode()


def _key(entry):
    return b64decode(entry["key"]).decode()
