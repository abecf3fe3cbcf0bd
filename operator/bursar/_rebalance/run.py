"""Carries a plan out: a node at a time, and on it a pod at a time."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from bursar._engine.decision import decide
from bursar._engine.profile import Profile
from bursar._engine.reservation import as_replacement, placed_on
from bursar._engine.steering import move_text
from bursar._errors import BursarError
from bursar._kube.client import Client
from bursar._rebalance.eviction import Eviction
from bursar._rebalance.marks import RUN_ANNOTATION, Mark
from bursar._rebalance.movable import tenants, why_node_stays, why_pod_stays
from bursar._rebalance.plan import Move, Plan, Step
from bursar.framework import Cluster

_WATCH_POLL_SECONDS = 0.02


@dataclass
class Run:
    client: Client
    cluster: Cluster
    """Kept current by watches. The plan was made earlier, so each step and move is checked against this."""
    profiles: Mapping[str, Profile]
    timeout: float
    """Seconds for one move."""
    say: Callable[[str], object]
    done: Plan = field(default_factory=Plan)
    """The nodes that have been emptied, with where their pods really went."""
    evictions: int = 0
    _replaced_by: dict[str, str] = field(default_factory=dict)

    async def carry_out(self, plan: Plan) -> None:
        """Raises BursarError if it must stop. Even when cancelled, it leaves no node tainted."""
        for step in plan.steps:
            if reason := self._objection(step):
                self.done.kept[step.node] = reason
                self.say(f"Leaving {step.node}: {reason}")
            else:
                await self._empty(step)

    async def _empty(self, step: Step) -> None:
        mark, moved = Mark(self.client, step.node), []
        async with mark.held():
            await self._until_seen(step.node)
            for _ in step.moves:
                self._check(step)
                if (left := self._moves_left(step)) and (move := await self._move(step, left[0], mark)):
                    moved.append(move)
        self.done.steps.append(step._replace(moves=moved))
        self.say(f"Emptied {step.node}")

    async def _until_seen(self, name: str) -> None:
        """Gives the watches, and so most likely the schedulers' too, time to show the taint."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self.timeout):
                while name in self.cluster.nodes and RUN_ANNOTATION not in self.cluster.nodes[name].annotations:
                    await asyncio.sleep(_WATCH_POLL_SECONDS)

    async def _move(self, step: Step, move: Move, mark: Mark) -> Move | None:
        pod = move.pod
        await mark.steer(move_text(pod, move.to))
        eviction = Eviction(self.client, self.cluster, pod, self.timeout)
        if not await eviction.send(lambda: self._check(step)):
            self._replaced_by[pod.uid] = ""
            return None
        self.evictions += 1
        replacement = await eviction.replacement()
        if replacement.node == pod.node:
            raise BursarError(f"the replacement of {pod.key} came back to {pod.node}")
        self._replaced_by[pod.uid] = replacement.uid
        self.say(f"Moved {pod.key} from {pod.node} to {replacement.node}")
        return Move(pod, replacement.node)

    def _moves_left(self, step: Step) -> list[Move]:
        """With each pod's current record. One that an earlier step moved here has another name by now."""
        here = {pod.uid: pod for pod in tenants(step.node, self.cluster) if pod.uid not in self._replaced_by}
        uids = []
        for move in step.moves:
            uid = move.pod.uid
            while uid in self._replaced_by:
                uid = self._replaced_by[uid]
            uids.append(uid)
        return [Move(here[uid], move.to) for uid, move in zip(uids, step.moves, strict=True) if uid in here]

    def _check(self, step: Step) -> None:
        if reason := self._objection(step):
            raise BursarError(f"cannot go on emptying {step.node}: {reason}")

    def _objection(self, step: Step) -> str:
        """Why the rest of the step would no longer work, if it would not."""
        cluster, moves = self.cluster, self._moves_left(step)
        if step.node not in cluster.nodes:
            return "it is gone"
        if reason := why_node_stays(cluster.nodes[step.node], cluster):
            return reason
        expected = {move.pod.uid for move in moves} | self._replaced_by.keys()
        if newcomer := next((pod for pod in tenants(step.node, cluster) if pod.uid not in expected), None):
            return f"{newcomer.key} has come since the plan was made"
        leaving = [pod for pod in cluster.pods_on(step.node) if pod.deleting or pod.uid in self._replaced_by]
        with cluster.without(leaving), contextlib.ExitStack() as undo:
            for pod, to in moves:
                if reason := why_pod_stays(pod, cluster, self.profiles):
                    return f"{pod.key} {reason}"
                cluster.drop_pod(pod.uid)
                undo.callback(cluster.put_pod, pod)
                profile = self.profiles[pod.spec.scheduler_name]
                if not decide(profile, as_replacement(pod, cluster), cluster, among=cluster.named([to])).node:
                    return f"{pod.key} no longer fits on {to}"
                cluster.put_pod(placed_on(pod, to, cluster))
        return ""
