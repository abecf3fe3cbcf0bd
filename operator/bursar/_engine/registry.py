"""The plugins that a policy can name: the built-in ones, and those of other installed packages."""

import functools
import importlib
import importlib.metadata
import inspect
import logging
import pkgutil
from typing import Any

from bursar import _plugins
from bursar.framework import Plugin

log = logging.getLogger("bursar")

ENTRY_POINT_GROUP = "bursar.plugins"

PluginType = type[Plugin[Any]]


def _is_plugin(value: object) -> bool:
    return inspect.isclass(value) and issubclass(value, Plugin) and not inspect.isabstract(value)


@functools.cache
def built_in_plugins() -> dict[str, PluginType]:
    modules = (
        importlib.import_module(m.name) for m in pkgutil.walk_packages(_plugins.__path__, f"{_plugins.__name__}.")
    )
    return {
        plugin.name: plugin
        for module in modules
        for _, plugin in inspect.getmembers(module, _is_plugin)
        if plugin.__module__ == module.__name__
    }


@functools.cache
def all_plugins() -> dict[str, PluginType]:
    plugins = dict(built_in_plugins())
    for entry_point in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
        try:
            plugin = entry_point.load()
            if not _is_plugin(plugin):
                raise TypeError("it is not a complete Filter, Score or Permit class")
            if entry_point.name in plugins:
                raise ValueError("another plugin has that name")
        except Exception as error:  # One broken package must not take the scheduler down.
            log.warning("Skipped the plugin %s (%s): %s", entry_point.name, entry_point.value, error)
        else:
            plugin.name = entry_point.name
            plugins[entry_point.name] = plugin
    return plugins
