"""Running a chain of filters, and wording the result as kube-scheduler does."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bursar._errors import BursarError
from bursar.framework import (
    Change,
    Cluster,
    FatalRefusal,
    Filter,
    Mask,
    Plugin,
    Pod,
    PreFilterRefusal,
    Refusal,
    Unfinished,
    Unschedulable,
)


class PluginError(BursarError):
    """A plugin raised, or returned something of the wrong shape."""

    def __init__(self, plugin: Plugin[Any], error: Exception) -> None:
        super().__init__(f'running "{plugin.name}" plugin: {type(error).__name__}: {error}')


@contextlib.contextmanager
def blaming(plugin: Plugin[Any]) -> Iterator[None]:
    """Turns whatever the plugin raises, but a refusal, into an error that names it."""
    try:
        yield
    except Unschedulable:
        raise
    except Exception as error:
        raise PluginError(plugin, error) from error


@dataclass
class Verdict:
    """The filters' result for one pod. Every filter sees every node, so a node may have several refusals."""

    nodes: Mask
    """The nodes that were filtered."""
    feasible: Mask
    refusals: dict[Filter[Any], list[Refusal]] = field(default_factory=dict)
    rejection: str = ""
    """A filter's reason for refusing the pod as a whole."""

    def refuse(self, plugin: Filter[Any], refusal: Refusal) -> None:
        if isinstance(refusal, FatalRefusal) and (refusal.nodes & self.feasible).any():
            raise Unschedulable(refusal.reason)
        refused = refusal.nodes & self.nodes
        if refused.any():
            self.refusals.setdefault(plugin, []).append(type(refusal)(refused, *refusal[1:]))
            self.feasible &= ~refused

    def first_refusals(self) -> Iterator[tuple[Filter[Any], Refusal]]:
        """Each node under the first filter that refused it, as kube-scheduler reports them."""
        left = self.nodes.copy()
        for plugin, refusals in self.refusals.items():
            for refusal in refusals:
                if isinstance(refusal, PreFilterRefusal):
                    left &= ~refusal.nodes
                    yield plugin, refusal
        for plugin, refusals in self.refusals.items():
            for refusal in refusals:
                if (first := refusal.nodes & left).any():
                    yield plugin, refusal._replace(nodes=first)
            for refusal in refusals:
                left &= ~refusal.nodes

    def reason_counts(self) -> Counter[str]:
        masks: dict[str, Mask] = {}
        for _, refusal in self.first_refusals():
            masks[refusal.reason] = masks.get(refusal.reason, False) | refusal.nodes
        return Counter({reason: int(np.count_nonzero(mask)) for reason, mask in masks.items()})

    def resolvable(self) -> Mask:
        """The refused nodes that preemption should look at."""
        mask = self.nodes & ~self.feasible & (not self.rejection)
        for _, refusal in self.first_refusals():
            if not refusal.resolvable:
                mask &= ~refusal.nodes
        return mask

    def wakes_on(self) -> Change:
        changes = Change.NODE_ADDED
        for plugin in self.refusals:
            changes |= plugin.wakes_on
        return changes

    def message(self) -> str:
        total = int(np.count_nonzero(self.nodes))
        if not total:
            return "no nodes available to schedule pods"
        if self.rejection:
            return f"0/{total} nodes are available: {self.rejection}."
        return unavailable(total, self.reason_counts())


def unavailable(total: int, counts: Mapping[str, int]) -> str:
    reasons = sorted(f"{count} {reason}" for reason, count in counts.items() if count)
    return f"0/{total} nodes are available: {', '.join(reasons)}."


def run_filters(filters: Iterable[Filter[Any]], pod: Pod, cluster: Cluster, nodes: Mask) -> Verdict:
    verdict = Verdict(nodes, nodes.copy())
    for plugin in filters:
        try:
            result = plugin.filter(pod, cluster)
            if isinstance(result, np.ndarray):
                if result.dtype != np.bool_ or result.shape != nodes.shape:
                    raise TypeError("filter must return one boolean for each row of the cluster")
                verdict.refuse(plugin, Refusal(~result, plugin.reason or f"node(s) were refused by {plugin.name}"))
            elif result is not None:
                for refusal in result:
                    verdict.refuse(plugin, refusal)
        except Unfinished:
            raise
        except Unschedulable as rejection:
            verdict.refuse(plugin, Refusal(nodes, str(rejection)))
            verdict.rejection = verdict.rejection or str(rejection)
        except Exception as error:
            raise PluginError(plugin, error) from error
    return verdict
