"""`bursar rebalance --apply`, which has no operator around it: it keeps a view of its own, and handles signals."""

import asyncio
import contextlib
import signal
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from bursar._api.installation import own_namespace
from bursar._api.rebalance import RebalanceLimits
from bursar._cluster.informers import Informers
from bursar._engine.profile import Profile
from bursar._errors import BursarError
from bursar._kube.client import Client
from bursar._kube.credentials import Credentials
from bursar._kube.outbox import Outbox
from bursar._rebalance.launching.launcher import carry_out, settle_leftovers
from bursar._rebalance.launching.lease import LaunchLease
from bursar._rebalance.marks import remove_leftovers
from bursar._rebalance.permission import Halt, LeaderWatch, Permission
from bursar._rebalance.plan import Plan
from bursar._rebalance.record import Record
from bursar._rebalance.run import Run
from bursar.framework import Cluster

Say = Callable[[str], object]

_FLUSH_SECONDS = 3


class Result(NamedTuple):
    done: Plan
    evictions: int
    stopped: str
    """Why it did not finish, if it did not."""


async def clean_up(client: Client, say: Say, *, launches: bool) -> None:
    await remove_leftovers(client, say)
    if launches:
        await settle_leftovers(client, own_namespace(), say)


async def resting(client: Client) -> dict[str, str]:
    return await LaunchLease(client, own_namespace()).resting()


async def narrowed(client: Client, limits: RebalanceLimits, profiles: Iterable[Profile]) -> RebalanceLimits:
    """The limits, within what is left of each policy's disruptions for the hour."""
    for profile in profiles:
        with contextlib.suppress(Halt):  # That stops the run only if it comes to one of this policy's pods.
            limits = await Permission(client).narrowed(limits, profile)
    return limits


async def apply(
    plan: Plan, credentials: Credentials, profiles: Mapping[str, Profile], limits: RebalanceLimits, say: Say
) -> Result:
    async with Client(credentials) as client:
        informers, leader, record = Informers(client, Cluster()), LeaderWatch(client), Record(Outbox(client), say)
        run = Run(client, informers.cluster, profiles, limits, Permission(client, leader), record)
        background = [asyncio.create_task(each.run()) for each in (informers, leader, record.outbox)]
        working = asyncio.create_task(_work(run, plan, informers))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # Only once: a second Ctrl-C must not cut the clean-up short.
            asyncio.get_running_loop().add_signal_handler(number, lambda: working.cancelling() or working.cancel())
        try:
            await working
            stopped = run.problem
        except asyncio.CancelledError:
            stopped = "; ".join(filter(None, ("interrupted", run.problem)))
        except BursarError as error:
            stopped = str(error)
        finally:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_FLUSH_SECONDS):
                    await record.outbox.flush()
            for task in background:
                task.cancel()
            await asyncio.wait(background)
        return Result(record.steps, record.evictions, stopped)


async def _work(run: Run, plan: Plan, informers: Informers) -> None:
    while plan.steps and (unsynced := [informer for informer in informers.all if not informer.synced.is_set()]):
        # A budget or a volume that cannot be seen cannot be honoured.
        if failed := next((informer for informer in unsynced if informer.error), None):
            raise BursarError(f"cannot watch {failed.resource.plural}: {failed.error}")
        await asyncio.sleep(0.05)
    await carry_out(plan, run, own_namespace())
