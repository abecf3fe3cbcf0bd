"""Carries out one command: its launches, then its moves, and then the taints on the nodes that it has emptied."""

import asyncio
import dataclasses
import math
from collections import Counter

from bursar._api.base import seconds
from bursar._consolidation.plan import Command, Move
from bursar._consolidation.pools import disruptions_left
from bursar._engine.steering import AVOIDED, DRAINING
from bursar._errors import BursarError
from bursar._pricing.bill import bill
from bursar._rebalance.checks import Checks
from bursar._rebalance.errors import Outdated
from bursar._rebalance.eviction import dry_run
from bursar._rebalance.expiring_taints import taint_emptied
from bursar._rebalance.launching.launches import Launches
from bursar._rebalance.moves import Moves
from bursar._rebalance.progress import LiveCommand, Progress
from bursar._rebalance.run import Run
from bursar._rebalance.taints import Wish

_POOL_POLL_SECONDS = 0.25


class Commands:
    def __init__(self, run: Run, progress: Progress) -> None:
        self._run = run
        self._progress = progress
        self._checks = Checks(run, progress)
        self._moves = Moves(run, progress)
        self._launches = Launches(run, progress)
        self._slots = asyncio.Semaphore(run.settings.limits.max_parallel)
        self._draining: Counter[str] = Counter()
        """How many nodes of each NodePool."""

    async def carry_out(self, command: LiveCommand) -> None:
        run = self._run
        try:
            try:
                await self._prepare(command)
                await self._drain(command)
                await self._move_leader(command)
            except BursarError as error:
                if not command.error:
                    command.give_up(error)
                    await self._moves.fail(error, None)
            await self._conclude(command)
            await run.taints.remove(command)
            command.finish()
            await self._launches.judge(command)
        finally:
            await asyncio.gather(run.taints.remove(command), self._launches.clean_up(command))

    async def _prepare(self, command: LiveCommand) -> None:
        """Nothing is bought for a command that no longer holds, or that would be refused halfway."""
        run = self._run
        async with self._slots:
            if command.planned.launches:
                self._moves.check(command)
            for move in command.moves:
                try:
                    await dry_run(run, move.pod, starts_first=move.starts_first)
                except BursarError as error:
                    command.give_up(error, move)
                    await self._moves.fail(error, move)
                    raise
        if command.planned.launches and not command.after:  # An earlier command may still free room.
            self._checks.check_room(command)
        # Softly, so that a pod that has nowhere else to go need not wait for a node to boot.
        await run.taints.put(command, command.emptied, Wish(AVOIDED))
        await self._launches.launch(command)
        for event in command.after:
            await event.wait()

    async def _drain(self, command: LiveCommand) -> None:
        await self._take_from_pools(command)
        try:
            async with self._slots:
                if not command.planned.launches and not self._checks.newcomers(command):
                    self._moves.check(command)
                await self._run.taints.put(command, command.emptied, Wish(DRAINING))
                await self._launches.open(command)
                await self._add_newcomers(command)
                command.started.set()
                await self._make_moves(command)
                await self._add_newcomers(command)  # A bind may have crossed the taint.
                await self._make_moves(command)
        finally:
            self._draining -= command.pool_share

    async def _take_from_pools(self, command: LiveCommand) -> None:
        """Waits until the budgets of its nodes' NodePools allow them to be drained."""
        run = self._run
        deadline = run.clock.monotonic() + run.timeout
        while pool := self._pool_without_budget(command):
            if self._draining[pool]:
                deadline = run.clock.monotonic() + run.timeout
            if run.halt or run.clock.monotonic() > deadline:
                raise Outdated(str(run.halt or f"the budgets of its NodePool {pool} allow no more disruptions"))
            await run.clock.sleep(_POOL_POLL_SECONDS)
        self._draining += command.pool_share

    def _pool_without_budget(self, command: LiveCommand) -> str:
        for pool, count in command.pool_share.items():
            # A budget in percent shrinks with its pool. A command that is alone still goes on.
            needed = self._draining[pool] + count if self._draining[pool] else 1
            if disruptions_left(pool, self._run.cluster) < needed:
                return pool
        return ""

    async def _add_newcomers(self, command: LiveCommand) -> None:
        if not self._checks.newcomers(command):
            return
        await self._moves.until_settled(command)
        for pod in self._checks.newcomers(command):
            if pod.node in command.left:
                continue
            has_moves_left = len(list(self._progress.moves)) < self._run.settings.limits.max_moves
            move = self._checks.move_for(pod, command) if has_moves_left else None
            if move:
                command.moves.append(self._progress.live(move))
            else:
                command.leave(pod.node, Outdated(f"{pod.key} has come since the plan was made, and cannot move too"))

    async def _make_moves(self, command: LiveCommand) -> None:
        why = self._purpose(command)
        async with asyncio.TaskGroup() as tasks:
            for move in command.moves:
                if move.is_waiting and not move.is_leader:
                    tasks.create_task(self._moves.make(move, command, why))
        if command.missed:
            command.give_up(*command.missed)
        if command.error:
            raise command.error

    async def _move_leader(self, command: LiveCommand) -> None:
        for move in [move for move in command.moves if move.is_leader]:
            command.finished.set()
            for other in self._progress.commands:
                await other.finished.wait()
            await self._moves.make(move, command, self._purpose(command))
        if command.error:
            raise command.error

    def _purpose(self, command: LiveCommand) -> str:
        """For the Events of its pods."""
        planned = command.planned
        if self._run.settings.growing:
            return f"this mends {planned.repairs}"
        if planned.repairs:
            return f"this mends a rule of Availability: {planned.repairs}"
        old = ", ".join(command.emptied)
        if new := ", ".join(launch.name for launch in self._launches.of(command)):
            return f"replacing {old} with {new} saves {planned.saving:.4g} an hour"
        return f"emptying {old} saves {planned.saving:.4g} an hour"

    async def _conclude(self, command: LiveCommand) -> None:
        run = self._run
        done = self._done(command)
        for node in command.planned.emptied:
            if node not in done.emptied:
                run.record.left(node.name, command.left.get(node.name) or str(command.error))
        if command.error and not command.emptied:
            run.record.say(f"Gave up mending {command.planned.repairs}: {command.error}")
        if done.emptied or not command.error:
            run.record.completed(done)
        try:
            await self._taint_emptied(done)
        except BursarError as error:
            run.record.failed(f"cannot taint the emptied nodes: {error}")

    def _done(self, command: LiveCommand) -> Command:
        cluster = self._run.cluster
        launches = self._launches.of(command)
        moves = [Move(move.pod, move.landed_on, move.starts_first) for move in command.moves if move.landed_on]
        done = dataclasses.replace(command.planned, launches=launches, moves=moves)
        if not command.error and not command.left:
            return done
        unmoved = (move for move in command.moves if move.evicted or move.pod.uid in cluster.pods)
        staying = {*command.left, *(move.source for move in unmoved if not move.landed_on)}
        staying |= {pod.node for pod in self._checks.newcomers(command)}
        emptied = [node for node in command.planned.emptied if node.name not in staying] if moves else []
        new = [cluster.nodes[launch.name] for launch in launches if launch.name in cluster.nodes]
        before = bill(cluster.nodes.values(), cluster).after(removed=new)
        return dataclasses.replace(done, emptied=emptied, saving=before.total - before.after(emptied, new).total)

    async def _taint_emptied(self, done: Command) -> None:
        run = self._run
        length = seconds(run.settings.limits.keep_empty_for)
        refilled = self._progress.destinations()
        total = math.fsum(node.price for node in done.emptied)
        for node in done.emptied:
            if node.name not in refilled:
                share = node.price / total if total > 0 else 0
                await taint_emptied(run.client, node.name, run.clock.now() + length, done.saving * share)
