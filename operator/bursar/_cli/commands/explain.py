"""`bursar explain`: why each node would or would not get a pod."""

import difflib
import gc
import re
from typing import TYPE_CHECKING

import click

from bursar._cli.options import output_option
from bursar._cli.source import FILE, check_one_stdin, load_state, source_options

if TYPE_CHECKING:
    from bursar._analysis.snapshot.state import State
    from bursar._cluster.pod import Pod

MAX_JSON_VERDICTS = 1_000_000
_WORKLOADS = re.compile(r"(deploy|rs|sts|(deployment|replicaset|statefulset|job|cronjob)s?)(\.\w+)?", re.IGNORECASE)


@click.command("explain")
@click.argument("names", metavar="[POD]...", nargs=-1)
@click.option("-f", "--filename", "files", type=FILE, multiple=True, help="Pods, Deployments, StatefulSets or Jobs.")
@click.option("-n", "--namespace", metavar="NAME", help="Default: the kubeconfig context's.")
@source_options
@output_option
def command(
    names: tuple[str, ...],
    files: tuple[str, ...],
    namespace: str | None,
    snapshot: str | None,
    prices: str | None,
    policies: tuple[str, ...],
    kubeconfig: str | None,
    context: str | None,
    output: str,
) -> None:
    """Show why each node would or would not get a pod. Changes nothing.

    Name pods of the cluster, or give new ones with -f. Several are placed one after another.
    """
    if bool(names) == bool(files):
        raise click.UsageError("give either the name of a pod or -f FILE")
    check_one_stdin(snapshot, prices, *policies, *files)

    gc.disable()  # Until the cluster is loaded: the imports leave nothing to collect either.
    import msgspec

    from bursar._analysis.explain.output import MOST_LINES, as_json, as_text
    from bursar._analysis.explain.placing import Placer
    from bursar._analysis.explain.workloads import Manifests

    namespace = namespace or ("default" if snapshot else _context_namespace(kubeconfig, context))
    manifests = Manifests.read(files, namespace) if files else Manifests([], namespace)
    state = load_state(snapshot, prices, policies, kubeconfig, context, manifests.apply)
    pods = manifests.pods + [_find(name, namespace, state) for name in dict.fromkeys(names)]
    if not snapshot and any(not pod.node for pod in pods[len(manifests.pods) :]):
        state.snapshot.has_leader = _has_leader(kubeconfig, context)
    if output == "table":
        click.echo(as_text(Placer(state, most_nodes=MOST_LINES).place_all(pods)))
    elif len(pods) * len(state.cluster.nodes) <= MAX_JSON_VERDICTS:
        click.echo(msgspec.json.format(msgspec.json.encode(list(map(as_json, Placer(state).place_all(pods))))))
    else:
        raise click.ClickException(
            f"pods times nodes is past the limit of {MAX_JSON_VERDICTS:,} for JSON; use -o table"
        )
    if manifests.problems:
        raise click.ClickException("\n".join(f"cannot explain {problem}" for problem in manifests.problems[:20]))


def _has_leader(kubeconfig: str | None, context: str | None) -> bool | None:
    from bursar._analysis.status.leader import read_leader
    from bursar._kube.client import ApiError, with_client

    try:
        return with_client(kubeconfig, context, read_leader) is not None
    except ApiError:
        return None


def _context_namespace(kubeconfig: str | None, context: str | None) -> str:
    from bursar._kube.kubeconfig import context_namespace

    return context_namespace(kubeconfig, context)


def _find(name: str, namespace: str, state: "State") -> "Pod":
    """By `name`, `pod/name` or `namespace/name`."""
    pods = {pod.key: pod for pod in (*state.cluster.pods.values(), *state.pending)}
    prefix, _, bare = name.rpartition("/")
    namespace = namespace if prefix in ("", "po", "pod", "pods") else prefix
    if found := pods.get(f"{namespace}/{bare}"):
        return found
    if _WORKLOADS.fullmatch(prefix):
        raise click.ClickException(
            f"{name!r} is not a pod: name one of its pods, or give its manifest with -f to ask about more replicas"
        )
    near = [key for key, pod in pods.items() if pod.name == bare] or difflib.get_close_matches(
        f"{namespace}/{bare}", [key for key, pod in pods.items() if pod.namespace == namespace][:2000], 1, 0.85
    )
    hint = f"; did you mean {near[0]!r}?" if near else ""
    raise click.ClickException(f"pod {bare!r} not found in namespace {namespace!r}, or it has finished{hint}")
