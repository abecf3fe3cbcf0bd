"""A policy made ready to run: its plugins found, and their args checked."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from bursar._api.base import seconds
from bursar._api.extender import Extender
from bursar._api.policy import DEFAULT_SCHEDULER_NAME, PluginEntry, PolicySpec, ScoreEntry
from bursar._engine.registry import all_plugins
from bursar._engine.validation import PolicyError, suggestion, validated
from bursar._plugins.defaults import DEFAULT_SCORES, STANDARD_FILTERS, STANDARD_PERMITS
from bursar._plugins.node_resources_fit import NodeResourcesFit
from bursar.framework import Filter, Permit, Plugin, Pod, Reserve, Score


class Profile:
    """Raises PolicyError if the spec cannot be run. `Profile()` is the built-in default."""

    def __init__(self, spec: Any = None, name: str = DEFAULT_SCHEDULER_NAME) -> None:
        self.name = name
        self.spec = validated(PolicySpec, {} if spec is None else spec, "spec")
        self.scheduler_name = self.spec.scheduler_name or name
        self.filter_deadline = seconds(self.spec.filter_deadline)
        self.filters: list[Filter[Any]] = _chain(Filter, "filters", self.spec.filters, STANDARD_FILTERS)
        self.permits: list[Permit[Any]] = _chain(Permit, "permits", self.spec.permits, STANDARD_PERMITS)
        entries = self.spec.scores
        if entries is None:
            entries = tuple(ScoreEntry.model_validate(e) for e in DEFAULT_SCORES if e["name"] in all_plugins())
        weights = [entry.weight for entry in entries if entry.enabled]
        self.scores: list[tuple[Score[Any], int]] = list(zip(_chain(Score, "scores", entries), weights, strict=True))
        self._leave_resources_to_extenders()

    @functools.cached_property
    def fit(self) -> NodeResourcesFit | None:
        return next((plugin for plugin in self.filters if isinstance(plugin, NodeResourcesFit)), None)

    @functools.cached_property
    def plugins(self) -> list[Plugin[Any]]:
        """One of each plugin in any chain."""
        every: list[Plugin[Any]] = [*self.permits, *(plugin for plugin, _ in self.scores), *self.filters]
        return list({plugin.name: plugin for plugin in every}.values())

    @functools.cached_property
    def reservers(self) -> list[Reserve[Any]]:
        return [plugin for plugin in self.plugins if isinstance(plugin, Reserve)]

    def extenders_for(self, pod: Pod) -> tuple[Extender, ...]:
        # The API server copies an extended resource's limit to its request, so the requests name them all.
        return tuple(
            each
            for each in self.spec.extenders
            if not each.managed_resources or any(resource.name in pod.requests for resource in each.managed_resources)
        )

    def _leave_resources_to_extenders(self) -> None:
        ignored = tuple(
            r.name for each in self.spec.extenders for r in each.managed_resources if r.ignored_by_scheduler
        )
        if ignored and self.fit:
            args = self.fit.args
            self.fit.args = args.model_copy(update={"ignored_resources": args.ignored_resources + ignored})


def _chain(point: type[Any], field: str, entries: Sequence[PluginEntry], standard: Sequence[str] = ()) -> list[Any]:
    plugins = all_plugins()
    chain = {name: plugins[name](plugins[name].args_type()) for name in standard if name in plugins}
    for entry, plugin in _configured(point, field, entries):
        chain[entry.name] = plugin
        if not entry.enabled:
            del chain[entry.name]
    return list(chain.values())


def _configured(point: type[Any], field: str, entries: Sequence[PluginEntry]) -> Iterator[tuple[PluginEntry, Any]]:
    fitting = {name: plugin for name, plugin in all_plugins().items() if issubclass(plugin, point)}
    for number, entry in enumerate(entries):
        path = f"spec.{field}[{number}]"
        if entry.name not in fitting:
            noun = point.__name__.lower()
            problem = f"is not a {noun} plugin" if entry.name in all_plugins() else "is not a known plugin"
            raise PolicyError(f'{path}.name: "{entry.name}" {problem}; {suggestion(entry.name, fitting)}')
        if any(earlier.name == entry.name for earlier in entries[:number]):
            raise PolicyError(f'{path}.name: "{entry.name}" is listed twice')
        args = validated(fitting[entry.name].args_type, entry.args, f"{path}.args")
        try:
            yield entry, fitting[entry.name](args)
        except Exception as error:
            raise PolicyError(f"{path}: {entry.name} failed to start: {error}") from error
