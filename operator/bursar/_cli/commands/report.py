"""`bursar report`: one page for whoever pays."""

import sys

import click

from bursar._cli.options import fleet_option
from bursar._cli.source import FILE, check_destination, check_one_stdin, load_state, source_options, warn, write_file
from bursar._cli.usage import load_history, policies_history, usage_option
from bursar._errors import BursarError

_DEFAULT_FILE = "bursar-report.html"


@click.command("report")
@click.argument("file", type=FILE, required=False)
@source_options
@usage_option
@click.option("--nodes", type=FILE, help="With --pods, a trace as for `bursar simulate`: its bill is plotted.")
@click.option("--pods", type=FILE, help="The trace's pods.")
@fleet_option
@click.option("--currency", metavar="SIGN", default="", help="The currency that the prices are in, such as $ or EUR.")
@click.option("--baseline", type=FILE, help="An earlier snapshot, to compare the cost of a requested CPU and GiB with.")
@click.option(
    "--by",
    metavar="namespace|workload|LABEL",
    help="What to divide the cost by. Default: namespace for CSV; otherwise both namespace and workload.",
)
@click.option("--exact", is_flag=True, help="Plan what each setting would save in a large cluster too. It is slower.")
@click.option(
    "-o", "--output", type=click.Choice(["html", "json", "csv"], case_sensitive=False), default="html", help="Format."
)
def command(
    *,
    file: str | None,
    snapshot: str | None,
    prices: str | None,
    policies: tuple[str, ...],
    kubeconfig: str | None,
    context: str | None,
    usage: str | None,
    nodes: str | None,
    pods: str | None,
    fleet: str,
    currency: str,
    baseline: str | None,
    by: str | None,
    exact: bool,
    output: str,
) -> None:
    """Write one HTML page: what the cluster costs, what is idle, and what could be saved.

    It goes to FILE or, without one, to standard output; on a terminal, to bursar-report.html.
    """
    if (nodes is None) != (pods is None):
        raise click.UsageError("a trace needs both --nodes and --pods")
    if output == "csv" and (nodes or baseline or usage):
        raise click.UsageError("-o csv gives only the cost by namespace, workload or label")
    check_one_stdin(snapshot, baseline, usage, prices, nodes, pods, *policies)
    file = file or (_DEFAULT_FILE if sys.stdout.isatty() and output == "html" else "-")
    check_destination(file, snapshot, baseline, usage, prices, nodes, pods, kubeconfig, *policies)

    import msgspec
    from rich.console import Console

    from bursar._analysis.report.baseline import priced_like
    from bursar._analysis.report.command_lines import Given
    from bursar._analysis.report.data import ClusterReport, as_csv
    from bursar._analysis.report.page import as_html
    from bursar._analysis.simulate.files import read_trace
    from bursar._analysis.simulate.fleets import Fleet
    from bursar._analysis.simulate.output import compare_with_progress
    from bursar._analysis.simulate.policies import left_out
    from bursar._analysis.snapshot.file import read_snapshot
    from bursar._analysis.snapshot.policies import read_policies
    from bursar._engine.profile import Profile

    trace = read_trace(nodes, pods, lambda note: warn([note])) if nodes and pods else None
    if trace is None or baseline or usage or snapshot or kubeconfig or context or _has_a_cluster():
        state = load_state(snapshot, prices, policies, kubeconfig, context)
        if output == "csv":
            write_file(file, as_csv(state, by or "namespace").encode(errors="replace"))
            return
        known = len(state.notes)
        then = priced_like(read_snapshot(baseline), state) if baseline else None
        given = Given(prices, policies, kubeconfig, context)
        history = load_history(usage, state) if usage else None
        if history is None and snapshot is None:
            history = policies_history(state, kubeconfig, context)
        state.notes.extend(history.notes if history else ())
        with Console(stderr=True).status("Planning the savings"):
            report = ClusterReport.of(state, by=by or "workload", then=then, history=history, exact=exact, given=given)
        warn(state.notes[known:])
        profiles = list(state.policies.tried or [state.policies.default])
        currency = "$" if state.estimated else currency
    else:
        warn(["there is no usable kubeconfig and no --snapshot, so the page shows the trace alone"])
        report = None
        profiles = [profile for path in policies for profile in read_policies(path)] or [Profile()]
    comparison = None
    if trace:
        warn(left_out(profiles))
        fresh = [Profile(profile.spec, profile.name) for profile in profiles]  # Plugins may hold state.
        comparison = compare_with_progress(trace, Fleet(fleet), fresh)
    if output == "json":
        figures = (report.as_json() if report else {}) | ({"trace": comparison.as_json()} if comparison else {})
        write_file(file, msgspec.json.format(msgspec.json.encode(figures)) + b"\n")
    else:
        write_file(file, as_html(report, comparison, currency).encode(errors="replace"))
    if file != "-":
        click.echo(f"Wrote {file}", err=True)


def _has_a_cluster() -> bool:
    from bursar._kube.kubeconfig import context_namespace

    try:
        context_namespace(None, None)
    except BursarError:
        return False
    return True
