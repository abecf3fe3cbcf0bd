"""The queue on its own, with a stepped clock."""

import asyncio

import pytest

from bursar._scheduler.queue import Entry, Queue, State, Status
from bursar.framework import Change, Pod
from tests.support import pod
from tests.support.clock import SteppedClock


class Harness:
    def __init__(self, monkeypatch):
        self.queue, self.clock = Queue(), SteppedClock(monkeypatch)

    def add(self, name, priority=0, created=0):
        record = Pod.parse(pod(name, priority=priority))
        record.created = created
        entry = self.queue.entries[record.uid] = Entry(record, 1, Status())
        self.queue.activate(entry)
        return entry

    async def fail(self, wakes_on=Change.POD_REMOVED, cost=0.0, **options):
        entry = await self.queue.pop()
        self.clock.now += cost
        self.queue.park(entry, wakes_on, **options)
        self.queue.charge(entry)
        return entry


def stepped(scenario):
    def test(monkeypatch):
        async def start():
            await scenario(Harness(monkeypatch))

        asyncio.run(start())

    return test


@stepped
async def test_priority_goes_first_and_then_age(it):
    for name, priority, created in [("young", 0, 2), ("old", 0, 1), ("urgent", 5, 3), ("gone", 9, 0)]:
        entry = it.add(name, priority, created)
    it.queue.remove(entry)
    assert [(await it.queue.pop()).pod.name for _ in range(3)] == ["urgent", "old", "young"]


@stepped
async def test_backoff_doubles_up_to_ten_seconds(it):
    entry = it.add("p")
    for seconds in (1, 2, 4, 8, 10, 10):
        it.queue.back_off(await it.queue.pop())
        await it.clock.step(seconds - 0.01)
        assert entry.state is State.BACKOFF
        await it.clock.step(0.02)
        assert entry.state is State.ACTIVE


@stepped
async def test_only_a_change_that_could_help_wakes_a_pod(it):
    it.add("p")
    entry = await it.fail()
    it.queue.wake(Change.STORAGE)
    assert entry.state is State.UNSCHEDULABLE
    it.queue.wake(Change.POD_REMOVED)
    assert entry.state is State.ACTIVE


@stepped
async def test_a_change_during_the_attempt_is_not_missed(it):
    it.add("p")
    entry = await it.queue.pop()
    it.queue.wake(Change.POD_REMOVED)
    it.queue.park(entry, Change.POD_REMOVED)
    assert entry.state is State.ACTIVE


@stepped
async def test_a_deadline_wakes_a_pod_with_no_change(it):
    it.add("p")
    entry = await it.fail(retry_in=30)
    await it.clock.step(29)
    assert entry.state is State.UNSCHEDULABLE
    await it.clock.step(2)
    assert entry.state is State.ACTIVE


@stepped
async def test_a_pod_that_is_costly_to_try_rests_in_proportion(it):
    it.add("p")
    entry = await it.fail(cost=0.5)
    it.queue.wake(Change.POD_REMOVED)
    await it.fail(cost=0.5)
    it.queue.wake(Change.POD_REMOVED)
    await it.clock.step(1.4)
    assert entry.state is State.UNSCHEDULABLE
    await it.clock.step(0.2)
    assert entry.state is State.ACTIVE


@stepped
async def test_pods_that_keep_failing_go_first_but_not_for_long(it):
    for number in range(100):
        it.add(f"stuck-{number}", priority=9)
        await it.fail(cost=0.03)
    it.queue.wake(Change.POD_REMOVED)
    new = it.add("new")
    await it.clock.step(1)
    assert it.queue.longest_untried() == pytest.approx(1)
    order = [await it.fail(cost=0.03) for _ in range(6)]
    assert order.index(new) == 4
    assert it.queue.longest_untried() == 0
