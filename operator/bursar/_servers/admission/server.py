"""The webhook's listener, in the form that kopf takes. kopf's own cannot change its certificate while it runs."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

import kopf
import msgspec
from aiohttp import web

from bursar._errors import BursarError
from bursar._files.text import MIB
from bursar._servers.certificates import Certificates
from bursar._servers.listener import Listener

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
            if isinstance(pod := asked["request"].get("object"), dict) and isinstance(pod.get("metadata"), dict):
                pod["metadata"].setdefault("namespace", asked["request"].get("namespace"))
            # Whatever goes wrong, the pod is admitted as it is. kopf would refuse it.
            answer: object = {
                "apiVersion": "admission.k8s.io/v1",
                "kind": "AdmissionReview",
                "response": {"uid": uid, "allowed": True},
            }
            with contextlib.suppress(Exception):
                if (
                    asked["request"]["operation"] == "CREATE"
                    and (reviewed := await review(asked))["response"]["allowed"]
                ):
                    answer = reviewed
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
