"""A loopback proxy in front of the API server that breaks what it is told to break."""

import asyncio
import contextlib
import json
import re
import ssl
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import aiohttp
from aiohttp import web
from yarl import URL

from bursar._sandbox.process import free_port

BINDS = r"^POST .*/binding"
WATCHES = r"watch=true"
LEASE = r"/leases"
BUT_LEASE = r"^(?!.*/leases)"
BOUND_PODS = r"^GET /api/v1/pods\?.*spec.nodeName!="
PENDING_PODS = r"^GET /api/v1/pods\?.*spec.nodeName="


class Call(NamedTuple):
    at: float
    line: str
    """As in `POST /api/v1/namespaces/default/pods/web/binding?timeout=12s`."""


@dataclass(eq=False)
class Fault:
    """Lasts until it is lifted, its `with` block ends, or it has hit `times` requests."""

    action: Callable
    pattern: str
    times: int | None
    token: str | None
    hits: list[Call] = field(default_factory=list)
    lifted: bool = False

    def lift(self):
        self.lifted = True

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.lift()

    def catches(self, line, authorization):
        spent = self.lifted or len(self.hits) == self.times
        return not spent and re.search(self.pattern, line) and (not self.token or authorization.endswith(self.token))


@dataclass(eq=False)
class Exchange:
    """One request, for a fault's action to deal with."""

    request: web.Request
    line: str
    body: bytes
    upstream: Callable
    fault: Fault | None = None
    silent: bool = False

    async def forward(self):
        async with self.upstream(self) as answer:
            headers = {key: answer.headers[key] for key in ("Content-Type", "Retry-After") if key in answer.headers}
            if WATCHES not in self.line:
                return web.Response(status=answer.status, headers=headers, body=await answer.read())
            response = web.StreamResponse(status=answer.status, headers=headers)
            await response.prepare(self.request)
            async for chunk in answer.content.iter_any():
                if self.silent:
                    break
                await response.write(chunk)
        if self.silent:
            await asyncio.Event().wait()
        return response

    def cut(self):
        if self.request.transport:
            self.request.transport.abort()
        return web.Response()


def refuse(status, retry_after=None):
    async def action(_):
        headers = {"Retry-After": str(retry_after)} if retry_after else {}
        return web.json_response(_status(status), status=status, headers=headers)

    return action


def error_event(code):
    """As the API server reports 410 Gone: a watch that opens, and whose one event is the error."""
    return reply(json.dumps({"type": "ERROR", "object": _status(code)}) + "\n")


def reply(text):
    async def action(_):
        return web.Response(text=text, content_type="application/json")

    return action


def delay(seconds):
    async def action(exchange):
        await asyncio.sleep(seconds)
        return await exchange.forward()

    return action


def land_late(seconds):
    """The client loses its connection at once; the request reaches the server later."""

    async def action(exchange):
        landing = asyncio.ensure_future(delay(seconds)(exchange))
        exchange.cut()
        return await asyncio.shield(landing)

    return action


async def hold(exchange):
    """Forwards the request once the fault is lifted."""
    while not exchange.fault.lifted:
        await asyncio.sleep(0.02)
    return await exchange.forward()


async def drop(exchange):
    return exchange.cut()


async def lose_answer(exchange):
    await exchange.forward()
    return exchange.cut()


class Proxy:
    """Patterns are regular expressions, searched for in a request's `line`."""

    def __init__(self, control_plane):
        self.calls: list[Call] = []
        self._control_plane = control_plane
        self._faults: list[Fault] = []
        self._open: set[Exchange] = set()
        self._port = free_port()
        self.server = f"https://127.0.0.1:{self._port}"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._start())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def inject(self, action, pattern="", *, times=None, token=None):
        """Applies to requests from now on; with `token`, to those that carry it."""
        fault = Fault(action, pattern, times, token)
        self._faults = [*(each for each in self._faults if not each.lifted), fault]
        return fault

    def cut_watches(self, pattern=""):
        """Returns how many were open."""
        return self._run(self._to_watches(pattern, Exchange.cut))

    def silence_watches(self, pattern=""):
        """They stay open, and never deliver another byte. Returns how many were open."""
        return self._run(self._to_watches(pattern, lambda exchange: setattr(exchange, "silent", True)))

    def watches(self, pattern=""):
        return self._run(self._to_watches(pattern, lambda _: None))

    def writes(self, since=0.0):
        """All but those of the Lease. `since` is on the monotonic clock."""
        return [call for call in self.calls if call.at >= since and not re.search(f"^GET|{LEASE}", call.line)]

    def lists(self, pattern, since=0.0):
        """The request lines that match, but for those of watches."""
        lines = (call.line for call in self.calls if call.at >= since)
        return [line for line in lines if re.search(pattern, line) and WATCHES not in line]

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _to_watches(self, pattern, act):
        chosen = [each for each in self._open if WATCHES in each.line and re.search(pattern, each.line)]
        for exchange in chosen:
            act(exchange)
        return len(chosen)

    async def _start(self):
        certificate = self._control_plane.ca_file
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=certificate), limit=0)
        self._session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout())
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, ssl_context=tls).start()

    async def _stop(self):
        for exchange in list(self._open):
            exchange.cut()
        await self._runner.cleanup()
        await self._session.close()
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await asyncio.sleep(0.01)

    async def _handle(self, request):
        line = f"{request.method} {request.path}?{'&'.join(f'{key}={value}' for key, value in request.query.items())}"
        exchange = Exchange(request, line, await request.read(), self._upstream)
        self.calls.append(call := Call(time.monotonic(), line))
        authorization = request.headers.get("Authorization", "")
        exchange.fault = next((each for each in self._faults if each.catches(line, authorization)), None)
        self._open.add(exchange)
        try:
            with contextlib.suppress(aiohttp.ClientError, OSError):
                if exchange.fault is None:
                    return await exchange.forward()
                exchange.fault.hits.append(call)
                return await exchange.fault.action(exchange)
            return exchange.cut()
        finally:
            self._open.discard(exchange)

    def _upstream(self, exchange):
        request = exchange.request
        url = URL(self._control_plane.server + request.raw_path, encoded=True)
        headers = {key: value for key, value in request.headers.items() if key.lower() != "host"}
        return self._session.request(request.method, url, data=exchange.body or None, headers=headers)


def _status(code):
    return {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": f"injected {code}"}
