"""Starts a real Prometheus on loopback."""

import contextlib
import json
from types import SimpleNamespace

import urllib3

from bursar._sandbox.process import Process, free_port


@contextlib.contextmanager
def running_prometheus(program, folder, config, *flags, until=("/-/ready", b"")):
    """Its data is in the folder. `until` is a path, and what its reply must hold before the server is used."""
    (folder / "prometheus.yaml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    command = [
        program,
        f"--config.file={folder / 'prometheus.yaml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        f"--web.listen-address={address}",
        *flags,
    ]
    process = Process(command, folder / "prometheus.log")
    path, wanted = until

    def has_answered():
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            reply = urllib3.request("GET", f"http://{address}{path}", retries=False)
            return reply.status == 200 and wanted in reply.data

    try:
        process.wait_until(has_answered, f"it answered {path}")
        yield SimpleNamespace(url=f"http://{address}", stop=process.kill)
    finally:
        process.kill()
