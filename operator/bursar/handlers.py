"""The kopf handlers: `kopf run -A --standalone -m bursar.handlers`.

They only pass things on. None returns anything, since kopf would patch that into the object's status.
"""

from typing import Any, cast

import kopf

from bursar._errors import BursarError
from bursar._kube.credentials import Credentials
from bursar._operator import kopf_setup
from bursar._operator.operator import Operator, die

__all__: list[str] = []

_POLICIES = ("bursar.dev", "v1alpha1", "schedulingpolicies")


@kopf.on.startup(errors=kopf.ErrorsMode.PERMANENT)
async def _start(settings: kopf.OperatorSettings, memo: Any, **_: Any) -> None:
    kopf_setup.configure(settings)
    try:
        memo.operator = Operator(Credentials(memo.get("kubeconfig"), memo.get("context")))
        await memo.operator.start()
    except BursarError as error:
        die(error)


@kopf.on.login()
async def _log_in(memo: Any, **_: Any) -> kopf.AiohttpSession:
    client = memo.operator.client
    return kopf.AiohttpSession(server=client.credentials.server, aiohttp_session=client.new_session())


@kopf.on.event("v1", "pods")
async def _pending_pod_changed(event: kopf.RawEvent, memo: Any, **_: Any) -> None:
    if event["type"] == "DELETED":
        memo.operator.scheduler.pending.drop(event["object"]["metadata"]["uid"])
    else:
        memo.operator.scheduler.pending.put(cast(dict[str, Any], event["object"]))


@kopf.on.event(*_POLICIES)
async def _policy_changed(memo: Any, **_: Any) -> None:
    memo.operator.policies.note_change()


@kopf.timer(*_POLICIES, interval=1)
async def _keep_prices_current(uid: str | None, memo: Any, **_: Any) -> None:
    memo.operator.tick(uid)


@kopf.on.cleanup()
async def _stop(memo: Any, **_: Any) -> None:
    await memo.operator.stop()


kopf_setup.drop_timer_finalizers()
