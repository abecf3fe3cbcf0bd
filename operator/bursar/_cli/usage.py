"""Where a command gets the history of usage."""

import asyncio
import os
import re
import time
from typing import TYPE_CHECKING

import click

from bursar._errors import BursarError

if TYPE_CHECKING:
    from bursar._analysis.snapshot.state import State
    from bursar._sizing.history import History
    from bursar._sizing.owners import Owners

TOKEN_VARIABLE = "BURSAR_PROMETHEUS_TOKEN"

usage_option = click.option(
    "--usage",
    metavar="FILE|URL",
    help=f"The history of usage: a CSV file, or a Prometheus, whose bearer token is in ${TOKEN_VARIABLE}. "
    "Default: the source of the policy's `resize`.",
)


def load_history(usage: str, state: "State") -> "History":
    from bursar._sizing.owners import Owners
    from bursar._sizing.usage_file import read_usage

    owners = Owners(state.cluster)
    return _from_prometheus(usage, owners) if "://" in usage else read_usage(usage, owners)


def operators_history(kubeconfig: str | None, context: str | None) -> "History":
    """The summary that the operator keeps from metrics.k8s.io. It may be empty."""
    from bursar._api.installation import own_namespace
    from bursar._kube.client import with_client
    from bursar._sizing.stored import read_history

    return with_client(kubeconfig, context, lambda client: read_history(client, own_namespace(), time.time()))


def policies_history(state: "State", kubeconfig: str | None, context: str | None) -> "History":
    """From the sources that the policies' `resize` name, as far as the user can read them. It may be empty."""
    from bursar._sizing.history import History
    from bursar._sizing.owners import Owners
    from bursar._sizing.prometheus import query_usage

    policies = (profile.spec.resize for profile in state.policies.by_scheduler_name.values())
    history = History(time.time())
    for server in dict.fromkeys(rules.prometheus for rules in policies if rules):
        try:
            if server is None:
                found = operators_history(kubeconfig, context)
            elif server.token_secret:
                raise BursarError("only the operator has the token of its Prometheus")
            else:
                # The policy's author chose this URL, so it never gets the user's token.
                found = asyncio.run(query_usage(server.url, None, Owners(state.cluster), history.now))
        except BursarError as error:
            history.notes.append(f"did not read the policy's source of usage ({error}); give --usage")
            continue
        history.summaries |= found.summaries
        history.notes += found.notes
    return history


def _from_prometheus(url: str, owners: "Owners") -> "History":
    from bursar._api.urls import check_http_url
    from bursar._sizing.prometheus import query_usage

    try:
        check_http_url(url, login_hint=f"; put a bearer token in ${TOKEN_VARIABLE}")
        if "?" in url or "#" in url:
            raise ValueError("must not hold ? or #; give the server's address alone")
    except ValueError as error:
        raise click.UsageError(f"the URL of --usage {error}") from None
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not re.fullmatch(r"[!-~]*", token):
        raise click.UsageError(f"${TOKEN_VARIABLE} must hold only the token, in printable ASCII")
    try:
        return asyncio.run(query_usage(url, token, owners, time.time(), f"${TOKEN_VARIABLE}"))
    except BursarError as error:
        raise BursarError(f"Prometheus at {url}: {error}") from error
