"""/healthz, /readyz and /metrics. They are served by the scheduling loop's own thread, so a stuck loop fails them."""

import logging
from collections.abc import Callable

import prometheus_client
from aiohttp import web

from bursar._errors import BursarError
from bursar._operator.settings import Settings

log = logging.getLogger("bursar")

Check = Callable[[], list[str]]


async def serve(settings: Settings, *, health: Check, readiness: Check) -> web.AppRunner:
    def answer(problems: list[str]) -> web.Response:
        return web.Response(status=503 if problems else 200, text="\n".join(problems or ["ok"]) + "\n")

    async def healthz(_: web.Request) -> web.Response:
        return answer(health())

    async def readyz(_: web.Request) -> web.Response:
        return answer(readiness())

    async def metrics(_: web.Request) -> web.Response:
        headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
        return web.Response(body=prometheus_client.generate_latest(), headers=headers)

    prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/readyz", readyz), web.get("/metrics", metrics)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, settings.http_host, settings.http_port).start()
    except OSError as error:
        problem = f"cannot listen on {settings.http_host}:{settings.http_port}: {error.strerror}"
        if settings.http_address_given:
            raise BursarError(f"{problem} (BURSAR_HTTP_ADDRESS)") from error
        log.warning("No /metrics or /healthz: %s; set BURSAR_HTTP_ADDRESS to serve them elsewhere", problem)
    return runner
