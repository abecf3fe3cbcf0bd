"""Carries out the moves of a plan: those of one workload in turn, and different workloads side by side."""

import asyncio
import contextlib
import secrets
from collections import Counter
from collections.abc import Mapping, Sequence

from bursar._api.base import seconds
from bursar._api.rebalance import RebalanceLimits
from bursar._consolidation.old_replacement.plan import Move
from bursar._consolidation.pools import disruptions_left, pool_of, why_pool_keeps
from bursar._engine.profile import Profile
from bursar._engine.steering import move_text
from bursar._errors import BursarError
from bursar._kube.client import Client
from bursar._rebalance.eviction import Eviction
from bursar._rebalance.jobs import Drain, Job, drains_of, why_drain_stops, why_move_fails
from bursar._rebalance.marks import RUN_ANNOTATION, BusyError, Mark
from bursar._rebalance.movable import Movable
from bursar._rebalance.permission import Halt, Permission
from bursar._rebalance.plan import Step
from bursar._rebalance.record import Record
from bursar.framework import Cluster

_WATCH_POLL_SECONDS, _POOL_POLL_SECONDS = 0.02, 0.25
# So many failures suggest a fault of the cluster's, which would take a replica from every workload that is moved.
_MOST_FAILURES = 3


class _Leave(Exception):
    """Why a node is not emptied after all. Nothing has gone wrong."""


class _DoesNotFit(BursarError):
    pass


class Run:
    """`cluster` is kept current by watches. The plan was made earlier, so each move is checked against it again."""

    def __init__(
        self,
        client: Client,
        cluster: Cluster,
        profiles: Mapping[str, Profile],
        limits: RebalanceLimits,
        permission: Permission,
        record: Record,
    ) -> None:
        self.client, self.cluster, self.profiles, self.limits = client, cluster, profiles, limits
        self.permission, self.record = permission, record
        self.name = secrets.token_hex(6)
        self.halt: Halt | None = None
        """Why no further move begins. Those under way are seen to their end."""
        self._slots = asyncio.Semaphore(limits.max_parallel)
        self._jobs: list[Job] = []
        self._under_way: set[Job] = set()
        self._failed: list[Job] = []
        self._draining: Counter[str] = Counter()

    @property
    def problem(self) -> str:
        """Empty if nothing failed and nothing stopped the run."""
        return "; ".join([*self.record.failures[:_MOST_FAILURES], *([str(self.halt)] if self.halt else [])])

    async def empty(self, steps: Sequence[Step], reasons: Mapping[str, str] | None = None) -> None:
        """`reasons`, by node, are for the Events. Even when cancelled, it leaves no node that is closed to pods."""
        drains, nodes = drains_of(steps), asyncio.Semaphore(self.limits.max_parallel)
        self._jobs += [job for drain in drains for job in drain.jobs]
        async with asyncio.TaskGroup() as tasks:
            for drain in drains:  # In order, so that what a move waits for has always begun.
                await nodes.acquire()
                step, pool = drain.step, await self._take_from_pool(drain)
                why = (reasons or {}).get(step.node) or f"emptying {step.node} saves {step.saving:.4g} an hour"
                tasks.create_task(self._drain(drain, pool, why)).add_done_callback(lambda _: nodes.release())

    async def _take_from_pool(self, drain: Drain) -> str:
        """Waits until the budgets of the node's NodePool, if it has one, allow one more node to be drained."""
        node = self.cluster.nodes.get(drain.step.node)
        pool, waited = pool_of(node), 0.0
        while node and disruptions_left(pool, self.cluster) <= self._draining[pool] and not self.halt:
            waited = 0 if self._draining[pool] else waited + _POOL_POLL_SECONDS
            if why_pool_keeps(node, self.cluster) or waited > seconds(self.limits.timeout):
                drain.given_up = f"the budgets of its NodePool {pool} allow no more disruptions"
                break
            await asyncio.sleep(_POOL_POLL_SECONDS)
        self._draining[pool] += 1
        return pool

    async def _drain(self, drain: Drain, pool: str, reason: str) -> None:
        step = drain.step
        try:
            async with Mark(self.client, step.node, self.name) as mark:
                async with asyncio.TaskGroup() as tasks:
                    for job in drain.jobs:
                        tasks.create_task(self._do(job, drain, mark, reason))
                refilled = any(job.to == step.node and not job.finished.is_set() for job in self._jobs)
                if not drain.given_up and not refilled:
                    mark.keep_empty(seconds(self.limits.keep_empty_for))
        except BursarError as error:
            self.record.failed(str(error))
        self._draining[pool] -= 1
        if drain.given_up:
            self.record.left(step.node, drain.given_up)
        else:
            moves = [Move(job.pod, job.landed_on) for job in drain.jobs if job.landed_on]
            self.record.emptied(step._replace(moves=moves), self.cluster.nodes.get(step.node))

    async def _do(self, job: Job, drain: Drain, mark: Mark, why: str) -> None:
        try:
            await _all_finished(job.after)
            try:
                await self._move(job, drain, mark, why)
            except _DoesNotFit:  # It may fit only after a move that comes before it in the plan.
                earlier = [each for each in self._jobs[: self._jobs.index(job)] if not each.finished.is_set()]
                await _all_finished(earlier)
                await self._move(job, drain, mark, why)
        except (_Leave, BursarError) as error:
            drain.given_up = drain.given_up or str(error)
            if isinstance(error, Halt | BusyError):
                self.halt = self.halt or (error if isinstance(error, Halt) else Halt("Stopped", str(error)))
            elif isinstance(error, BursarError) and (mark.is_on or not isinstance(error, _DoesNotFit)):
                self._fail(job, error)
        finally:
            job.finished.set()

    async def _move(self, job: Job, drain: Drain, mark: Mark, why: str) -> None:
        async with self._slots:
            self._check(job, drain)
            if (pod := self.cluster.pods.get(job.pod.uid)) is None or pod.deleting:
                return
            job.pod, profile, text = pod, self.profiles[pod.spec.scheduler_name], move_text(pod, job.to)
            await self.permission.check(profile)
            counted = False

            async def check() -> None:
                nonlocal counted
                if job.eviction and not await job.eviction.is_confirmed():
                    raise _Leave(f"{pod.key} belongs to {job.workload}, whose status shows a replica that is not Ready")
                await self.permission.check(profile, count=not counted)
                counted = True
                self._check(job, drain)

            job.eviction = Eviction(self.client, self.cluster, pod, seconds(self.limits.timeout))
            self._under_way.add(job)
            try:
                await mark.steer(text)
                await self._until_seen(pod.node, text)
                job.evicted = await job.eviction.send(check)
                if job.evicted:
                    self.record.evicted(pod, job.to, why)
                    await job.eviction.until_placed()
                    mark.forget(text)
                    await mark.beat()  # At once, or it would also steer the workload's next replacement.
                    await self._see_through(job, job.eviction)
            finally:
                mark.forget(text)
                self._under_way.discard(job)
                job.eviction = None

    async def _see_through(self, job: Job, eviction: Eviction) -> None:
        if not (replacement := await eviction.until_available()):
            return
        if replacement.node == job.pod.node:
            raise BursarError(f"the replacement of {job.pod.key} came back to {job.pod.node}")
        job.landed_on = replacement.node
        self.record.say(f"Moved {job.pod.key} from {job.pod.node} to {replacement.node}")
        for later in self._jobs:
            if later.pod.uid == job.pod.uid and later is not job and not later.finished.is_set():
                later.pod = replacement

    async def _until_seen(self, name: str, text: str) -> None:
        """Gives the watches, and so most likely the schedulers' too, time to show the taint and the destination."""
        nodes = self.cluster.nodes
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds(self.limits.timeout)):
                while name in nodes and text not in nodes[name].annotations.values():
                    await asyncio.sleep(_WATCH_POLL_SECONDS)
                return
        raise Halt("Stopped", "the watch of nodes has fallen behind")

    def _check(self, job: Job, drain: Drain) -> None:
        cluster, movable = self.cluster, Movable(self.cluster, self.profiles, self.limits)
        if drain.given_up or self.halt:
            raise _Leave(drain.given_up or self.halt)
        for name, node in cluster.nodes.items():  # Two runs could each take a replica of one workload.
            if not node.annotations.get(RUN_ANNOTATION, self.name).startswith(self.name):
                raise BusyError(name)
        for failed in self._failed:
            if any(
                each.workload == failed.workload or (failed.evicted and each.to == failed.to) for each in drain.waiting
            ):
                raise _Leave(f"the move of {failed.pod.key} to {failed.to} has failed")
        if reason := why_drain_stops(drain, self._under_way, movable, cluster):
            raise _Leave(reason)
        if reason := why_move_fails(job, drain, self._under_way, movable, cluster):
            raise _DoesNotFit(reason)

    def _fail(self, job: Job, error: BursarError) -> None:
        self.record.failed(str(error), job.pod)
        if not isinstance(error, _DoesNotFit):
            self._failed.append(job)
        if len(self._failed) >= _MOST_FAILURES:
            self.halt = self.halt or Halt("Stopped", f"{len(self._failed)} moves have failed")


async def _all_finished(jobs: Sequence[Job]) -> None:
    for job in jobs:
        await job.finished.wait()
