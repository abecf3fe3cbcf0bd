"""Rebalances at the policies' intervals and on request, cleans up after earlier runs, and resizes pods."""

import asyncio

from bursar._operator.context import Context
from bursar._operator.rebalancing.intervals import follow_policies
from bursar._operator.rebalancing.requests import answer_requests
from bursar._operator.rebalancing.runner import Runner
from bursar._operator.resizing.resizer import Resizer


async def run(context: Context) -> None:
    runner = Runner(context)
    resizer = Resizer(context, runner)
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(runner.keep_tidy())
        tasks.create_task(follow_policies(context, runner))
        tasks.create_task(answer_requests(context, runner, resizer.apply))
        tasks.create_task(resizer.run())
