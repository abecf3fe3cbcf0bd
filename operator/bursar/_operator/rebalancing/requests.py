"""Answers the RebalanceRequests of `bursar rebalance --apply` and `bursar resize --apply`."""

import asyncio
import contextlib
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable

import msgspec

from bursar._analysis.snapshot.prices import load_sources
from bursar._api.request import FINISHED, LARGEST_PACKED, MOST_LINES, RUNNING, RequestSpec, pack, unpack
from bursar._cluster.sizes import Sizes
from bursar._consolidation.output import as_json
from bursar._engine.validation import validated
from bursar._errors import BursarError
from bursar._kube.client import ApiError
from bursar._kube.informer import Informer, uid_key
from bursar._kube.resources import REBALANCE_REQUESTS
from bursar._operator.context import Context
from bursar._operator.rebalancing.runner import Runner, explained
from bursar._sizing.applying.look import Asked
from bursar.framework import Json

log = logging.getLogger("bursar")

_SILENT_SECONDS = 10
_POLL_SECONDS = 0.2
_LONGEST_LINE = 1000

ApplySizes = Callable[[Asked], Awaitable[list[str]]]


async def answer_requests(context: Context, runner: Runner, apply_sizes: ApplySizes) -> None:
    requests: dict[str, _Request] = {}
    running: list[_Request] = []
    async with asyncio.TaskGroup() as tasks:

        def put(raw: Json) -> None:
            if known := requests.get(uid_key(raw)):
                known.update(raw)
            else:
                new = requests[uid_key(raw)] = _Request(context, runner, apply_sizes, raw)
                tasks.create_task(new.answer(running))

        def drop(uid: str) -> None:
            if gone := requests.pop(uid, None):
                gone.is_deleted = True

        await Informer(context.client, REBALANCE_REQUESTS, put, drop, uid_key, optional=True, from_cache=True).run()


class _Request:
    """Only a heartbeat that is seen to change counts, so no clock of another machine is trusted."""

    def __init__(self, context: Context, runner: Runner, apply_sizes: ApplySizes, raw: Json) -> None:
        self.is_deleted = False
        self._context = context
        self._runner = runner
        self._apply_sizes = apply_sizes
        self._name: str = raw["metadata"]["name"]
        self._spec: Json = raw.get("spec") or {}
        self._inherited_phase = (raw.get("status") or {}).get("phase")
        self._heard_at = time.monotonic()
        self._is_attended = asyncio.Event()
        self._record = runner.new_record(self._say)
        self._lines: deque[str] = deque(maxlen=MOST_LINES)
        self._line_count = 0
        self._progress = (0, 0)
        self._unsent: Json = {}

    def update(self, raw: Json) -> None:
        spec = raw.get("spec") or {}
        if spec.get("heartbeat") != self._spec.get("heartbeat"):
            self._heard_at = time.monotonic()
            if not spec.get("stop"):
                self._is_attended.set()
        self._spec = spec

    async def answer(self, running: "list[_Request]") -> None:
        """`running` is shared, and holds at most one."""
        if not self._inherited_phase:
            await self._supervise(asyncio.create_task(self._run(running)))
        elif self._inherited_phase != FINISHED:
            self._unsent = {"phase": FINISHED, "stopped": "the leader has changed; the new one cleans up"}
        while not self.is_deleted and not self._is_silent():
            await self._send()
            await asyncio.sleep(_POLL_SECONDS)
        if not self.is_deleted:  # Its command was killed.
            with contextlib.suppress(ApiError):
                await self._context.client.request("DELETE", REBALANCE_REQUESTS.path(self._name))

    async def _supervise(self, task: asyncio.Task[str]) -> None:
        stopped = "the leader is stopping"
        try:
            while not task.done():
                if not task.cancelling() and (why := self._why_stop()):
                    stopped = why
                    task.cancel()
                await asyncio.wait([task], timeout=_POLL_SECONDS)
                await self._send()
        finally:
            if not task.cancelling():  # A second cancellation would cut its clean-up short.
                task.cancel()
            await asyncio.wait([task])
            stopped = "; ".join([stopped, *self._record.failures[:1]]) if task.cancelled() else task.result()
            self._note_progress()
            self._unsent |= {"phase": FINISHED, "stopped": stopped[: 4 * _LONGEST_LINE]}
            await self._send()
            if stopped:
                log.warning("The rebalance of the request %s stopped: %s", self._name, stopped)

    def _why_stop(self) -> str:
        if self.is_deleted or self._spec.get("stop"):
            return "interrupted"
        return f"nothing was heard from the command for {_SILENT_SECONDS}s" if self._is_silent() else ""

    def _is_silent(self) -> bool:
        return time.monotonic() - self._heard_at > _SILENT_SECONDS

    async def _run(self, running: "list[_Request]") -> str:
        """Returns why it did not finish, if it did not."""
        await self._is_attended.wait()
        self._unsent["phase"] = RUNNING
        if self._spec.get("resize"):
            return await self._resize()
        began = time.monotonic()
        while running:  # One whose command has been killed ends soon.
            if running[0]._heard_at > began:
                return "another rebalance is running, for another --apply; try again when it has ended"
            await asyncio.sleep(_POLL_SECONDS)
        running.append(self)
        if self._runner.is_busy:
            self._say("Waiting for the leader's last rebalance to end.")
        try:
            async with self._runner.turn():
                return await self._plan_and_carry_out(validated(RequestSpec, self._spec, "spec"))
        except Exception as error:
            return explained(error)
        finally:
            running.remove(self)

    async def _resize(self) -> str:
        try:
            sizes = msgspec.convert(unpack(self._spec["resize"]), list[tuple[str, str, Sizes]])
            lines = await self._apply_sizes({(namespace, workload): size for namespace, workload, size in sizes})
        except (BursarError, msgspec.ValidationError) as error:
            return str(error)
        for line in lines:
            self._say(line)
        return ""

    async def _plan_and_carry_out(self, spec: RequestSpec) -> str:
        prices = await asyncio.to_thread(lambda: load_sources(unpack(spec.prices))) if spec.prices else []
        planned = await self._runner.plan(self._context.policies.profiles, spec.flags, prices)
        packed = await asyncio.to_thread(lambda: pack(as_json(planned.plan)))
        if len(packed) > LARGEST_PACKED:
            raise BursarError(f"the plan of {len(planned.plan.moves):,} moves is too large to send; lower --max-moves")
        self._unsent["plan"] = packed
        while "plan" in self._unsent:  # Or the next leader could take a request that has begun for a new one.
            await asyncio.sleep(_POLL_SECONDS / 4)
        return (await self._runner.carry_out(planned, self._record)).problem

    def _say(self, line: str) -> None:
        log.info("%s", line)
        self._lines.append(line[:_LONGEST_LINE])
        self._line_count += 1
        self._unsent |= {"lines": list(self._lines), "lineCount": self._line_count}

    def _note_progress(self) -> None:
        self._unsent |= {"applied": pack(as_json(self._record.done)), "evictions": self._record.evictions}

    async def _send(self) -> None:
        """What could not be written goes with the next try."""
        if (progress := (len(self._record.done.commands), self._record.evictions)) != self._progress:
            self._progress = progress
            self._note_progress()
        if self.is_deleted or not (fields := dict(self._unsent)):
            return
        with contextlib.suppress(ApiError):
            path = REBALANCE_REQUESTS.path(self._name, subresource="status")
            await self._context.client.patch(path, {"status": fields})
            self._unsent = {key: value for key, value in self._unsent.items() if fields.get(key) != value}
