"""An extender's settings, with the fields of kube-scheduler's configuration."""

from pydantic import Field

from bursar._api.base import Duration, Model


class ManagedResource(Model):
    name: str = Field(description="An extended resource.")
    ignored_by_scheduler: bool = Field(False, description="Leave it to the extender: NodeResourcesFit skips it.")


class Extender(Model):
    url_prefix: str = Field(description="The URL that the verbs are appended to.")
    http_timeout: Duration = Field("5s", description="How long a call may take.")
    managed_resources: tuple[ManagedResource, ...] = Field(
        (), description="Call the extender only for pods that ask for one of these. Empty means for every pod."
    )
