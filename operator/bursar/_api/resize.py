"""The settings for sizing requests by usage."""

from typing import Annotated

from pydantic import AfterValidator, Field

from bursar._api.base import Model
from bursar._api.pricing import TokenSecret
from bursar._api.rebalance import LabelSelector, Wait
from bursar._api.urls import check_http_url

CONDITION = "Resized"
BOUNDS_ANNOTATION = "bursar.dev/resize"
"""On a pod: `off`, or bounds such as `cpu=100m..2, memory=off, proxy.cpu=50m..`."""
OPT_OUT_LABEL = "bursar.dev/resize"
"""On a namespace, with the value `off`."""


def _server_address(url: str) -> str:
    check_http_url(url, login_hint="; use tokenSecret")
    if "?" in url or "#" in url:
        raise ValueError("must not hold ? or #")
    return url


class UsagePrometheus(Model):
    url: Annotated[str, AfterValidator(_server_address)] = Field(
        max_length=2048, description="The server's address, such as http://prometheus.monitoring:9090."
    )
    token_secret: TokenSecret | None = Field(None, description="A bearer token to send with the queries.")


class Resize(Model):
    namespace_selector: LabelSelector = Field(description="Resize the pods of these namespaces. {} selects them all.")
    prometheus: UsagePrometheus | None = Field(
        None, description="Where the history of usage is. Default: a summary that bursar keeps from metrics.k8s.io."
    )
    plan_only: bool = Field(False, description="Shrink only the workloads that `bursar resize --apply` has named.")
    interval: Wait = Field("1m", description="The time between looks at usage.")
    step_interval: Wait = Field("30m", description="How long a smaller size must do well before the next step.")
