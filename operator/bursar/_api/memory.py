"""What the leader has learnt from its runs. It is kept in the API server, for the next leader and for commands."""

from typing import Any

from pydantic import Field, ValidationError

from bursar._api.base import Model
from bursar._errors import BursarError

_KEY = "memory"


class Sample(Model):
    time: float = Field(description="Seconds since the epoch.")
    requests: dict[str, float] = Field(description="What all running pods requested, in millicores and whole units.")


class History(Model):
    """The planner reads it, and returns the next one with each plan."""

    observed: float = Field(0, description="When the pods were last counted, in seconds since the epoch.")
    started: float = Field(0, description="The pods that have started, with older ones counting for less.")
    evicted: float = Field(0, description="The pods that bursar has moved, counted likewise.")
    demand: tuple[Sample, ...] = Field((), description="The last hours' requests, oldest first.")

    def after(self, evictions: int) -> "History":
        """A moved pod's replacement will be counted as started, but is no new work."""
        return self.model_copy(update={"evicted": self.evicted + evictions, "started": self.started - evictions})


class Backoff(Model):
    until: float = Field(description="Seconds since the epoch.")
    failures: int = Field(1, description="How many times in a row it has failed.")
    reason: str = Field("", description="The last failure, for people.")


class Memory(Model):
    history: History = Field(History(), description="What prices an eviction and spare room.")
    groups: dict[str, Backoff] = Field({}, description="The node groups from which a launch has failed.")
    nodes: dict[str, Backoff] = Field({}, description="The nodes on which a moved pod did not start.")
    workloads: dict[str, Backoff] = Field({}, description="The workloads whose move has failed, as `Kind ns/name`.")


def backing_off(backoffs: dict[str, Backoff], now: float) -> dict[str, Backoff]:
    """Those that have not run out."""
    return {name: each for name, each in backoffs.items() if each.until > now}


def as_data(memory: Memory) -> dict[str, str]:
    """For a ConfigMap."""
    return {_KEY: memory.model_dump_json(by_alias=True)}


def memory_in(config_map: dict[str, Any]) -> Memory:
    """Raises BursarError if it cannot be read."""
    try:
        return Memory.model_validate_json((config_map.get("data") or {}).get(_KEY) or "{}")
    except ValidationError as error:
        first = error.errors()[0]
        raise BursarError(f"{'.'.join(map(str, (_KEY, *first['loc'])))[:200]}: {first['msg']}") from error
    except AttributeError as error:
        raise BursarError("its data is not a mapping") from error
