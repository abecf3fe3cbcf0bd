"""Keeps the host labels and DRS rules if vCenter is configured, and reports on every policy."""

from prometheus_client import Gauge

from bursar._operator.context import Context
from bursar._vsphere.settings import is_configured

_HEALTHY = Gauge("bursar_vsphere_healthy", "Whether the condition VSphere, or DRSRules, holds.", ["condition"])


async def run(context: Context) -> None:
    if not is_configured():
        return
    from bursar._vsphere.controller import Controller

    def report() -> None:
        for condition, status in controller.statuses.items():
            _HEALTHY.labels(condition).set(status.ok)
            for name in context.policies.applied:
                context.policies.set_condition(name, condition, *status)

    controller = Controller(context.client, context.cluster, context.outbox, report)
    context.policies.listeners.append(report)
    context.informers.node_listeners.append(controller.node_changed)
    try:
        await controller.run()
    finally:
        context.policies.listeners.remove(report)
        context.informers.node_listeners.remove(controller.node_changed)
        _HEALTHY.clear()
