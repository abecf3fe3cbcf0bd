"""The webhook's listener, in the form that kopf takes. kopf's own cannot change its certificate while it runs."""

import asyncio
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

log = logging.getLogger("bursar")

PATH = "/route"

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
    ) -> None:
        self._listener = Listener(*address, certificates.tls, _BACKLOG)
        self._certificates, self._called, self._failed = certificates, called, failed

    async def __call__(self, review: kopf.WebhookFn) -> AsyncIterator[kopf.WebhookClientConfig]:
        async def route(request: web.Request) -> web.Response:
            try:
                asked = msgspec.json.decode(await request.read())
                uid = asked["request"]["uid"]
            except (ValueError, LookupError, TypeError, RecursionError):
                raise web.HTTPBadRequest(text="the body is not an AdmissionReview\n") from None
            self._called()
            # Whatever goes wrong, the pod is admitted as it is. kopf would refuse it.
            answer: object = {
                "apiVersion": "admission.k8s.io/v1",
                "kind": "AdmissionReview",
                "response": {"uid": uid, "allowed": True},
            }
            try:
                if asked["request"]["operation"] == "CREATE":
                    reviewed = await review(_cut_down(asked))
                    answer = reviewed if reviewed["response"]["allowed"] else answer
            except Exception as error:
                log.warning("Left a pod alone, since its review failed: %s", type(error).__name__)
            return web.Response(body=msgspec.json.encode(answer), content_type="application/json")

        application = web.Application(client_max_size=_LARGEST_REVIEW)
        application.add_routes([web.post(PATH, route)])
        await self._certificates.ready.wait()
        try:
            async with self._listener.serving(application):
                yield {"url": self._listener.url + PATH}
                await asyncio.Future()
        except BursarError as error:
            self._failed(BursarError(f"{error} (BURSAR_ADMISSION_ADDRESS)"))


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
