"""The webhook's listener, in the form that kopf takes. kopf's own cannot change its certificate while it runs."""

import asyncio
import base64
import logging
from collections.abc import AsyncIterator, Callable
from typing import Any

import kopf
import msgspec
from aiohttp import web

from bursar._errors import BursarError
from bursar._files.text import MIB
from bursar._servers.certificates import Certificates
from bursar._servers.listener import Listener
from bursar.framework import Json

log = logging.getLogger("bursar")

PATH = "/route"
SIZE_PATH = "/size"

# The API server takes objects of up to 3 MiB, and opens a connection for each request that is under way.
_LARGEST_REVIEW = 8 * MIB
_BACKLOG = 2048


class AdmissionServer:
    def __init__(
        self,
        address: tuple[str, int],
        certificates: Certificates,
        called: Callable[[], object],
        failed: Callable[[BursarError], object],
        size: Callable[[Json, str], list[Json]],
    ) -> None:
        """`size` gives the JSON patch for a new pod in a namespace."""
        self._size = size
        self._listener = Listener(*address, certificates.tls, _BACKLOG)
        self._certificates, self._called, self._failed = certificates, called, failed

    async def __call__(self, review: kopf.WebhookFn) -> AsyncIterator[kopf.WebhookClientConfig]:
        async def route(request: web.Request) -> web.Response:
            asked, answer = await _read(request)
            self._called()
            try:
                if asked["request"]["operation"] == "CREATE":
                    reviewed = await review(_cut_down(asked))
                    answer = reviewed if reviewed["response"]["allowed"] else answer
            except Exception as error:
                log.warning("Left a pod alone, since its review failed: %s", type(error).__name__)
            return web.Response(body=msgspec.json.encode(answer), content_type="application/json")

        application = web.Application(client_max_size=_LARGEST_REVIEW)
        application.add_routes([web.post(PATH, route), web.post(SIZE_PATH, self._answer_size)])
        await self._certificates.ready.wait()
        try:
            async with self._listener.serving(application):
                yield {"url": self._listener.url + PATH}
                await asyncio.Future()
        except BursarError as error:
            self._failed(BursarError(f"{error} (BURSAR_ADMISSION_ADDRESS)"))

    async def _answer_size(self, request: web.Request) -> web.Response:
        asked, answer = await _read(request)
        try:
            review = asked["request"]
            if review["operation"] == "CREATE" and (patch := self._size(review["object"], review["namespace"])):
                encoded = base64.b64encode(msgspec.json.encode(patch)).decode()
                answer["response"] |= {"patchType": "JSONPatch", "patch": encoded}
        except Exception as error:
            log.warning("Left a pod's size alone, since its review failed: %s", type(error).__name__)
        return web.Response(body=msgspec.json.encode(answer), content_type="application/json")


async def _read(request: web.Request) -> tuple[Any, Any]:
    """The review, and the answer that admits the pod as it is, whatever goes wrong. kopf would refuse it."""
    try:
        asked = msgspec.json.decode(await request.read())
        response = {"uid": asked["request"]["uid"], "allowed": True}
    except (ValueError, LookupError, TypeError, RecursionError):
        raise web.HTTPBadRequest(text="the body is not an AdmissionReview\n") from None
    return asked, {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}


def _cut_down(review: Any) -> Any:
    """kopf copies and compares the whole pod to make a patch, which for a large one takes milliseconds."""
    request = review["request"]
    meta, spec = request["object"].get("metadata") or {}, request["object"]["spec"]
    request["object"] = {
        "kind": "Pod",
        "metadata": {"namespace": request.get("namespace") or meta.get("namespace")}
        | {key: meta[key] for key in ("labels", "ownerReferences") if key in meta},
        "spec": {key: spec[key] for key in ("schedulerName", "nodeName") if key in spec},
    }
    request.setdefault("userInfo", {})
    return review
