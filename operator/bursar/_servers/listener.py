"""Where a server listens, and who may connect."""

import contextlib
import ipaddress
import os
import socket
import ssl
from collections.abc import AsyncIterator
from dataclasses import dataclass

from aiohttp import web

from bursar._errors import BursarError


@dataclass(frozen=True)
class Listener:
    host: str
    port: int
    tls: ssl.SSLContext | None = None
    backlog: int = 128

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'https' if self.tls else 'http'}://{host}:{self.port}"

    @property
    def is_guarded(self) -> bool:
        """Whether callers must be on this machine or show a client certificate."""
        if self.tls and self.tls.verify_mode == ssl.CERT_REQUIRED:
            return True
        try:
            found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise BursarError(f"cannot listen on {self.url}: {error}") from error
        return all(ipaddress.ip_address(address[0]).is_loopback for *_, address in found)

    @contextlib.asynccontextmanager
    async def serving(self, application: web.Application) -> AsyncIterator[None]:
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=5, auto_decompress=False)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, self.host, self.port, ssl_context=self.tls, backlog=self.backlog).start()
            except OSError as error:
                cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
                raise BursarError(f"cannot listen on {self.url}: {cause}") from error
            yield
        finally:
            await runner.cleanup()


def server_tls(certificate: str, key: str, client_authorities: str | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        raise BursarError(f"{certificate} and {key} are not a PEM certificate and its unencrypted key") from error
    if client_authorities:
        try:
            context.load_verify_locations(client_authorities)
        except OSError as error:
            raise BursarError(f"{client_authorities} holds no PEM certificate") from error
        context.verify_mode = ssl.CERT_REQUIRED
    return context
