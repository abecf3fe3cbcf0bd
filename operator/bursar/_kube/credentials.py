"""Logging in, by kubeconfig or ServiceAccount, and staying logged in."""

import asyncio
import logging
import os
import ssl
import time
from pathlib import Path
from typing import Any

import aiohttp

from bursar._errors import BursarError

log = logging.getLogger("bursar")

_REFRESH_SECONDS = 60


class Credentials:
    """An aiohttp middleware that signs each request, and picks up a rotated token or certificate."""

    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        self._kubeconfig, self._context = kubeconfig, context
        self._lock = asyncio.Lock()
        self._refreshed = 0.0
        self._configuration = config = self._load()
        self.server: str = config.host.rstrip("/")
        self.proxy: str | None = config.proxy
        try:
            self.tls = ssl.create_default_context(cafile=config.ssl_ca_cert)
            # Many clusters' own authorities lack extensions that Python 3.13 began to insist on.
            self.tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if not config.verify_ssl:
                self.tls.check_hostname, self.tls.verify_mode = False, ssl.CERT_NONE
            self._refresh(reload=False)
        except OSError as error:
            raise BursarError(f"cannot use the kubeconfig's certificates: {error}") from error

    def namespace(self) -> str:
        """The namespace that kubectl would use when given none."""
        from kubernetes import config

        try:
            contexts, current = config.list_kube_config_contexts(self._path())
        except config.ConfigException:
            return "default"
        chosen = next((entry for entry in contexts if entry["name"] == self._context), current)
        return str(chosen["context"].get("namespace") or "default")

    async def __call__(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        if time.monotonic() - self._refreshed > _REFRESH_SECONDS:
            await self._renew(reload=False)
        token = self._token
        response = await send(self._signed(request))
        if response.status == 401:
            await self._renew(reload=True)
            if self._token != token:
                response.release()
                response = await send(self._signed(request))
        return response

    def _signed(self, request: aiohttp.ClientRequest) -> aiohttp.ClientRequest:
        if self._token:
            request.headers["Authorization"] = self._token
        request.server_hostname = self._configuration.tls_server_name
        return request

    async def _renew(self, *, reload: bool) -> None:
        seen = self._refreshed
        async with self._lock:
            if self._refreshed != seen:  # Another request has just done it.
                return
            try:
                await asyncio.to_thread(self._refresh, reload=reload)  # An exec plugin may take seconds.
            except Exception as error:  # A file that is being replaced, say. The next 401 tries again.
                self._refreshed = time.monotonic()
                log.warning("Cannot renew the credentials: %s", error)

    def _refresh(self, *, reload: bool) -> None:
        if reload:
            self._configuration = self._load()
        config = self._configuration
        self._token: str | None = config.get_api_key_with_prefix("BearerToken")
        if config.cert_file:
            self.tls.load_cert_chain(config.cert_file, config.key_file)
        self._refreshed = time.monotonic()

    def _path(self) -> str:
        return self._kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"

    def _load(self) -> Any:
        from kubernetes import client, config  # Slow to import, and commands on a snapshot never need it.

        configuration, path = client.Configuration(), self._path()
        found = any(Path(part).expanduser().is_file() for part in path.split(os.pathsep))
        if not found and (self._kubeconfig or "KUBERNETES_SERVICE_HOST" not in os.environ):
            raise BursarError(f"no kubeconfig at {path}; set KUBECONFIG or pass --kubeconfig")
        try:
            if found:
                config.load_kube_config(path, self._context, configuration, persist_config=False)
            else:
                config.load_incluster_config(configuration)
        except Exception as error:  # The loader lets YAML, key and file errors through as they are.
            source = f"the kubeconfig {path}" if found else "the ServiceAccount's credentials"
            raise BursarError(f"cannot use {source}: {' '.join(str(error).split())}") from error
        return configuration
