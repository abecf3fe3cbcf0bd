"""Carries out a plan that has launches: each swap's new nodes are Ready before the first of its evictions."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass

from bursar._api.base import seconds
from bursar._api.rebalance import Replace
from bursar._kube.client import ApiError, Client
from bursar._kube.resources import NODES
from bursar._nodegroups.groups import KARPENTER, NodeGroup
from bursar._rebalance.jobs import drains_of, why_drain_stops
from bursar._rebalance.launching.claims import Claims
from bursar._rebalance.launching.lease import LaunchLease
from bursar._rebalance.launching.placeholders import Placeholders
from bursar._rebalance.launching.request import LaunchFailed, Requests, is_true
from bursar._rebalance.marks import read
from bursar._rebalance.movable import Movable, replacement_of
from bursar._rebalance.permission import Halt
from bursar._rebalance.plan import Plan, Swap
from bursar._rebalance.run import Run
from bursar.framework import Cluster

_POLL_SECONDS = 0.5
_SETTLING_SECONDS = 8
# A node may cost a little more than its group was thought to, as spot prices move.
_PRICE_TOLERANCE = 1.1


async def carry_out(plan: Plan, run: Run, namespace: str) -> None:
    if not run.limits.replace or not any(swap.launches for swap in plan.swaps):
        await run.empty(plan.steps)
        return
    launcher = _Launcher(run, run.limits.replace, namespace)
    try:
        await launcher.carry_out(plan.swaps)
    except Halt as halt:
        run.halt = run.halt or halt
    except ApiError as error:
        hint = "; `bursar manifests --with replacer` has the role" * (error.status == 403)
        run.record.failed(f"cannot launch nodes: {error}{hint}")


async def settle_leftovers(client: Client, namespace: str, say: Callable[[str], object]) -> None:
    """Those of a run that was killed. Raises Halt if their run is alive."""
    kinds = Placeholders(client, Cluster(), namespace), Claims(client)
    if [name for requests in kinds for name in await requests.unsettled()]:
        async with LaunchLease(client, namespace, secrets.token_hex(6)).held():
            await _settle_all(kinds, say)


async def _settle_all(kinds: Iterable[Requests], say: Callable[[str], object]) -> None:
    for requests in kinds:
        names = await requests.unsettled()
        await asyncio.gather(*map(requests.settle, names))
        for name in names:
            say(f"Settled the launch {name}, which a rebalance had left unfinished")


@dataclass
class _Launch:
    name: str
    """Of its request."""
    group: NodeGroup
    requests: Requests
    deadline: float
    node: str = ""
    """Once it is Ready."""


class _Launcher:
    def __init__(self, run: Run, settings: Replace, namespace: str) -> None:
        self._run, self._settings = run, settings
        self._lease = LaunchLease(run.client, namespace, run.name)
        self._placeholders, self._claims = Placeholders(run.client, run.cluster, namespace), Claims(run.client)
        self._launches: dict[str, _Launch] = {}
        """By the name that the plan has for the node."""
        self._waiting: list[Swap] = []

    async def carry_out(self, swaps: list[Swap]) -> None:
        self._waiting = list(swaps)
        await self._check_permission()
        async with self._lease.held():
            try:
                for swap in swaps:
                    await self._guarded(swap, self._ask)
                while self._waiting and not self._run.halt:
                    await self._check_permission()
                    for swap in list(self._waiting):
                        await self._guarded(swap, self._follow)
                    await self._move([swap for swap in self._waiting if self._is_ready(swap)])
            finally:
                if not self._lease.lost:
                    with contextlib.suppress(ApiError, TimeoutError):  # The operator or the next run then does it.
                        async with asyncio.timeout(_SETTLING_SECONDS):
                            await _settle_all((self._placeholders, self._claims), lambda _: None)

    async def _check_permission(self) -> None:
        if self._lease.lost:
            raise Halt("Stopped", "another rebalance has taken over the launches")
        pods = (move.pod for swap in self._waiting for step in swap.steps for move in step.moves)
        for name in {pod.spec.scheduler_name for pod in pods}:
            await self._run.permission.check(self._run.profiles[name])

    async def _guarded(self, swap: Swap, work: Callable[[Swap, str], Awaitable[None]]) -> None:
        """Does the work for each of the swap's launches. If one fails, its group rests and the swap is given up."""
        for name, group in swap.launches if swap in self._waiting else ():
            try:
                await work(swap, name)
            except LaunchFailed as error:
                self._run.record.failed(f"gave up the launch of a node from {group.name}: {error}")
                await self._lease.rest(group.name, seconds(self._settings.rest_for))
                await self._give_up(swap, f"no node came from {group.name}")
            if swap not in self._waiting:
                return

    async def _ask(self, swap: Swap, name: str) -> None:
        run, group = self._run, dict(swap.launches)[name]
        movable = Movable(run.cluster, run.profiles, run.limits)
        for drain in drains_of(swap.steps):  # Nothing is bought for a plan that no longer holds.
            if reason := why_drain_stops(drain, (), movable, run.cluster):
                await self._give_up(swap, reason)
                return
        requests = self._claims if group.autoscaler == KARPENTER else self._placeholders
        deadline = time.monotonic() + seconds(self._settings.launch_timeout)
        launch = self._launches[name] = _Launch(f"bursar-{run.name}-{name}", group, requests, deadline)
        pods = [replacement_of(pod, run.cluster) for step in swap.steps for pod, to in step.moves if to == name]
        try:
            await requests.ask(launch.name, group, pods)
        except ApiError as error:
            raise LaunchFailed(str(error)) if error.status in (400, 422) else error from None
        run.record.say(f"Asked for a node from {group.name}")

    async def _follow(self, swap: Swap, name: str) -> None:
        run, launch = self._run, self._launches[name]
        if launch.node:
            return
        with contextlib.suppress(ApiError):  # The deadline still runs.
            node = run.cluster.nodes.get(await launch.requests.node_for(launch.name))
            if node and is_true(await read(run.client, NODES, node.name) or {}, "Ready"):
                if node.price > launch.group.price * _PRICE_TOLERANCE:
                    raise LaunchFailed(f"the node that came, {node.name}, costs {node.price:.4g} an hour")
                launch.node = node.name
                run.record.launched(node.name, launch.group.name)
        if not launch.node and time.monotonic() > launch.deadline:
            raise LaunchFailed(f"none was Ready within {self._settings.launch_timeout}")

    def _is_ready(self, swap: Swap) -> bool:
        """A swap may also fill the new nodes of an earlier one, and then comes with or after that."""
        return all(self._launches[name].node for name, _ in swap.launches) and all(
            map(self._is_ready, self._counted_on(swap))
        )

    def _counted_on(self, swap: Swap) -> list[Swap]:
        wanted = {move.to for step in swap.steps for move in step.moves}
        return [each for each in self._waiting if each is not swap and any(n in wanted for n, _ in each.launches)]

    async def _give_up(self, swap: Swap, reason: str) -> None:
        following = [each for each in self._waiting if swap in self._counted_on(each)]
        self._waiting.remove(swap)
        for step in swap.steps:
            self._run.record.left(step.node, reason)
        await self._settle([swap])
        for each in following:
            if each in self._waiting:
                await self._give_up(each, reason)

    async def _move(self, swaps: list[Swap]) -> None:
        if not swaps:
            await asyncio.sleep(_POLL_SECONDS)
            return
        run, nodes = self._run, {name: launch.node for name, launch in self._launches.items()}
        self._waiting = [swap for swap in self._waiting if swap not in swaps]
        for launch in self._of(swaps):
            await launch.requests.open(launch.name)
        steps, reasons = [], {}
        for swap in swaps:
            old = ", ".join(step.node for step in swap.steps)
            new = ", ".join(nodes[name] for name, _ in swap.launches) or "running nodes"
            for step in swap.steps:
                steps.append(
                    step._replace(moves=[each._replace(to=nodes.get(each.to, each.to)) for each in step.moves])
                )
                reasons[step.node] = f"replacing {old} with {new} saves {swap.saving:.4g} an hour"
        await run.empty(steps, reasons)
        for swap in swaps:
            if not any(step.node in run.record.steps.kept for step in swap.steps):
                run.record.steps.swaps.append(
                    swap._replace(launches=[e._replace(name=nodes[e.name]) for e in swap.launches])
                )
            elif run.problem and (not run.halt or run.halt.reason == "Stopped"):
                for launch in self._of([swap]):  # Or each run would buy a node that it then cannot fill.
                    await self._lease.rest(launch.group.name, seconds(self._settings.rest_for))
        await self._settle(swaps)

    def _of(self, swaps: Iterable[Swap]) -> list[_Launch]:
        return [self._launches[name] for swap in swaps for name, _ in swap.launches if name in self._launches]

    async def _settle(self, swaps: list[Swap]) -> None:
        await asyncio.gather(*(launch.requests.settle(launch.name) for launch in self._of(swaps)))
