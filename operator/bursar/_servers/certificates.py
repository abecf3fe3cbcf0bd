"""The certificate of the webhook and the expander: bursar's own, shared in a Secret, or the user's files."""

import asyncio
import base64
import contextlib
import hashlib
import ipaddress
import logging
import ssl
import tempfile
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from bursar._api.installation import SERVICES, TLS_SECRET, WEBHOOK_CONFIGURATION
from bursar._errors import BursarError
from bursar._kube.client import STRATEGIC_PATCH, ApiError, Client
from bursar._kube.resources import SECRETS, WEBHOOK_CONFIGURATIONS
from bursar._plumbing.log_once import LogOnce
from bursar._servers.tls_files import AUTHORITY, CERTIFICATE, KEY

log = logging.getLogger("bursar")

_LOOK_SECONDS = 3
_INJECTED = ("cert-manager.io/inject-", "service.beta.openshift.io/inject-cabundle")


class KeyPair(NamedTuple):
    """As PEM."""

    certificate: bytes = b""
    key: bytes = b""
    authority: bytes = b""
    """What a client must trust."""

    @property
    def fingerprint(self) -> str:
        """Of the authority."""
        return f"sha256:{hashlib.sha256(self.authority).hexdigest()[:16]}"


class Certificates:
    """Any replica may renew the Secret: a write over a version that has changed fails, and that replica reads again."""

    def __init__(self, namespace: str, folder: Path | None, hosts: Iterable[str]) -> None:
        self.current = KeyPair()
        self.ready = asyncio.Event()
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        """For a listener. New connections get the current certificate."""
        self._namespace = namespace
        self._folder = folder
        domains = ("", f".{namespace}", f".{namespace}.svc", f".{namespace}.svc.cluster.local")
        self._names = {service + domain for service in SERVICES for domain in domains}
        self._names |= {"localhost", "127.0.0.1", "::1", *map(_spelled, hosts)} - {"0.0.0.0", "::"}

    def read_folder(self) -> None:
        """Raises BursarError if BURSAR_TLS_DIR is set and cannot be used."""
        if self._folder is None:
            return
        problem = f"cannot use {CERTIFICATE} and {KEY} in BURSAR_TLS_DIR"
        try:
            certificate = (self._folder / CERTIFICATE).read_bytes()
            key = (self._folder / KEY).read_bytes()
            authority_file = self._folder / AUTHORITY
            authority = authority_file.read_bytes() if authority_file.exists() else b""
            self._use(KeyPair(certificate, key, authority or certificate))
        except ssl.SSLError as error:
            raise BursarError(f"{problem}: they are not a PEM certificate and its unencrypted key") from error
        except OSError as error:
            raise BursarError(f"{problem}: {error}") from error

    async def run(self, client: Client, *, has_webhook: bool) -> None:
        logged = LogOnce()
        while True:
            try:
                if self._folder:
                    self.read_folder()
                else:
                    self._use(await self._from_secret(client))
                if has_webhook:
                    await self._update_bundle(client)
                logged.clear()
            except (BursarError, OSError) as error:
                if isinstance(error, ApiError) and error.status == 409:
                    await asyncio.sleep(0.1)
                    continue
                logged.warning(f"Cannot keep the certificate current: {error}")
            await asyncio.sleep(_LOOK_SECONDS)

    def _use(self, pair: KeyPair) -> None:
        if pair != self.current:
            with tempfile.TemporaryDirectory() as folder:  # ssl takes a key only from a file.
                path = Path(folder, "tls.pem")
                path.write_bytes(pair.certificate + b"\n" + pair.key)
                # Tried apart first, since a load that fails halfway spoils the context.
                for context in (ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), self.tls):
                    context.load_cert_chain(path, password="")
            self.current = pair
            self.ready.set()

    async def _from_secret(self, client: Client) -> KeyPair:
        from bursar._servers import x509  # Slow to import, and most replicas have no listener.

        secret = await client.find(SECRETS, TLS_SECRET, self._namespace)
        found = {name: base64.b64decode(value) for name, value in ((secret or {}).get("data") or {}).items()}
        files = x509.renewed(found, self._names, datetime.now(UTC))
        if files != found:
            body = secret or {"metadata": {"name": TLS_SECRET}}
            body["data"] = {name: base64.b64encode(value).decode() for name, value in files.items()}
            await client.request(
                "PUT" if secret else "POST", SECRETS.path(TLS_SECRET if secret else "", self._namespace), body
            )
            log.info("Wrote a new certificate to the Secret %s/%s", self._namespace, TLS_SECRET)
        return KeyPair(files[CERTIFICATE], files[KEY], files[AUTHORITY])

    async def _update_bundle(self, client: Client) -> None:
        from bursar._servers import x509

        configuration = await client.find(WEBHOOK_CONFIGURATIONS, WEBHOOK_CONFIGURATION)
        if not configuration:
            return
        if any(key.startswith(_INJECTED) for key in configuration["metadata"].get("annotations") or ()):
            return
        bundle = {"caBundle": base64.b64encode(self.current.authority).decode()}
        stale = [
            {"name": webhook["name"], "clientConfig": bundle}
            for webhook in configuration.get("webhooks") or ()
            if not x509.trusts(base64.b64decode(webhook["clientConfig"].get("caBundle", "")), self.current.certificate)
        ]
        if stale:
            version = {"resourceVersion": configuration["metadata"]["resourceVersion"]}
            patch = {"metadata": version, "webhooks": stale}
            await client.patch(WEBHOOK_CONFIGURATIONS.path(WEBHOOK_CONFIGURATION), patch, STRATEGIC_PATCH)


def _spelled(host: str) -> str:
    """As a certificate gives it back."""
    with contextlib.suppress(ValueError):
        return str(ipaddress.ip_address(host))
    return host.lower()
