"""An extender's settings, with the fields of kube-scheduler's configuration."""

import base64
import re
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from bursar._api.base import Duration, Model, seconds
from bursar._api.urls import check_http_url

TLS_DIRECTORY_VARIABLE = "BURSAR_EXTENDER_TLS_DIR"

_DEFAULT_TIMEOUT_SECONDS = 5.0
_LONGEST_TIMEOUT_SECONDS = 600
_IN_DIRECTORY = f"It must be under the directory that bursar's {TLS_DIRECTORY_VARIABLE} names."
_EXTENDED_RESOURCE = re.compile(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?/[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)


def decoded_pem(data: str) -> bytes:
    """Base64, as in a kubeconfig; PEM that was pasted in as it is means the same."""
    if "-----BEGIN " in data:
        return data.encode()
    try:
        pem = base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        pem = b""
    if data and b"-----BEGIN " not in pem:
        raise ValueError("must be PEM, in base64")
    return pem


def _checked_pem(data: str) -> str:
    decoded_pem(data)
    return data


def _checked_verb(verb: str) -> str:
    if not re.fullmatch(r"[-\w.~/:]*", verb, re.ASCII):
        raise ValueError("must be a path such as filter or v1/filter")
    return verb


def _checked_path(path: str) -> str:
    if not path.isprintable():
        raise ValueError("must be the path of a file")
    return path


_Pem = Annotated[str, Field(max_length=512 * 1024), AfterValidator(_checked_pem)]
_Path = Annotated[str, Field(max_length=1024), AfterValidator(_checked_path)]
_Verb = Annotated[str, Field(max_length=253), AfterValidator(_checked_verb)]


class TlsConfig(Model):
    insecure: bool = Field(False, description="Do not verify the extender's certificate.")
    server_name: str = Field(
        "", max_length=253, pattern=r"^[-\w.:]*$", description="The name to verify. Default: the URL's host."
    )
    cert_file: _Path = Field("", description=f"A client certificate. {_IN_DIRECTORY}")
    key_file: _Path = Field("", description=f"The client certificate's key. {_IN_DIRECTORY}")
    ca_file: _Path = Field("", description=f"The authorities to trust. {_IN_DIRECTORY}")
    cert_data: _Pem = Field("", description="A client certificate: PEM, in base64. Wins over certFile.")
    key_data: _Pem = Field("", description="Its key: PEM, in base64. Whoever can read the policy can read this.")
    ca_data: _Pem = Field("", description="The authorities to trust: PEM, in base64. Wins over caFile.")

    @property
    def has_ca(self) -> bool:
        return bool(self.ca_data or self.ca_file)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if bool(self.cert_data or self.cert_file) != bool(self.key_data or self.key_file):
            raise ValueError("give a client certificate and its key together")
        if self.insecure and self.has_ca:
            raise ValueError("give insecure or an authority to trust, not both")
        return self


class ManagedResource(Model):
    name: str = Field(max_length=317, description="An extended resource.")
    ignored_by_scheduler: bool = Field(False, description="Leave it to the extender: NodeResourcesFit skips it.")

    @field_validator("name")
    @classmethod
    def _is_extended(cls, name: str) -> str:
        if not _EXTENDED_RESOURCE.fullmatch(name) or "kubernetes.io/" in name or name.startswith("requests."):
            raise ValueError("must be an extended resource, such as example.com/gpu")
        return name


class Extender(Model):
    url_prefix: str = Field(max_length=2048, description="The URL that the verbs are appended to.")
    filter_verb: _Verb = Field("", description="Called with the feasible nodes, to drop some. Empty: not called.")
    prioritize_verb: _Verb = Field("", description="Called to score the feasible nodes from 0 to 10.")
    preempt_verb: _Verb = Field("", description="Called to narrow the nodes and victims of a preemption.")
    bind_verb: _Verb = Field("", description="Called to bind the pod, in bursar's place. One extender at most.")
    weight: int = Field(0, ge=0, le=1_000_000, description="A score adds ten times this. Needed with prioritizeVerb.")
    enable_https: bool = Field(
        False,
        alias="enableHTTPS",
        description="As in kube-scheduler: with no authority in tlsConfig, the certificate is not verified.",
    )
    tls_config: TlsConfig | None = Field(None, description="Certificates for an https URL.")
    http_timeout: Duration = Field("5s", description="How long a call may take. At most 10m.")
    node_cache_capable: bool = Field(False, description="Send the names of nodes instead of whole Node objects.")
    managed_resources: tuple[ManagedResource, ...] = Field(
        (),
        max_length=64,
        description="Call the extender only for pods that ask for one of these. Empty means for every pod.",
    )
    ignorable: bool = Field(False, description="Schedule without the extender when a call to it fails.")

    @property
    def timeout(self) -> float:
        return seconds(self.http_timeout) or _DEFAULT_TIMEOUT_SECONDS

    @field_validator("url_prefix")
    @classmethod
    def _is_plain_http(cls, url: str) -> str:
        check_http_url(url, login_hint=", which would show in Events; use tlsConfig")
        if re.search(r"[?#\s]", url) or not url.isprintable():
            raise ValueError("must not hold ?, # or a space")
        return url

    @field_validator("http_timeout")
    @classmethod
    def _is_bounded(cls, timeout: str) -> str:
        if seconds(timeout) > _LONGEST_TIMEOUT_SECONDS:
            raise ValueError("must be at most 10m")
        return timeout

    @model_validator(mode="after")
    def _has_weight_to_prioritize(self) -> Self:
        if self.prioritize_verb and not self.weight:
            raise ValueError("prioritizeVerb needs a weight above 0")
        return self


def check_together(extenders: Sequence[Extender]) -> None:
    """The rules that span a policy's extenders."""
    if sum(bool(extender.bind_verb) for extender in extenders) > 1:
        raise ValueError("only one extender may have a bindVerb")
    managed = Counter(resource.name for extender in extenders for resource in extender.managed_resources)
    if twice := [name for name, count in managed.items() if count > 1]:
        raise ValueError(f"{twice[0]} is listed in managedResources twice")
