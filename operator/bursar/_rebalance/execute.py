"""Carries out a plan."""

from bursar._cluster.blockers import Blocker, Cause
from bursar._consolidation.old_replacement import plan as old
from bursar._consolidation.plan import Command, Launch, Move, Plan
from bursar._consolidation.settings import Settings
from bursar._kube.client import Client
from bursar._rebalance import plan as steps
from bursar._rebalance import run as draining
from bursar._rebalance.clock import Clock
from bursar._rebalance.launching.launcher import carry_out
from bursar._rebalance.permission import Permission
from bursar._rebalance.record import Record
from bursar.framework import Cluster

__all__ = ["Run", "execute"]


class Run(draining.Run):
    def __init__(
        self, client: Client, cluster: Cluster, settings: Settings, record: Record, namespace: str, clock: Clock
    ) -> None:
        super().__init__(client, cluster, settings.profiles, settings.limits, Permission(client), record)
        self.settings, self.namespace, self.clock = settings, namespace, clock
        record.memory = settings.memory


async def execute(plan: Plan, run: Run) -> None:
    """Cancelling it stops the run and cleans up."""
    swaps = [_swap(command) for command in plan.commands]
    try:
        await carry_out(steps.Plan([step for swap in swaps for step in swap.steps], swaps=swaps), run, run.namespace)
    finally:
        done, nodes = run.record.steps, {node.name: node for node in plan.emptied}
        within = {step.node for swap in done.swaps for step in swap.steps}
        alone = [steps.Swap([], [step], 0) for step in done.steps if step.node not in within]
        for swap in (*done.swaps, *alone):
            moves = [Move(*move) for step in swap.steps for move in step.moves]
            emptied = [nodes[step.node] for step in swap.steps]
            launches = [Launch(*each) for each in swap.launches]
            run.record.done.commands.append(Command(launches, moves, emptied, swap.saving, swap.overlap))
        run.record.done.kept = {name: Blocker(Cause.NO_ROOM, reason) for name, reason in done.kept.items()}


def _swap(command: Command) -> steps.Swap:
    share = command.saving / max(len(command.emptied), 1)
    drains = [
        steps.Step(node.name, node.price, share, [old.Move(*m[:2]) for m in command.moves if m.pod.node == node.name])
        for node in command.emptied
    ]
    return steps.Swap([old.Launch(*each) for each in command.launches], drains, command.overlap)
