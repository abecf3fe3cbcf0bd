"""`bursar rebalance --apply`, which has no operator around it: it keeps a view of its own, and minds signals."""

import asyncio
import signal
from collections.abc import Callable, Mapping
from typing import NamedTuple

from bursar._cluster.informers import Informers
from bursar._engine.profile import Profile
from bursar._errors import BursarError
from bursar._kube.client import Client
from bursar._kube.credentials import Credentials
from bursar._rebalance.marks import remove_leftovers
from bursar._rebalance.plan import Plan
from bursar._rebalance.run import Run
from bursar.framework import Cluster

Say = Callable[[str], object]


class Result(NamedTuple):
    done: Plan
    evictions: int
    stopped: str
    """Why it did not finish, if it did not."""


async def clean_up(credentials: Credentials, say: Say) -> None:
    async with Client(credentials) as client:
        await remove_leftovers(client, say)


async def apply(
    plan: Plan, credentials: Credentials, profiles: Mapping[str, Profile], timeout: float, say: Say
) -> Result:
    async with Client(credentials) as client:
        informers = Informers(client, Cluster())
        run, stopped = Run(client, informers.cluster, profiles, timeout, say), ""
        watching, working = asyncio.create_task(informers.run()), asyncio.create_task(_work(run, plan, informers))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # Only once: a second Ctrl-C must not cut the clean-up short.
            asyncio.get_running_loop().add_signal_handler(number, lambda: working.cancelling() or working.cancel())
        try:
            await working
        except asyncio.CancelledError:
            stopped = "interrupted"
        except BursarError as error:
            stopped = str(error)
        finally:
            watching.cancel()
            await asyncio.wait([watching])
        return Result(run.done, run.evictions, stopped)


async def _work(run: Run, plan: Plan, informers: Informers) -> None:
    while plan.steps and (unsynced := [informer for informer in informers.all if not informer.synced.is_set()]):
        # A budget or a volume that cannot be seen cannot be honoured.
        if failed := next((informer for informer in unsynced if informer.error), None):
            raise BursarError(f"cannot watch {failed.resource.plural}: {failed.error}")
        await asyncio.sleep(0.05)
    await run.carry_out(plan)
