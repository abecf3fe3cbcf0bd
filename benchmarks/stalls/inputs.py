"""Peak memory for very large inputs. The peer is the same program with a small one."""

import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.speed import realistic
from benchmarks.speed.arena import Arena, peak_mib
from tests.servers.extender.served import Served
from tests.support import node, pod
from tests.support.operator import SCRIPTS

_MIB = 2**20
# A process inherits its parent's peak, so a small one stands between.
_PRINT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def extender(arena: Arena):
    def whole(number: int) -> dict:
        raw = node(f"node-{number:06}")
        raw["status"] |= realistic.node_status()
        raw["status"]["images"] *= 4
        return raw

    count = 105 * _MIB // len(json.dumps(whole(10_000)))
    arena.clone(node("node-iiiiii"), ({"iiiiii": f"{number:06}"} for number in range(count)))
    served, peaks = Served(arena.kube, []), []
    for size in (10, count):
        status, reply = served.post("filter", {"Pod": pod(), "Nodes": {"items": [whole(n) for n in range(size)]}})
        assert (status, len(reply["Nodes"]["items"])) == (200, size), reply.get("Error")
        peaks.append(peak_mib(served.process))
    yield "peak MiB", peaks[1], "with 10 nodes", peaks[0]


def gzip_snapshot():
    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        for mebibytes in (1, 2048):
            path = Path(folder) / "snapshot.json.gz"
            path.write_bytes(gzip.compress(b" " * _MIB) * mebibytes)
            command = [sys.executable, "-c", _PRINT_PEAK, SCRIPTS / "bursar", "report", "--snapshot", path]
            ended = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
            peaks.append(int(ended.stdout) / 1024)
    assert "limit" in ended.stderr, ended.stderr
    yield "peak MiB until it is refused", peaks[1], "one of 1 MiB", peaks[0]
