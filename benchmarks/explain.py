"""How long `bursar explain` takes on a large snapshot, start-up included, beside merely parsing that file."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import click

from benchmarks.checkouts import beside_option
from benchmarks.commands import timed
from benchmarks.markdown import table
from benchmarks.speed.realistic import node_status, running_pod
from tests.support import node, pod

_ZONE = "topology.kubernetes.io/zone"
_REPLICAS = 10


def _objects(nodes: int, pods: int) -> list[dict]:
    """As kubectl lists them in production. Each workload has a spec of its own."""
    items = []
    for n in range(nodes):
        items.append(node(f"node-{n}", cpu="16", memory="64Gi", price=0.5 + n % 7 / 10, labels={_ZONE: f"z{n % 3}"}))
        items[-1]["status"] |= node_status()
    for n in range(pods):
        app = f"app-{n // _REPLICAS}"
        items.append(running_pod(f"{app}-{n}", app, f"node-{n % nodes}"))
        items[-1]["spec"]["containers"][0]["image"] = f"registry.example/team/{app}:1.0"
    spread = {"topologyKey": _ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    spread["labelSelector"] = {"matchLabels": {"app": "app-1"}}
    return [*items, pod("pending", cpu="2", labels={"app": "app-1"}, topologySpreadConstraints=[spread])]


@click.command(help=__doc__)
@click.option("--nodes", default=1000, show_default=True)
@click.option("--pods", default=10_000, show_default=True)
@click.option("--rounds", default=5, show_default=True)
@beside_option
def main(nodes: int, pods: int, rounds: int, checkouts: tuple[str, ...]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        listed, snapshot = Path(folder, "kubectl.json"), Path(folder, "snapshot.json")
        listed.write_text(json.dumps({"kind": "List", "items": _objects(nodes, pods)}, indent=4))
        subprocess.run(
            (sys.executable, "-m", "bursar", "snapshot", snapshot, "--snapshot", listed), stdout=sys.stderr, check=True
        )
        rows = []
        for label, path in {"a snapshot": snapshot, "kubectl's JSON": listed}.items():
            cells = timed(path, [("explain", "pending")], rounds, checkouts)
            rows.append([f"{label} of {path.stat().st_size / 2**20:.0f} MiB", *cells])
    title = f"`bursar explain` on {nodes:,} nodes and {pods:,} pods"
    click.echo(table([title, "seconds", "ratio to `json.load`"], rows))


if __name__ == "__main__":
    main()
