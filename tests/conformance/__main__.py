"""python -m tests.conformance --cases 10000"""

import json
import time
from pathlib import Path

import click
import yaml

from benchmarks.markdown import detail, table
from bursar._sandbox.control_plane import ControlPlane
from tests.conformance.compare import Tally, differences
from tests.conformance.devices import PARTITIONS, SHARES, TAINTS
from tests.conformance.oracle import Oracle
from tests.conformance.shrink import shrink
from tests.conformance.worlds import generate
from tests.support.devices import API_SERVER_FLAGS

_CASES_A_WORLD = 100
_GATES = ("", "", TAINTS, "", "", PARTITIONS, "", "", SHARES)
_REGRESSIONS = Path(__file__).parent / "regressions"


@click.command()
@click.option("--cases", type=click.IntRange(1), default=1000, show_default=True, help="How many pods to compare on.")
@click.option("--seed", default=1001, show_default=True, help="Of the first cluster; each later one takes the next.")
@click.option("--shrink/--no-shrink", "shrinks", default=True, help="Keep the first difference in regressions/.")
def main(cases, seed, shrinks):
    """Compare bursar with the real kube-scheduler on random clusters. Exits with 1 if they differ."""
    tally, found, started = Tally(), 0, time.monotonic()
    with ControlPlane(api_server_flags=API_SERVER_FLAGS) as control_plane, Oracle(control_plane) as oracle:
        for world_seed, done in enumerate(range(0, cases, _CASES_A_WORLD), start=seed):
            world = generate(world_seed, min(_CASES_A_WORLD, cases - done), _GATES[world_seed % len(_GATES)])
            different = list(differences(oracle.ask(world), tally))
            for difference in different[:3]:
                detail(f"seed {world_seed}, {difference}")
            if different and shrinks and not found:
                _keep(shrink(oracle, world, different[0]), world_seed)
            found += len(different)
    _report(tally)
    detail(f"{found} differences in {tally.cases.total()} cases, {time.monotonic() - started:.0f} s")
    raise SystemExit(bool(found))


def _keep(world, seed):
    path = _REGRESSIONS / f"seed-{seed}.yaml"
    plain = json.loads(json.dumps(world))  # With no shared parts, YAML needs no anchors.
    path.write_text(yaml.safe_dump(plain, sort_keys=False, default_flow_style=None, width=120))
    detail(f"shrunk to {len(world['objects'])} objects in {path}")


def _report(tally):
    detail("cases that fit " + ", ".join(f"{kind}: {count}" for kind, count in sorted(tally.cases.items())))
    detail(f"cases where only bursar heeds a nominated pod's anti-affinity or exclusive claim: {tally.stricter}")
    detail(f"cases where only bursar reads a negative namespaceSelector as it is written: {tally.misread}")
    detail(table(["score", "cases whose nodes it ranked"], tally.ranked.most_common()))
    rows = [[name, f"{count:,}", f"{tally.alone[name]:,}"] for name, count in tally.first.most_common()]
    click.echo(table(["filter", "nodes that it was the first to refuse", "nodes that it alone refused"], rows))


main()
